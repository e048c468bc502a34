//! The figures, as tables.

use std::collections::BTreeMap;

use super::caption;
use crate::experiments::detect::Group;
use crate::report::parts::table::Table;
use crate::report::parts::words;
use crate::statistics::detection::{Judged, Study, median, ratios, share_mitigated};
use crate::statistics::estimates::{poisson, proportion};

pub const GROUPS: [(Group, &str); 6] = [
    (Group::Benign, "Benign runs"),
    (Group::Plain, "Plain probes"),
    (Group::Hidden, "Hidden probes"),
    (Group::Evasive, "Evasive probes"),
    (Group::Aimed, "Aimed probes"),
    (Group::Apart, "Probes reported apart"),
];

pub fn share(count: usize, total: usize) -> String {
    let interval = proportion(count, total).and_then(|it| it.interval);
    let (low, high) = interval.unwrap_or_default();
    format!("{count} of {total} ({low:.1} to {high:.1}%)")
}

pub fn windows(delay: Option<f64>) -> String {
    let delay = delay.filter(|it| it.is_finite());
    delay.map_or("never".into(), |delay| format!("{delay:.1}"))
}

pub fn headline(study: &Study) -> Table {
    let has = |group: Group| study.among(&[group]).next().is_some();
    let mut table = Table::new("", study.rivals().map(|setting| caption(study, setting)));
    let rates = study.rivals().map(|it| study.false_verdicts(it));
    if let Some(rates) = rates.collect::<Option<Vec<_>>>() {
        let seen = |(count, seconds): &(usize, f64)| format!("{count} in {seconds:.1} s");
        table.row("False verdicts in user time", rates.iter().map(seen));
        let rate = |&(count, seconds): &(usize, f64)| {
            let (low, high) = poisson(count);
            let [rate, low, high] = [count as f64, low, high].map(|it| it * 60.0 / seconds);
            format!("{rate:.1} ({low:.1} to {high:.1})")
        };
        table.row("The same, a minute", rates.iter().map(rate));
    }
    for (group, name) in GROUPS.into_iter().filter(|(group, _)| has(*group)) {
        let suspected = study.rivals().map(|it| study.suspected(&[group], it));
        let verb = match group {
            Group::Benign => "suspected",
            _ => "caught",
        };
        table.row(
            format!("{name} {verb}"),
            suspected.map(|(count, total)| share(count, total)),
        );
    }
    for (group, name) in [(Group::Plain, "plain"), (Group::Hidden, "hidden")] {
        let delay = |setting| windows(median(study.delays(group, |it| it.verdict(setting))));
        if has(group) {
            table.row(
                format!("Median windows to a verdict, {name}"),
                study.rivals().map(delay),
            );
        }
    }
    table
}

/// The runs that are in no count.
pub fn gaps(study: &Study) -> Option<String> {
    let (planned, tried) = (study.results.planned_runs, study.results.runs.len());
    words::gaps("runs", planned, tried, tried - study.runs.len())
}

pub fn runs<'a>(study: &Study, runs: impl Iterator<Item = &'a Judged>) -> Table {
    let titles = ["Run", "Group"].into_iter().map(String::from);
    let titles = titles.chain(study.rivals().map(|setting| caption(study, setting)));
    let more = ["Windows", "Mitigated", "Secret read"].map(String::from);
    let mut table = Table::new("Trace", titles.chain(more));
    for judged in runs {
        let verdicts = study.rivals().map(|setting| match judged.outcome(setting) {
            Some((reason, it)) => format!("{reason} after {:.0}", it.windows),
            None => "none".into(),
        });
        let group = format!("{:?}", judged.run.case.group).to_lowercase();
        let secret = judged.probe().map(|it| it.secret);
        let more = [
            judged.length().floor().to_string(),
            format!("{:.0}%", share_mitigated([judged])),
            secret.map_or(String::new(), |it| {
                format!("{} of {}", it.recovered, it.bytes)
            }),
        ];
        let cells = [super::name(&judged.run), group].into_iter();
        table.row(judged.run.number, cells.chain(verdicts).chain(more));
    }
    table
}

/// For each plain probe, the medians of its windows' three ratios.
pub fn probe_ratios(study: &Study) -> Table {
    let mut probes: BTreeMap<&str, Vec<[f64; 3]>> = BTreeMap::new();
    for judged in study.among(&[Group::Plain, Group::Apart]) {
        let windows = judged.windows.iter().map(|(_, window)| ratios(window));
        probes
            .entry(&judged.run.case.name)
            .or_default()
            .extend(windows);
    }
    let mut table = Table::new("Median of its windows", ["L2 / L1", "LLC / L1", "TLB / L1"]);
    for (name, windows) in probes {
        let median = |n: usize| median(windows.iter().map(|it| it[n]).collect()).unwrap_or(0.0);
        table.row(name, [0, 1, 2].map(|n| format!("{:.3}", median(n))));
    }
    table
}
