//! Shows a sampling campaign: a table for the terminal, the plots and a page.

mod page;
mod plots;
mod tables;

use anyhow::Result;

use super::parts::{html, words};
use super::{PAGE, png};
use crate::campaign::Results as _;
use crate::experiments::sampling::{Case, Experiment, Results};
use crate::formats::machine;
use crate::statistics::sampling::Figures;

/// Each plot's name, and the experiment that it shows.
const PLOTS: [(&str, Experiment); 7] = [
    ("overhead", Experiment::Pmi),
    ("samples", Experiment::Pmi),
    ("efficiency", Experiment::Pmi),
    ("hooks", Experiment::Hooks),
    ("lookups", Experiment::Lookups),
    ("buffers", Experiment::Buffers),
    ("reading", Experiment::Reading),
];

pub fn files() -> Vec<String> {
    let plots = PLOTS.iter().flat_map(|(name, _)| png::file_names(name));
    plots.chain([PAGE.into()]).collect()
}

fn plot(results: &Results, name: &str, experiment: Experiment) -> Result<String> {
    let lines = |titles, value: &dyn Fn(&Figures) -> Option<f64>| {
        plots::by_setting(results, experiment, titles, value)
    };
    let bars = |title| plots::by_load(results, experiment, title);
    let samples_read = f64::from(results.suite.reading.samples);
    match name {
        "overhead" => lines(
            ["What a recording costs, reader included", "Extra time, %"],
            &|it| Some(it.overhead?.percent),
        ),
        "samples" => lines(["The samples that it delivers", "Samples"], &|it| {
            Some(it.samples)
        }),
        "efficiency" => lines(
            ["Samples for each unit of overhead", "Samples for each 1%"],
            &Figures::samples_a_percent,
        ),
        "hooks" => bars("Hooking the context switch"),
        "lookups" => bars("Finding a thread's state, in a recording by NMI"),
        "buffers" => bars("A recording by fast IRQ, by kind of buffer"),
        _ => lines(["Reading a full buffer", "Nanoseconds a sample"], &|it| {
            Some(it.seconds * 1e9 / samples_read)
        }),
    }
}

/// The name and bytes of each file.
pub fn render(results: &Results) -> Result<Vec<(String, Vec<u8>)>> {
    let (mut files, mut drawn) = (Vec::new(), Vec::new());
    for (name, experiment) in PLOTS {
        if !results.suite.stressors_of(experiment).is_empty() {
            let svg = plot(results, name, experiment)?;
            files.extend(png::both(png::file_names(name), &svg)?);
            drawn.push((experiment, svg));
        }
    }
    let body = page::body(results, &drawn);
    let page = html::document("What a counter sample costs", &machine(results), &body);
    files.push((PAGE.into(), page.into()));
    Ok(files)
}

fn machine(results: &Results) -> String {
    machine::describe(results.guests.setup.machine, &results.guests.system)
}

fn case(variant: &str, (workers, setting): (u32, u32)) -> Case {
    Case {
        variant: variant.into(),
        workers,
        setting,
    }
}

fn load_name(stressor: &str, (workers, setting): (u32, u32)) -> String {
    let workers = if workers == 1 {
        String::new()
    } else {
        format!(" ×{workers}")
    };
    let period = if setting == 0 {
        String::new()
    } else {
        format!(", {setting}")
    };
    format!("{stressor}{workers}{period}")
}

/// What is in no figure.
fn gaps(results: &Results) -> Option<String> {
    let planned = results.suite.groups().len();
    words::gaps(
        "boots",
        planned,
        results.boots.len(),
        results.failures().count(),
    )
}

pub fn table(results: &Results) -> String {
    let mut lines = vec![machine(results), String::new()];
    lines.extend(tables::headline(results).lines().chain(gaps(results)));
    words::lines(lines)
}
