//! Shows a co-scheduling campaign: a table for the terminal, the plots and a page.

mod finished;
mod survey;

use anyhow::Result;
use maud::html;
use strum::VariantArray;
use wary_cosched::timeline;
use wary_rig::Machine;

use super::parts::{html, words};
use super::{PAGE, png};
use crate::campaign::Results as _;
use crate::experiments::cosched::{Policy, Results};
use crate::formats::machine;
use crate::statistics::cosched::{rankings, runs};

const PLOTS: [&str; 3] = ["finished", "partitions", "metrics"];

pub fn files() -> Vec<String> {
    PLOTS
        .into_iter()
        .flat_map(png::file_names)
        .chain([PAGE.into()])
        .collect()
}

fn machine(results: &Results) -> String {
    machine::describe(results.guests.setup.machine, &results.guests.system)
}

fn gaps(results: &Results) -> Option<String> {
    words::gaps(
        "boots",
        results.suite.cases().len(),
        results.boots.len(),
        results.failures().count(),
    )
}

pub fn table(results: &Results) -> String {
    let mut lines = vec![machine(results), String::new()];
    lines.extend(finished::table(results).lines().chain(gaps(results)));
    words::lines(lines)
}

/// The name and bytes of each file.
pub fn render(results: &Results) -> Result<Vec<(String, Vec<u8>)>> {
    let (machine, rankings, guests) = (machine(results), rankings(results), &results.guests);
    let widest = rankings.iter().rfind(|it| !it.partitions.is_empty());
    let plots = [
        (!results.suite.mixes.is_empty())
            .then(|| finished::plot(results, &machine))
            .transpose()?,
        widest
            .map(|it| survey::partitions(it, &machine))
            .transpose()?,
        widest
            .map(|_| survey::metrics(&rankings, &machine))
            .transpose()?,
    ];
    let [finished, partitions, metrics] = &plots;
    let body = html! {
        (html::absences(gaps(results), results.failures().map(|(case, reason)| (case.to_string(), reason))))
        @if guests.setup.machine == Machine::Model {
            p { "The model's prices of energy are assumed. Its cache misses never overlap, so a fight \
                 over the cache costs more there than on hardware." }
        }
        @if let Some(plot) = finished {
            h2 { "Finished work" }
            p { "Each mix ran to its end on " (results.suite.cpus) " CPUs. Plain starts all jobs at once, and \
                 serial runs them one after another. The others are scores of wary cosched, whose search is in \
                 their time. A job's slowdown is the time until it had ended, over its time alone." }
            (html::plot(plot))
            (finished::table(results))
            @for mix in &results.suite.mixes { @for &policy in Policy::VARIANTS {
                @if let Some(record) = runs(results, &mix.name, policy).first().and_then(|it| it.record.as_ref()) {
                    details { summary { "Timeline: " (mix.name) ", " (policy) } (html::plot(&timeline::svg(record, &machine))) }
                }
            } }
        }
        @if let (Some(ranking), Some(partitions), Some(metrics)) = (widest, partitions, metrics) {
            h2 { "Scores of partitions" }
            p { "The thesis's Figure 5.3. Each partition ran for one round, and each subset's share of the CPUs is in brackets." }
            (html::plot(partitions))
            (survey::composition(ranking))
            p { "Figures 5.4 to 5.7. The best and the worst are by the thesis's score, among the partitions that were tried." }
            (html::plot(metrics))
        }
        (html::origin(Results::FILE, &html::command("cosched", &results.suite_name, &guests.setup), &guests.lab_version))
        (html::image(&guests.image_sha256, guests.built_from.as_ref()))
        (html::system("The guest", results.guests.system.as_ref()))
    };
    let mut files = vec![(
        PAGE.into(),
        html::document("Co-scheduling", &machine, &body).into(),
    )];
    files.extend(png::each(&PLOTS, &plots)?);
    Ok(files)
}
