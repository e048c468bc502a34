//! Time Warp under each tracker, as in the thesis's Figures 6.1 and 6.2.

use anyhow::Result;

use super::figure;
use crate::experiments::checkpoints::{Model, Results, Simulated};
use crate::report::parts::table::Table;
use crate::report::plot::lines::{Axis, Chart, Panel};
use crate::statistics::checkpoints::{efficiency, median, simulations};

type Measure = fn(&Simulated) -> Option<f64>;

const MEASURES: [(&str, Measure); 4] = [
    ("Event", |run| run.event_us),
    ("Checkpoint", |run| run.checkpoint_us),
    ("Restore", |run| run.restore_us),
    ("Efficiency", efficiency),
];

fn value(results: &Results, model: Model, tracker: &str, measure: Measure) -> Option<f64> {
    median(
        simulations(results, model, tracker)
            .into_iter()
            .filter_map(measure),
    )
}

pub fn table(results: &Results) -> Option<Table> {
    let simulation = results.suite.simulation.as_ref()?;
    let titles = [
        "Event, µs",
        "Checkpoint, µs",
        "Restore, µs",
        "Efficiency, %",
        "Whole run, ms",
    ];
    let whole: Measure = |run| Some(run.seconds * 1e3);
    let mut table = Table::new("Model, tracker", titles);
    for model in simulation.models() {
        for tracker in &simulation.trackers {
            let measures = MEASURES.iter().map(|it| it.1).chain([whole]);
            let values = measures.map(|measure| figure(value(results, model, tracker, measure)));
            table.row(format!("{model}, {tracker}"), values);
        }
    }
    Some(table)
}

pub fn plot(results: &Results, machine: &str) -> Option<Result<String>> {
    let simulation = results.suite.simulation.as_ref()?;
    let mut sizes = simulation.phold.as_ref()?.written_kb.clone();
    sizes.sort_unstable();
    let panel = |&(title, measure): &(&str, Measure)| {
        let line = |tracker: &String| {
            let point = |&kb: &u32| {
                Some((
                    kb.into(),
                    value(results, Model::Phold(kb), tracker, measure)?,
                ))
            };
            Vec::from_iter(sizes.iter().filter_map(point))
        };
        let lines = Vec::from_iter(simulation.trackers.iter().map(line));
        let values = Vec::from_iter(lines.iter().flatten().map(|point| point.1));
        let [least, most] =
            [f64::min, f64::max].map(|pick| values.iter().copied().reduce(pick).unwrap_or(1.0));
        let y = match title {
            "Efficiency" => Axis::linear("% of events kept", 0.0..100.0),
            _ if most > 20.0 * least => Axis::decades("Microseconds", values),
            _ => Axis::linear("Microseconds", 0.0..most * 1.1),
        };
        Panel::new(title.into(), y, lines)
    };
    let chart = Chart {
        title: "PHOLD under Time Warp, by tracker",
        legend: simulation.trackers.iter().map(String::as_str).collect(),
        x: Axis::linear("KB written by an event", 0.0..16.0),
        panels: MEASURES
            .chunks(2)
            .map(|pair| pair.iter().map(panel).collect())
            .collect(),
        dot: 3,
    };
    let threads = simulation.threads;
    let note =
        format!("16 objects of 16 KB on {threads} threads, with a checkpoint after every event.");
    Some(chart.draw(machine, &[note]))
}
