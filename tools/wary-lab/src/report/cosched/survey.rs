//! The thesis's Figures 5.3 to 5.7: the score of partitions, and its three parts.

use anyhow::Result;
use wary_cosched::plan::Slot;
use wary_cosched::record::Trial;

use crate::report::parts::table::Table;
use crate::report::parts::words;
use crate::report::plot::bars::{Bar, Bars, Row};
use crate::report::plot::lines::{Axis, Chart, Panel};
use crate::statistics::cosched::Ranking;
use crate::statistics::estimates::overhead;

type Metric = fn(&Trial) -> Option<f64>;

/// Each one's name and unit.
const METRICS: [(&str, &str, Metric); 4] = [
    ("Score", "Equation 5.1", |it| Some(it.thesis)),
    ("Power", "Watts", |it| it.watts),
    ("CPU usage", "Share of the CPUs", |it| Some(it.usage)),
    ("Useful work", "Share of slots", |it| Some(it.useful_work)),
];

fn name(place: usize) -> String {
    format!("P{}", place + 1)
}

pub fn partitions(ranking: &Ranking, machine: &str) -> Result<String> {
    let row = |(place, trial): (usize, &&Trial)| {
        let bar = |(_, _, metric): (&str, &str, Metric)| {
            let estimate = metric(trial)
                .zip(metric(ranking.plain))
                .and_then(|(ours, plain)| overhead(&[ours], &[plain]));
            Bar {
                estimate,
                is_pale: false,
                label: estimate.map_or("missing".into(), words::percent),
            }
        };
        Row {
            name: name(place),
            bars: METRICS.map(bar).into(),
        }
    };
    let bars = Bars {
        title: format!("Partitions of jobs with {} workers each", ranking.workers),
        arms: METRICS.map(|(name, ..)| name).into(),
        rows: ranking.partitions.iter().enumerate().map(row).collect(),
        notes: vec!["Against the plain scheduler, in the order of the thesis's score.".into()],
    };
    bars.draw(machine)
}

pub fn composition(ranking: &Ranking) -> Table {
    let subset = |slot: &Slot| {
        let groups = slot
            .groups
            .iter()
            .filter_map(|it| ranking.record.groups.get(it));
        format!(
            "{} ({:.0}%)",
            Vec::from_iter(groups.map(|it| it.name.as_str())).join(" + "),
            slot.usage * 100.0
        )
    };
    let subsets = |trial: &Trial| [Vec::from_iter(trial.slots.iter().map(subset)).join(", ")];
    let mut table = Table::new("Partition", ["Subsets"]);
    table.row("Plain", subsets(ranking.plain));
    for (place, trial) in ranking.partitions.iter().enumerate() {
        table.row(name(place), subsets(trial));
    }
    table
}

pub fn metrics(rankings: &[Ranking], machine: &str) -> Result<String> {
    let panel = |&(title, unit, metric): &(&str, &str, Metric)| {
        let line = |which: usize| {
            let point = |it: &Ranking| {
                let trial = [Some(&it.plain), it.partitions.first(), it.partitions.last()][which]?;
                Some((f64::from(it.workers), metric(trial)?))
            };
            Vec::from_iter(rankings.iter().filter_map(point))
        };
        let lines = Vec::from_iter((0..3).map(line));
        let highest = lines.iter().flatten().map(|it| it.1).fold(0.0, f64::max);
        Panel::new(
            title.to_owned(),
            Axis::linear(unit, 0.0..1.1 * highest),
            lines,
        )
    };
    let most = rankings.last().map_or(1, |it| it.workers);
    let chart = Chart {
        title: "The thesis's score, and its parts",
        legend: vec!["Plain scheduler", "Best partition", "Worst partition"],
        x: Axis::linear("Workers in each job", 0.0..f64::from(most) + 1.0),
        panels: METRICS
            .chunks(2)
            .map(|row| row.iter().map(panel).collect())
            .collect(),
        dot: 3,
    };
    chart.draw(machine, &[])
}
