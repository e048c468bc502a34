//! What PEBS catches, what it costs, and what would go wrong if it were believed.

use super::figure;
use crate::experiments::checkpoints::{AUDIT, Results, Run, Simulated};
use crate::report::parts::table::{Table, Text};
use crate::statistics::checkpoints::{finished, simulations};

fn share(part: f64, whole: f64) -> Text {
    let percent = (whole != 0.0).then(|| format!("{:.1}%", 100.0 * part / whole));
    Text::from(format!("{part} of {whole}")).aside(percent.unwrap_or_default())
}

/// Over all the runs that have both numbers.
fn total(runs: &[&Simulated], numbers: fn(&Simulated) -> Option<(u64, u64)>) -> Text {
    let pairs = runs.iter().filter_map(|run| numbers(run));
    let (part, whole) = pairs.fold((0.0, 0.0), |sum, it| {
        (sum.0 + it.0 as f64, sum.1 + it.1 as f64)
    });
    share(part, whole)
}

pub fn trust(results: &Results) -> Option<Table> {
    let simulation = results.suite.simulation.as_ref().filter(|it| it.audit)?;
    let titles = [
        "Stores recorded",
        "Checkpoints that fell back",
        "Restores wrong without that",
    ];
    let mut table = Table::new("Model", titles);
    for model in simulation.models() {
        let [audited, tracked] = [AUDIT, "pebs"].map(|it| simulations(results, model, it));
        let cells = [
            total(&audited, |run| run.audit.map(|it| (it.records, it.stores))),
            total(&tracked, |run| Some((run.fallbacks?, run.handled))),
            total(&audited, |run| {
                Some((run.audit?.wrong_restores, run.restores))
            }),
        ];
        table.row(model, cells);
    }
    Some(table)
}

pub fn cost(results: &Results) -> Option<Table> {
    let (switch_us, loops) = finished(results).find_map(|(_, run)| match run {
        Run::Tracing { switch_us, loops } => Some((switch_us, loops)),
        _ => None,
    })?;
    let mut table = Table::new("", ["Microseconds", "Stores recorded"]);
    table.row(
        "Switching on and off",
        [figure(Some(*switch_us)), String::new()],
    );
    for it in loops {
        let cells = [
            figure(Some(it.record_us)).into(),
            share(it.records as f64, it.stores as f64),
        ];
        table.row(format!("A record, of stores {}", it.name), cells);
    }
    Some(table)
}
