//! Shows a checkpoint campaign: tables for the terminal, the plots and a page.

mod pebs;
mod simulation;
mod speed;

use anyhow::Result;
use maud::html;

use super::parts::table::Table;
use super::parts::{html, words};
use super::{PAGE, png};
use crate::campaign::Results as _;
use crate::experiments::checkpoints::Results;
use crate::formats::machine;

const PLOTS: [&str; 3] = ["checkpoints", "restores", "simulation"];

pub fn files() -> Vec<String> {
    PLOTS
        .into_iter()
        .flat_map(png::file_names)
        .chain([PAGE.into()])
        .collect()
}

fn machine(results: &Results) -> String {
    machine::describe(results.setup.machine, &results.system)
}

fn gaps(results: &Results) -> impl Iterator<Item = String> {
    let (planned, failed) = (results.suite.cases().len(), results.failures().count());
    let runs = words::gaps("runs", planned, results.runs.len(), failed);
    runs.into_iter().chain(speed::absences(results))
}

/// To three figures.
fn figure(value: Option<f64>) -> String {
    let rounded = value.and_then(|value| format!("{value:.2e}").parse().ok());
    rounded.map_or("none".into(), words::number)
}

/// Each with its title.
fn tables(results: &Results) -> Vec<(&'static str, Table)> {
    let tables = [
        (
            "Microseconds for the writes and a checkpoint",
            speed::table(results, |it| it.checkpoint_us),
        ),
        (
            "Microseconds for the writes and a restore",
            speed::table(results, |it| it.restore_us),
        ),
        ("Time Warp", simulation::table(results)),
        ("Whether PEBS can be believed", pebs::trust(results)),
        ("What tracing costs", pebs::cost(results)),
    ];
    tables
        .into_iter()
        .filter_map(|(title, table)| Some((title, table?)))
        .collect()
}

pub fn table(results: &Results) -> String {
    let mut lines = vec![machine(results)];
    for (title, table) in tables(results) {
        lines.extend(
            [String::new(), title.into()]
                .into_iter()
                .chain(table.lines()),
        );
    }
    words::lines(lines.into_iter().chain(gaps(results)))
}

/// The name and bytes of each file.
pub fn render(results: &Results) -> Result<Vec<(String, Vec<u8>)>> {
    let machine = machine(results);
    let plots = [
        speed::plot(results, "a checkpoint", |it| it.checkpoint_us, &machine).transpose()?,
        speed::plot(results, "a restore", |it| it.restore_us, &machine).transpose()?,
        simulation::plot(results, &machine).transpose()?,
    ];
    let body = html! {
        (html::absences(gaps(results), results.failures().map(|(case, reason)| (case.to_string(), reason))))
        p { "Each figure is the median of its runs. A simulation counts only if it committed exactly \
             what a sequential run does." }
        @for plot in plots.iter().flatten() { (html::plot(plot)) }
        @for (title, table) in tables(results) { h2 { (title) } (table) }
        (html::origin(Results::FILE, &html::command("checkpoints", &results.suite_name, &results.setup), &results.lab_version))
        @if let Some(sha256) = &results.image_sha256 { (html::image(sha256, results.built_from.as_ref())) }
        (html::system("The machine", results.system.as_ref()))
    };
    let mut files = vec![(
        PAGE.into(),
        html::document("Checkpoints", &machine, &body).into(),
    )];
    files.extend(png::each(&PLOTS, &plots)?);
    Ok(files)
}
