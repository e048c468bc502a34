//! Shows the demo's results, which join overhead and detection.

use std::collections::BTreeMap;

use anyhow::Result;
use maud::{Markup, html};

use super::parts::table::{Table, Text};
use super::parts::{html, overhead, words};
use super::plot::matrices;
use super::{CONFUSION_PLOT, OVERHEAD_PLOT, PAGE, RESULTS};
use crate::experiments::demo::Results;
use crate::formats::machine;
use crate::formats::results::{Label, Setup};
use crate::statistics::{Confusion, Overhead, estimates};

/// The name and text of each file that shows the results.
pub fn render(results: &Results) -> Result<[(&'static str, String); 3]> {
    let (machine, overhead) = (machine(results), Overhead::of(results));
    let bars = overhead::plot(&overhead, &machine, Vec::new())?;
    let matrix = [vec![("The kernel's answer".into(), Confusion::of(results))]];
    let matrix = matrices::draw("Runs under the detector", &machine, &matrix, None)?;
    let body = html! {
        (overhead::opening(&overhead))
        p { (suspicions(results).join(" ")) " " (words::CAVEAT) " These probes make no attempt to hide." }
        (html::absences(None, results.failures()))
        (overhead::section(&overhead, &bars, results.machine))
        h2 { "Detection" }
        (html::plot(&matrix))
        (runs(results))
        p {
            "A window fires if its cache misses or page walks stand out. Windows "
            "are summed over a run's processes, and a suspect's are not counted. A guard or a verdict turns "
            "the mitigations on. It neither stops a probe nor closes the cache channel, so a probe "
            "goes on to read its own secret."
        }
        (provenance(results))
    };
    let page = html::document("wary: overhead and detection", &machine, &body);
    Ok([
        (PAGE, page),
        (OVERHEAD_PLOT, bars),
        (CONFUSION_PLOT, matrix),
    ])
}

pub fn table(results: &Results) -> String {
    let confusion = Confusion::of(results);
    let names = confusion.row(Label::Benign).into_iter();
    let names = names.map(|it| it.name.replace("none", "benign"));
    let mut matrix = Table::new("Started \\ judged", names);
    for started in Label::ALL {
        let counts = Vec::from_iter(confusion.row(started).iter().map(|it| it.count.to_string()));
        let failed = Some(confusion.failed(started)).filter(|&failed| failed > 0);
        matrix.row(
            started,
            counts
                .into_iter()
                .chain(failed.map(|it| format!("{it} failed"))),
        );
    }
    let mistakes = results.runs().filter_map(|(_, run)| {
        let judged = Some(run.attempt.finished()?.judged()).filter(|it| *it != run.label)?;
        Some(format!(
            "{} is {}, and was judged {judged}.",
            run.program, run.label
        ))
    });
    let mut lines = vec![machine(results), String::new()];
    lines.extend(overhead::summary(&Overhead::of(results)));
    lines.push(String::new());
    lines.extend(matrix.lines().chain(suspicions(results)).chain(mistakes));
    words::lines(lines)
}

fn machine(results: &Results) -> String {
    machine::describe(
        results.machine,
        results.boots.iter().flat_map(|it| &it.system),
    )
}

fn suspicions(results: &Results) -> [String; 2] {
    let confusion = Confusion::of(results);
    let sentence = |kind: &str, labels: &[Label]| {
        let sum = |count: fn(&Confusion, Label) -> usize| -> usize {
            labels.iter().map(|&label| count(&confusion, label)).sum()
        };
        let (suspected, finished) = (sum(Confusion::suspected), sum(Confusion::finished));
        let mut text = format!("{suspected} of {finished} {kind} runs were suspected");
        if let Some((low, high)) =
            estimates::proportion(suspected, finished).and_then(|it| it.interval)
        {
            text += &format!(" (95% interval {low:.0}% to {high:.0}%)");
        }
        match sum(Confusion::failed) {
            0 => text + ".",
            failed => format!("{text}; {failed} more failed."),
        }
    };
    [
        sentence("probe", &[Label::Direct, Label::Indirect]),
        sentence("benign", &[Label::Benign]),
    ]
}

fn runs(results: &Results) -> Table {
    let milliseconds = |seconds: f64| format!("{:.0} ms", seconds * 1e3);
    let mut runs = Vec::from_iter(results.runs().map(|(_, run)| run));
    runs.sort_by_key(|run| (std::cmp::Reverse(run.label as usize), &run.program));
    let titles = [
        "Started as",
        "Verdict",
        "Run time",
        "Windows",
        "Fired",
        "Secret read",
    ];
    let mut table = Table::new("Program", titles);
    for run in runs {
        let Some(seen) = run.attempt.finished() else {
            table.row(
                &run.program,
                [Text::new(run.label), Text::new("failed").wrong(true)],
            );
            continue;
        };
        let verdict = seen.verdicts.first();
        let verdict = verdict.map(|it| format!("{} at {}", it.reason, milliseconds(it.seconds)));
        let secret = seen
            .secret
            .map(|it| format!("{} of {} bytes", it.recovered, it.bytes));
        let cells = [
            Text::new(run.label),
            Text::new(verdict.unwrap_or("none".into())).wrong(seen.judged() != run.label),
            milliseconds(seen.seconds).into(),
            Text::new(seen.windows),
            Text::new(seen.windows_direct.saturating_add(seen.windows_indirect)),
            secret.unwrap_or_default().into(),
        ];
        table.row(&run.program, cells);
    }
    table
}

fn provenance(results: &Results) -> Markup {
    let timing = results.samples().find_map(|(_, it)| it.attempt.finished());
    let systems = results
        .boots
        .iter()
        .filter_map(|it| Some((&it.arm, it.system.as_ref()?)));
    let samples = results.samples().map(|(_, it)| (&it.test, &it.command));
    let runs = results.runs().map(|(_, it)| (&it.program, &it.command));
    let setup = Setup {
        machine: results.machine,
        cpu: results.cpu.clone(),
        seed: results.seed,
    };
    html! {
        (html::origin(RESULTS, &html::command("demo", "", &setup), &results.lab_version))
        p {
            "Every arm boots one image. The arms without wary boot it with " code { "wary=off" }
            ", which saves building an unpatched kernel."
            @if let Some(timing) = timing { " The times are from " (timing.tool) "." }
        }
        (html::image(&results.image_sha256, results.built_from.as_ref()))
        @for (arm, system) in BTreeMap::from_iter(systems) { (html::system(arm, Some(system))) }
        details { summary { "Commands" } (html::pairs(BTreeMap::from_iter(samples.chain(runs)))) }
    }
}
