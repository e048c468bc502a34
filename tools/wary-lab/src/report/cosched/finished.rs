//! Each mix's time, energy and worst slowdown under each policy.

use anyhow::Result;
use strum::VariantArray;

use crate::experiments::cosched::{Policy, Results};
use crate::report::parts::table::{Table, Text};
use crate::report::parts::words;
use crate::report::plot::bars::{Bar, Bars, Row};
use crate::statistics::cosched::Figures;
use crate::statistics::estimates::Estimate;

/// Serial is left out, since its bars would dwarf these.
const PLOTTED: [(Policy, &str); 3] = [
    (Policy::Misses, "misses"),
    (Policy::Thesis, "thesis"),
    (Policy::Progress, "progress"),
];

pub fn table(results: &Results) -> Table {
    let mut table = Table::new(
        "Mix, policy",
        ["Seconds", "Joules", "CPU seconds", "Worst slowdown"],
    );
    for mix in &results.suite.mixes {
        for &policy in Policy::VARIANTS {
            let Some(it) = Figures::of(results, &mix.name, policy) else {
                continue;
            };
            let against_plain = |value: Option<f64>, extra: Option<Estimate>| {
                let extra = extra.filter(|_| policy != Policy::Plain);
                let extra = extra.map(|extra| {
                    format!(
                        "{}, {}",
                        words::percent(extra),
                        words::support(extra, it.boots)
                    )
                });
                number(value).aside(extra.unwrap_or_default())
            };
            let cells = [
                against_plain(Some(it.seconds), it.extra_time),
                against_plain(it.joules, it.extra_energy),
                number(Some(it.cpu_seconds)),
                number(it.worst_slowdown),
            ];
            table.row(format!("{}, {policy}", mix.name), cells);
        }
    }
    table
}

fn number(value: Option<f64>) -> Text {
    value
        .map_or("missing".into(), |it| format!("{it:.2}"))
        .into()
}

pub fn plot(results: &Results, machine: &str) -> Result<String> {
    let mut rows = Vec::new();
    for mix in &results.suite.mixes {
        let figures = PLOTTED.map(|(policy, _)| Figures::of(results, &mix.name, policy));
        for (measure, is_time) in [("time", true), ("energy", false)] {
            let bar = |figures: &Option<Figures>| {
                let estimate = figures.as_ref().and_then(|it| {
                    if is_time {
                        it.extra_time
                    } else {
                        it.extra_energy
                    }
                });
                Bar {
                    estimate,
                    is_pale: false,
                    label: estimate.map_or("missing".into(), words::percent),
                }
            };
            rows.push(Row {
                name: format!("{}, {measure}", mix.name),
                bars: figures.iter().map(bar).collect(),
            });
        }
    }
    let bars = Bars {
        title: "Finished work, by the co-scheduler's score".into(),
        arms: PLOTTED.map(|(_, name)| name).into(),
        rows,
        notes: vec![
            "Against the plain scheduler, with the search counted. Further left is better.".into(),
        ],
    };
    bars.draw(machine)
}
