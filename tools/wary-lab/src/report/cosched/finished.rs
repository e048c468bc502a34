//! Each mix's time, energy and worst slowdown under each policy.

use anyhow::Result;
use strum::VariantArray;

use crate::experiments::cosched::{Policy, Results};
use crate::report::parts::table::{Table, Text};
use crate::report::parts::words;
use crate::report::plot::bars::{Bar, Bars, Row};
use crate::statistics::cosched::{Figures, mean_extra_time};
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
    let row = |name: String, of: &dyn Fn(Policy) -> Option<Estimate>| {
        let bar = |(policy, _): (Policy, &str)| Bar {
            estimate: of(policy),
            is_pale: false,
            label: of(policy).map_or("missing".into(), words::percent),
        };
        Row {
            name,
            bars: PLOTTED.map(bar).into(),
        }
    };
    let mut rows = vec![row("all mixes, time".into(), &|it| {
        mean_extra_time(results, it)
    })];
    for mix in &results.suite.mixes {
        let figures = |policy| Figures::of(results, &mix.name, policy);
        rows.push(row(format!("{}, time", mix.name), &|it| {
            figures(it)?.extra_time
        }));
        rows.push(row(format!("{}, energy", mix.name), &|it| {
            figures(it)?.extra_energy
        }));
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
