//! Shows a branch monitoring campaign: tables for the terminal, a plot and a page.

use anyhow::Result;
use indexmap::IndexMap;
use maud::html;
use strum::VariantArray;

use super::parts::table::{Table, Text};
use super::parts::{html, words};
use super::plot::lines::{Axis, Chart, Panel};
use super::{PAGE, png};
use crate::campaign::Results as _;
use crate::experiments::branches::{Case, Group, Results, Run, Watched};
use crate::formats::machine;

const PLOT: [&str; 2] = ["chains.svg", "chains.png"];
pub const FILES: [&str; 3] = [PLOT[0], PLOT[1], PAGE];
/// A kind of chain is plotted if it was tried at this many lengths.
const FEWEST_POINTS: usize = 3;

fn found<'a>(results: &'a Results, case: &Case) -> Option<&'a Run> {
    results
        .runs
        .iter()
        .find(|entry| entry.task == *case)?
        .attempt
        .finished()
}

fn machine(results: &Results) -> String {
    let pmu = results
        .runs
        .iter()
        .find_map(|entry| match entry.attempt.finished()? {
            Run::Chain { pmu, .. } => Some(format!(", with {pmu}")),
            Run::Load(_) => None,
        });
    machine::describe(results.guests.setup.machine, &results.guests.system)
        + &pmu.unwrap_or_default()
}

fn gaps(results: &Results) -> Option<String> {
    let (planned, failed) = (results.suite.cases().len(), results.failures().count());
    words::gaps("runs", planned, results.runs.len(), failed)
}

/// For each kind and padding, each length with the percentage of its trials that tripped.
fn chains(results: &Results) -> IndexMap<String, Vec<(f64, f64)>> {
    let mut rows = IndexMap::<_, Vec<_>>::new();
    for case in results.suite.cases() {
        if let (
            Case::Chain {
                kind,
                stubs,
                padding,
            },
            Some(&Run::Chain {
                trials, tripped, ..
            }),
        ) = (&case, found(results, &case))
        {
            let point = (
                f64::from(*stubs),
                100.0 * f64::from(tripped) / f64::from(trials.max(1)),
            );
            rows.entry(format!("{kind}, padding {padding}"))
                .or_default()
                .push(point);
        }
    }
    rows.values_mut()
        .for_each(|row| row.sort_by(|one, other| one.0.total_cmp(&other.0)));
    rows
}

fn chain_table(results: &Results) -> Table {
    let rows = chains(results);
    let mut lengths = Vec::from_iter(rows.values().flatten().map(|point| point.0));
    lengths.sort_by(f64::total_cmp);
    lengths.dedup();
    let mut table = Table::new("Chains that tripped, by stubs", &lengths);
    for (name, points) in &rows {
        let share = |length: &f64| {
            points
                .iter()
                .find(|point| point.0 == *length)
                .map(|it| format!("{:.0}%", it.1))
        };
        table.row(
            name,
            lengths
                .iter()
                .map(|length| share(length).unwrap_or_default()),
        );
    }
    table
}

fn load_table(results: &Results, group: Group) -> Option<Table> {
    let mut table = Table::new(
        &group.to_string(),
        ["Seconds", "Overhead", "Trips", "Highest score", "Verdict"],
    );
    let mut ratios = Vec::new();
    for load in results
        .suite
        .loads
        .iter()
        .filter(|load| load.group == group)
    {
        let Some(Run::Load(run)) = found(
            results,
            &Case::Load {
                load: load.name.clone(),
            },
        ) else {
            continue;
        };
        let Watched {
            seconds,
            seconds_without,
            trips,
            judged,
        } = run;
        ratios.push(seconds / seconds_without);
        let verdict = judged.as_ref().map(|it| it.has_verdict);
        let cells = [
            Text::new(format!("{seconds_without:.2}")),
            overhead(seconds / seconds_without),
            Text::new(trips),
            judged
                .as_ref()
                .map(|it| Text::new(it.highest_score))
                .unwrap_or_default(),
            Text::new(verdict.map_or("not judged", |it| if it { "branch" } else { "none" }))
                .wrong(verdict == Some(true) && group != Group::Chains),
        ];
        table.row(&load.name, cells);
    }
    if ratios.len() > 1 && group == Group::Benign {
        let mean = ratios.iter().map(|it| it.ln()).sum::<f64>() / ratios.len() as f64;
        let mut cells: [Text; 5] = Default::default();
        cells[1] = overhead(mean.exp());
        table.row("Geometric mean", cells);
    }
    (!ratios.is_empty()).then_some(table)
}

fn overhead(ratio: f64) -> Text {
    Text::new(format!("{:+.1}%", 100.0 * (ratio - 1.0)))
}

fn tables(results: &Results) -> impl Iterator<Item = Table> {
    let of_chains = (!results.suite.chains.is_empty()).then(|| chain_table(results));
    of_chains.into_iter().chain(
        Group::VARIANTS
            .iter()
            .filter_map(|&group| load_table(results, group)),
    )
}

pub fn table(results: &Results) -> String {
    let tables = tables(results)
        .flat_map(|table| Vec::from_iter([String::new()].into_iter().chain(table.lines())));
    words::lines(
        [machine(results)]
            .into_iter()
            .chain(tables)
            .chain(gaps(results)),
    )
}

fn plot(results: &Results, machine: &str) -> Option<Result<String>> {
    let mut rows = chains(results);
    rows.retain(|_, points| points.len() >= FEWEST_POINTS);
    let longest = rows
        .values()
        .flatten()
        .map(|point| point.0)
        .reduce(f64::max)?;
    let y = Axis::linear("% of chains that tripped", 0.0..105.0);
    let chart = Chart {
        title: "How long a chain must be to trip",
        legend: rows.keys().map(String::as_str).collect(),
        x: Axis::linear("Stubs", 0.0..longest * 1.05),
        panels: vec![vec![Panel::new(
            String::new(),
            y,
            rows.values().cloned().collect(),
        )]],
        dot: 3,
    };
    let note = format!(
        "{} new chains at each point. Padding is the idle instructions in a stub. Lines that agree hide each other.",
        results.suite.trials
    );
    Some(chart.draw(machine, &[note]))
}

/// The name and bytes of each file.
pub fn render(results: &Results) -> Result<Vec<(String, Vec<u8>)>> {
    let (machine, guests) = (machine(results), &results.guests);
    let plot = plot(results, &machine).transpose()?;
    let body = html! {
        (html::absences(gaps(results), results.failures().map(|(case, reason)| (case.to_string(), reason))))
        p { "A chain can be written so as not to trip. A shadow stack, where there is one, is the better defence." }
        @if let Some(plot) = &plot { (html::plot(plot)) }
        p { "Each load ran once without branch events, and once with branch=verdict. Its overhead includes its \
             guards, and its trips end at a verdict. A load is not judged where the monitor leaves too few counters." }
        @for table in tables(results) { (table) }
        (html::origin(Results::FILE, &html::command("branches", &results.suite_name, &guests.setup), &guests.lab_version))
        (html::image(&guests.image_sha256, guests.built_from.as_ref()))
        (html::system("The guest", results.guests.system.as_ref()))
    };
    let mut files = vec![(
        PAGE.into(),
        html::document("Branch monitoring", &machine, &body).into(),
    )];
    if let Some(svg) = &plot {
        files.extend(png::both(PLOT.map(Into::into), svg)?);
    }
    Ok(files)
}
