//! `wary metrics`

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{Display, Write as _};
use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};
use strum::VariantArray;
use wary_core::detector::rule::Reason;
use wary_core::kernel::process::{self, Process};
use wary_core::kernel::{Support, System, WARY};
use wary_core::level::Level;
use wary_core::place::Place;
use wary_doctor::judge::Mitigation;

/// Print metrics in Prometheus's text format
///
/// Where the kernel lacks wary or has it off, the only one is `wary_enabled 0`.
/// The counters and wary_highest_score are there for root alone.
#[derive(clap::Args)]
pub struct Args {}

/// The rest are counted together, so that a page has a bounded number of series.
const MOST_GROUPS: usize = 50;

/// The files of /sys/kernel/wary/stats. One that is not here is exported too.
#[rustfmt::skip]
const STATISTICS: [(&str, &str); 21] = [
    ("raised_isolated", "Processes raised to isolated."),
    ("raised_suspected", "Processes raised to suspected."),
    ("pardons", "Pardons of running processes."),
    ("windows", "Windows that the monitor has judged."),
    ("windows_direct", "Windows that looked like a direct probe."),
    ("windows_indirect", "Windows that looked like an indirect probe."),
    ("verdicts_direct", "Processes suspected of a direct probe."),
    ("verdicts_indirect", "Processes suspected of an indirect probe."),
    ("verdicts_branch", "Processes suspected for their branches."),
    ("branch_trips", "Trips of the branch monitor."),
    ("throttles", "Times that perf throttled the monitor, which then restarted its counter."),
    ("pools", "Stretches in which calm threads shared the counters unread."),
    ("pools_overdrawn", "Pools that held too many events, after which a CPU read at every switch."),
    ("guards", "Guards that went up."),
    ("clock_traps", "Reads of the clock that a census trapped."),
    ("timed_accesses", "Cache misses, page walks and flushes that a process was seen to time."),
    ("l1d_flushes", "Flushes of an L1 data cache for a suspect."),
    ("llc_flushes", "Flushes of a last-level cache for a suspect."),
    ("llc_flushes_skipped", "Flushes of a last-level cache that the budget did not allow."),
    ("quarantine_moves", "Moves of suspects to the quarantine CPUs."),
    ("quarantine_failures", "Moves to the quarantine CPUs that could not be made."),
];

#[derive(Default)]
struct Page {
    text: String,
    metric: String,
}

impl Page {
    fn metric(&mut self, name: &str, help: &str) -> &mut Self {
        let is_counter = name.ends_with("_total");
        let kind = if is_counter { "counter" } else { "gauge" };
        self.metric = format!("wary_{name}");
        let name = &self.metric;
        let _ = writeln!(self.text, "# HELP {name} {help}\n# TYPE {name} {kind}");
        self
    }

