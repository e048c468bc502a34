//! The kernel's guards, as tables. A study under a rule without guards has none.

use std::collections::BTreeMap;

use super::tables::{GROUPS, share, windows};
use crate::experiments::detect::Group;
use crate::report::parts::table::Table;
use crate::statistics::detection::{Judged, Study, median, share_mitigated};

pub fn by_group(study: &Study) -> Option<Table> {
    let titles = [
        "Guard or verdict",
        "Median windows to it",
        "Most",
        "Time mitigated",
    ];
    let mut table = Table::new("", titles);
    for (group, name) in GROUPS {
        let first = |it: &Judged| it.guard.or(it.verdict(study.recorded));
        let delays = study.delays(group, first);
        let Some(&most) = delays.last() else { continue };
        let answered = delays.iter().filter(|it| it.is_finite()).count();
        let cells = [
            share(answered, delays.len()),
            windows(median(delays)),
            windows(Some(most)),
            format!("{:.1}%", share_mitigated(study.among(&[group]))),
        ];
        table.row(name, cells);
    }
    study.has_guards().then_some(table)
}

/// For each CPU and huge-page setting, if the suite names any.
pub fn by_place(study: &Study) -> Option<Table> {
    let mut places: BTreeMap<_, Vec<&Judged>> = BTreeMap::new();
    let names_cpus = study.runs.iter().any(|it| it.run.case.cpu.is_some());
    for judged in &study.runs {
        let cpu = names_cpus.then(|| super::cpu(&judged.run).to_owned());
        let pages = judged.run.case.huge_pages.map(|it| it.to_string());
        let place = Vec::from_iter(cpu.into_iter().chain(pages)).join(", ");
        places.entry(place).or_default().push(judged);
    }
    let titles = [
        "Benign user time",
        "Under guard",
        "False verdicts",
        "Plain and hidden with a verdict",
        "Evasive with either",
    ];
    let mut table = Table::new("CPU, huge pages", titles);
    for (place, runs) in &places {
        let among = |groups: &'static [Group]| {
            (runs.iter().copied()).filter(|it| groups.contains(&it.run.case.group))
        };
        let count = |groups, guard_counts: bool| {
            let is_answered = |it: &&Judged| {
                it.verdict(study.recorded).is_some() || guard_counts && it.guard.is_some()
            };
            match among(groups).count() {
                0 => String::new(),
                all => format!("{} of {all}", among(groups).filter(is_answered).count()),
            }
        };
        let seconds = among(&[Group::Benign]).filter_map(|it| it.seconds(it.length()));
        let cells = [
            format!("{:.1} s", seconds.fold(0.0, |sum, it| sum + it)),
            format!("{:.1}%", share_mitigated(among(&[Group::Benign]))),
            count(&[Group::Benign], false),
            count(&[Group::Plain, Group::Hidden], false),
            count(&[Group::Evasive], true),
        ];
        table.row(place, cells);
    }
    (study.has_guards() && places.len() > 1).then_some(table)
}

pub fn bytes_read(study: &Study) -> Option<Table> {
    let titles = ["Bytes before the guard", "Before the verdict", "In all"];
    let mut table = Table::new("Victim", titles);
    for judged in study.among(&[Group::Secret]) {
        let ends = [judged.guard, judged.verdict(study.recorded), None];
        let bytes = ends.map(|end| judged.bytes_before(end).map(|it| it.to_string()));
        table.row(
            super::name(&judged.run),
            bytes.map(Option::unwrap_or_default),
        );
    }
    study.has_guards().then_some(table)
}
