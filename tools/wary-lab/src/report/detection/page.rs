//! The detection report: one page that needs no other file.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::{guards, tables};
use crate::experiments::detect::Group;
use crate::report::parts::{html, words};
use crate::statistics::detection::{Judged, Study};

pub fn body(
    study: &Study,
    [verdicts, confusion, roc, delay, secret, ratios]: &[String; 6],
) -> Markup {
    let (results, guests) = (&study.results, &study.results.guests);
    let is_wrong =
        |it: &&Judged| (it.run.case.group == Group::Benign) == it.outcome(study.recorded).is_some();
    let failures = results.runs.iter();
    let failures = failures.filter_map(|run| Some((run.case.name.clone(), run.attempt.failure()?)));
    let commands = results
        .runs
        .iter()
        .map(|run| (&run.case.name, &run.case.command));
    let command = html::command("detect", &results.suite, &guests.setup);
    html! {
        (headline(study))
        (html::absences(tables::gaps(study), failures))
        (html::plot(verdicts))
        @if let Some(table) = guards::by_group(study) {
            h2 { "Guards" }
            (table)
            p { "Time is mitigated if it is under a guard or after a verdict. Only user-mode time counts." }
            @if let Some(table) = guards::by_place(study) { (table) }
        }
        h2 { "False verdicts, and probes that got none" }
        (tables::runs(study, study.runs.iter().filter(is_wrong)))
        h2 { "Other settings, and the time to a verdict" }
        @for plot in [confusion, roc, delay] { (html::plot(plot)) }
        @if study.among(&[Group::Secret]).next().is_some() {
            (html::plot(secret))
            @if let Some(table) = guards::bytes_read(study) { (table) }
            p { "The probe cannot tell when the victim will read, so it keeps looking. A slow victim thus costs it more windows for each byte." }
        }
        (html::plot(ratios))
        h2 { "The plain probes' ratios" }
        (tables::probe_ratios(study))
        (html::origin("detection.json and traces/", &command, &guests.lab_version))
        p { "To score one run under other settings: " code { "wary replay traces/000.trace.gz --set gamma=20" } }
        (html::image(&guests.image_sha256, guests.built_from.as_ref()))
        (html::system("The guest", results.guests.system.as_ref()))
        details { summary { "Every run" } (tables::runs(study, study.runs.iter())) }
        details { summary { "Commands" } (html::pairs(BTreeMap::from_iter(commands))) }
    }
}

pub fn headline(study: &Study) -> Markup {
    let probes = || study.runs.iter().filter(|it| it.probe().is_some());
    html! {
        (tables::headline(study))
        p {
            "Brackets hold the 95% interval, which takes the runs as independent. "
            "A benign run's time counts until its first verdict. "
            "A probe counts only if it read at least 90% of its planted secret, and is caught only by a "
            "verdict on itself or its workers. In " (probes().filter(|it| it.victim_suspected).count())
            " of " (probes().count()) " runs the kernel suspected the victim. " (words::CAVEAT)
        }
    }
}