    /// No label may hold a line break.
    fn sample(&mut self, labels: &[(&str, &str)], value: impl Display) {
        let escaped = |text: &str| text.replace('\\', r"\\").replace('"', r#"\""#);
        let pairs = (labels.iter()).map(|(name, text)| format!("{name}=\"{}\"", escaped(text)));
        let labels = match Vec::from_iter(pairs).as_slice() {
            [] => String::new(),
            pairs => format!("{{{}}}", pairs.join(",")),
        };
        let _ = writeln!(self.text, "{}{labels} {value}", self.metric);
    }

    fn flag(&mut self, name: &str, help: &str, on: bool) {
        self.metric(name, help).sample(&[], u8::from(on));
    }
}

/// Prints the whole page or nothing.
pub fn run(system: &System, out: &mut impl Write) -> Result<()> {
    let mut page = Page::default();
    let on = system.support()? == Support::On;
    page.flag("enabled", "Whether the kernel has wary, and has it on.", on);
    if on {
        state(system, &mut page)?;
        processes(system, &mut page)?;
        statistics(system, &mut page)?;
    }
    Ok(out.write_all(page.text.as_bytes())?)
}

fn number(system: &System, name: &str) -> Result<u64> {
    Ok(system.parsed(&format!("{WARY}/{name}"))?)
}

fn state(system: &System, page: &mut Page) -> Result<()> {
    let [mode, monitor, smt] = ["mode", "monitor", "smt"].map(|name| system.value(name));
    page.metric(
        "info",
        "The mode, the monitor, and how SMT siblings are covered.",
    )
    .sample(
        &[("mode", &mode?), ("monitor", &monitor?), ("smt", &smt?)],
        1,
    );
    let state = system.value("monitor_state")?;
    page.flag(
        "monitor_blind",
        "Whether the monitor should be watching and cannot.",
        state.starts_with("blind"),
    );
    page.flag(
        "monitor_lent",
        "Whether the monitor has lent its counters, and detects nothing.",
        state == "lent",
    );
    page.flag(
        "enforcing",
        "Whether a verdict raises its process, or is only reported.",
        !system.value("enforce").is_ok_and(|text| text == "0"),
    );
    let skipped = system.value("skipped")?;
    page.metric(
        "mitigation_skipped",
        "Whether trusted processes skip the mitigation.",
    );
    for name in Mitigation::SHEDDABLE.map(Mitigation::name) {
        let is_skipped = skipped.split_whitespace().any(|word| word == name);
        page.sample(&[("mitigation", name)], u8::from(is_skipped));
    }
    // arm64 has no detector.
    if system.value("gamma").is_ok() {
        page.metric(
            "score_threshold",
            "The score at which a process is suspected.",
        )
        .sample(&[], number(system, "gamma")?);
    }
    Ok(())
}

fn processes(system: &System, page: &mut Page) -> Result<()> {
    let processes = process::all(system)?;
    // A series that is zero can be alerted on; one that is absent cannot.
    let mut counts = BTreeMap::from_iter(Level::VARIANTS.iter().map(|&level| (level, 0)));
    for process in &processes {
        *counts.entry(process.level).or_default() += 1;
    }
    page.metric("processes", "Processes at each level.");
    for (level, count) in counts {
        page.sample(&[("level", &level.to_string())], count);
    }
    page.metric(
        "guarded_processes",
        "Trusted processes that have a guard up.",
    )
    .sample(&[], processes.iter().filter(|it| it.guarded).count());
    groups(&processes, page);
    let watched = processes.iter().filter(|one| one.level < Level::Suspected);
    if let Some(score) = watched.filter_map(|process| process.score).max() {
        page.metric(
            "highest_score",
            "The highest score of a process that is not suspected.",
        )
        .sample(&[], score);
    }
    Ok(())
}

#[derive(Default)]
struct Group {
    levels: BTreeMap<Level, usize>,
    verdicts: usize,
}

impl Group {
    fn add(&mut self, process: &Process) {
        *self.levels.entry(process.level).or_default() += 1;
        let was_raised = process.reason.parse::<Reason>().is_ok();
        self.verdicts += usize::from(was_raised || process.verdict.is_some());
    }
}

/// Below the top, a plain cgroup's names may be its user's, who could make any number of them.
fn group_of(place: &Place) -> String {
    let name = place.name().unwrap_or("/");
    let end = name.match_indices('/').nth(1).map(|(at, _)| at);
    name[..end.unwrap_or(name.len())].into()
}

fn groups(processes: &[Process], page: &mut Page) {
    let by = |name_of: &dyn Fn(&Process) -> String| {
        let mut groups = BTreeMap::<String, Group>::new();
        for process in processes {
            groups.entry(name_of(process)).or_default().add(process);
        }
        groups
    };
    let mut ranked = Vec::from_iter(by(&|process| group_of(&process.place)));
    ranked.sort_by_key(|(_, group)| {
        let has = |level| group.levels.contains_key(&level);
        let size: usize = group.levels.values().sum();
        Reverse((
            group.verdicts > 0,
            has(Level::Suspected),
            has(Level::Trusted),
            size,
        ))
    });
    ranked.truncate(MOST_GROUPS);
    let groups = by(&|process| {
        let name = Some(group_of(&process.place));
        let name = name.filter(|name| ranked.iter().any(|(kept, _)| kept == name));
        name.unwrap_or_else(|| "other".into())
    });
    page.metric(
        "group_processes",
        "Processes at each level, by container, unit or top cgroup.",
    );
    for (name, group) in &groups {
        for (level, count) in &group.levels {
            page.sample(&[("group", name), ("level", level.into())], count);
        }
    }
    page.metric(
        "group_verdicts",
        "Processes that are under a verdict, enforced or not.",
    );
    for (name, group) in &groups {
        page.sample(&[("group", name)], group.verdicts);
    }
}

fn statistics(system: &System, page: &mut Page) -> Result<()> {
    let folder = format!("{WARY}/stats");
    for name in system
        .list(&folder)
        .context(format!("cannot read {folder}"))?
    {
        // They would tell a probe which of its windows were noticed.
        let read = system.read(format!("{folder}/{name}"));
        if read.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
            continue;
        }
        let known = STATISTICS.iter().find(|(known, _)| *known == name);
        let help = known.map_or("A statistic of the kernel's.", |(_, help)| help);
        page.metric(&format!("{name}_total"), help)
            .sample(&[], number(system, &format!("stats/{name}"))?);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::run;
    use crate::commands::testing::{Fake, printed};

    fn samples(fake: &Fake) -> Vec<String> {
        let page = printed(|out| run(&fake.system, out)).unwrap();
        let lines = page.lines().filter(|line| !line.starts_with('#'));
        lines.map(String::from).collect()
    }

    #[test]
    fn samples_follow_the_kernels_files() {
        let fake = Fake::wary();
        fake.set("monitor_state", "blind: throttled");
        fake.set("stats/newer", "5");
        fake.thread(1, 1, "a", "trusted reason=default score=9 guarded=1");
        fake.thread(2, 2, "b", "suspected reason=direct score=100");
        let expected = [
            "wary_enabled 1",
            r#"wary_info{mode="detect",monitor="perf",smt="off"} 1"#,
            "wary_monitor_blind 1",
            "wary_monitor_lent 0",
            "wary_enforcing 1",
            r#"wary_mitigation_skipped{mitigation="pti"} 1"#,
            r#"wary_mitigation_skipped{mitigation="verw"} 1"#,
            r#"wary_mitigation_skipped{mitigation="bhb"} 0"#,
            r#"wary_mitigation_skipped{mitigation="ibrs"} 0"#,
            r#"wary_mitigation_skipped{mitigation="rsb"} 0"#,
            r#"wary_mitigation_skipped{mitigation="untrain"} 0"#,
            r#"wary_mitigation_skipped{mitigation="ibpb"} 0"#,
            r#"wary_mitigation_skipped{mitigation="thunks"} 0"#,
            "wary_score_threshold 100",
            r#"wary_processes{level="trusted"} 1"#,
            r#"wary_processes{level="isolated"} 0"#,
            r#"wary_processes{level="suspected"} 1"#,
            "wary_guarded_processes 1",
            r#"wary_group_processes{group="/",level="trusted"} 1"#,
            r#"wary_group_processes{group="/",level="suspected"} 1"#,
            r#"wary_group_verdicts{group="/"} 1"#,
            "wary_highest_score 9",
            "wary_newer_total 5",
            "wary_windows_total 12",
        ];
        assert_eq!(samples(&fake), expected);
    }

    #[test]
    fn the_groups_are_bounded_and_one_with_a_verdict_is_always_named() {
        let fake = Fake::wary();
        for pid in 1..=200 {
            fake.thread(pid, pid, "a", "trusted reason=default");
            fake.write(&format!("/proc/{pid}/cgroup"), format!("0::/{pid}.service"));
        }
        fake.thread(300, 300, "b", "trusted reason=default verdict=direct");
        fake.write("/proc/300/cgroup", "0::/z\"\x1b/below");
        let mut samples = samples(&fake);
        samples.retain(|line| line.starts_with("wary_group_"));
        assert_eq!(samples.len(), 2 * 51);
        for expected in [
            r#"wary_group_processes{group="other",level="trusted"} 151"#,
            r#"wary_group_verdicts{group="/z\"\\u{1b}"} 1"#,
        ] {
            assert!(samples.contains(&expected.into()), "{samples:#?}");
        }
    }

    #[test]
    fn a_stock_kernel_is_a_sample_and_no_error() {
        assert_eq!(samples(&Fake::stock()), ["wary_enabled 0"]);
    }
}
