//! Shows a detection campaign: a table for the terminal, the plots and a page.

mod curves;
mod guards;
mod page;
mod tables;

use anyhow::Result;
use indexmap::IndexSet;
use maud::{Markup, html};
use wary_rig::Target;

use super::PAGE;
use super::parts::{html, words};
use super::plot::matrices;
use crate::experiments::detect::{Group, Run};
use crate::formats::{excerpt, machine};
use crate::statistics::detection::{MATRIX_GAMMAS, Setting, Study};

/// The page, and then its plots.
pub const FILES: [&str; 7] = [
    PAGE,
    "verdicts.svg",
    "confusion.svg",
    "roc.svg",
    "delay.svg",
    "secret.svg",
    "ratios.svg",
];
const MATRICES: &str = "Benign runs, and plain and hidden probes, by answer";

/// The name and text of each file.
pub fn render(study: &Study) -> Result<Vec<(&'static str, String)>> {
    let machine = machine(study);
    let matrix = |setting| (caption(study, setting), study.confusion(setting));
    let row = |gamma| study.rules().map(|rule| matrix((rule, gamma))).collect();
    let grid = MATRIX_GAMMAS.map(row);
    let plots = [
        verdicts(study)?,
        matrices::draw(MATRICES, &machine, &grid, None)?,
        curves::detection_against_false_alarms(study, &machine)?,
        curves::delays(study, &machine)?,
        curves::secret_read(study, &machine)?,
        curves::ratios_over_time(study, &machine)?,
    ];
    let page = html::document("wary: detection", &machine, &page::body(study, &plots));
    Ok(FILES
        .into_iter()
        .zip([page].into_iter().chain(plots))
        .collect())
}

/// The figures in short, for another page.
pub(super) fn summary(study: &Study) -> Result<Markup> {
    Ok(html! {
        p.machine { (machine(study)) }
        (page::headline(study))
        (html::plot(&verdicts(study)?))
    })
}

pub fn table(study: &Study) -> String {
    let mut lines = vec![machine(study), String::new()];
    lines.extend(tables::headline(study).lines());
    for table in [guards::by_group(study), guards::by_place(study)]
        .iter()
        .flatten()
    {
        lines.extend([String::new()].into_iter().chain(table.lines()));
    }
    lines.extend(tables::gaps(study));
    words::lines(lines)
}

fn machine(study: &Study) -> String {
    let results = &study.results;
    if results.runs.iter().all(|run| run.case.cpu.is_none()) {
        return machine::describe(results.guests.setup.machine, &results.guests.system);
    }
    let kind = machine::kind(results.guests.setup.machine);
    let all = IndexSet::<_>::from_iter(results.runs.iter().map(cpu));
    format!("{kind}: {}", excerpt(&Vec::from_iter(all).join(", ")))
}

/// In a campaign where some loads name their own.
fn cpu(run: &Run) -> &str {
    (run.case.cpu.as_deref()).unwrap_or(Target::default().arch.qemu.model_cpu)
}

/// The kernel's own.
fn verdicts(study: &Study) -> Result<String> {
    let setting @ (rule, gamma) = study.recorded;
    let caption = format!("The kernel's answer ({rule} rule, γ = {gamma})");
    let (caught, all) = study.suspected(&[Group::Evasive, Group::Aimed, Group::Apart], setting);
    let note = format!(
        "Not in the matrix: {all} runs of evasive and other probes, of which {caught} had a verdict."
    );
    let matrix = [vec![(caption, study.confusion(setting))]];
    matrices::draw(
        MATRICES,
        &machine(study),
        &matrix,
        (all > 0).then_some(note),
    )
}

/// Says where a setting's verdicts come from.
fn caption(study: &Study, setting @ (rule, gamma): Setting) -> String {
    let source = if setting == study.recorded {
        "kernel"
    } else {
        "replayed"
    };
    format!("{rule}, γ = {gamma} ({source})")
}

/// With what tells it from the other runs of its load.
fn name(run: &Run) -> String {
    let pages = run.case.huge_pages.map(|it| it.to_string());
    let parts = [run.case.name.clone()].into_iter();
    Vec::from_iter(parts.chain(run.case.cpu.clone()).chain(pages)).join(", ")
}
