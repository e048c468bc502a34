//! What each rule made of one run: from the kernel's answers, or from a replay of its trace.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use wary_core::detector::rule::{Settings, Window};
use wary_core::detector::scorer::Scorer;
use wary_core::detector::trace::{Counts, Record, Verdict};

use super::{GAMMAS, Setting, rules};
use crate::experiments::detect::{Probe, Run, Trace};
use crate::formats::results::Label;

/// The unit of time to a verdict, whatever the length of the run's windows.
const WINDOW: f64 = (1 << 20) as f64;

pub struct Judged {
    pub run: Run,
    /// The windows of the probe and its workers, or of all the run's processes.
    pub windows: Vec<(u64, Window)>,
    /// The kernel's first.
    pub guard: Option<Moment>,
    /// How much of `length` was under the kernel's guard, or after its verdict.
    pub mitigated: f64,
    pub victim_suspected: bool,
    outcomes: BTreeMap<Setting, (Label, Moment)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moment {
    pub time: u64,
    /// Of user-mode time, from the probe's start.
    pub windows: f64,
}

/// An answer to the victim, or to the host before the probe began, is not a detection.
struct Subject {
    workers: Option<HashSet<u32>>,
    started: u64,
}

impl Subject {
    fn of(probe: Option<&Probe>, trace: &Trace) -> Self {
        Self {
            workers: probe.map(|probe| workers(probe, trace)),
            started: probe.map_or(0, |probe| probe.started),
        }
    }

    fn includes(&self, pid: u32, time: u64) -> bool {
        time >= self.started && self.workers.as_ref().is_none_or(|it| it.contains(&pid))
    }

    fn counts<'a>(&self, record: &'a Record) -> Option<&'a Counts> {
        match record {
            Record::Window(it) | Record::ThreadExit(it) => {
                self.includes(it.pid, it.time).then_some(it)
            }
            _ => None,
        }
    }

    /// A guard that was inherited, or was up before the probe began, shows only in a window.
    fn first_guard(&self, trace: &Trace) -> Option<u64> {
        let mut last_unguarded = self.started;
        trace.records.iter().find_map(|record| {
            if let Record::Guard(it) = record {
                return (it.up && self.includes(it.pid, it.time)).then_some(it.time);
            }
            let counts = self.counts(record)?;
            if !counts.guarded {
                last_unguarded = counts.time;
            }
            counts.guarded.then_some(last_unguarded)
        })
    }

    fn mitigated(&self, trace: &Trace) -> f64 {
        let (mut suspects, mut cycles) = (HashSet::new(), 0);
        for record in &trace.records {
            match *record {
                Record::Verdict(Verdict { pid, .. }) => suspects.extend([pid]),
                Record::Fork { pid, child_pid, .. } if suspects.contains(&pid) => {
                    suspects.insert(child_pid);
                }
                _ => {}
            }
            let counts = self.counts(record);
            let counts = counts.filter(|it| it.guarded || suspects.contains(&it.pid));
            cycles += counts.map_or(0, |it| it.window.cycles);
        }
        cycles as f64 / WINDOW
    }
}

impl Judged {
    pub(super) fn of(run: Run, trace: &Trace) -> Self {
        let probe = run.attempt.finished().and_then(|it| it.probe.as_ref());
        let subject = Subject::of(probe, trace);
        let counts = trace.records.iter().filter_map(|it| subject.counts(it));
        let windows = Vec::from_iter(counts.map(|it| (it.time, it.window)));
        let recorded = trace.header.settings;
        let mut outcomes = BTreeMap::new();
        for &rule in rules(recorded.rule) {
            let mut is_clear = false;
            for gamma in BTreeSet::from_iter(GAMMAS.into_iter().chain([recorded.gamma])) {
                let settings = Settings {
                    rule,
                    gamma,
                    ..recorded
                };
                // What no score reached under one gamma, none reaches under a higher.
                if is_clear && settings != recorded {
                    continue;
                }
                let mut verdicts = verdicts(trace, subject.started, settings).peekable();
                is_clear |= verdicts.peek().is_none();
                if let Some(it) = verdicts.find(|it| subject.includes(it.pid, it.time)) {
                    let moment = moment(&windows, subject.started, it.time);
                    outcomes.insert((rule, gamma), (it.reason.into(), moment));
                }
            }
        }
        let victim = probe.map(|probe| probe.victim);
        let victim_suspected = verdicts(trace, 0, recorded).any(|it| Some(it.pid) == victim);
        let guard = subject.first_guard(trace);
        Self {
            guard: guard.map(|time| moment(&windows, subject.started, time)),
            mitigated: subject.mitigated(trace),
            run,
            windows,
            victim_suspected,
            outcomes,
        }
    }

    /// The first verdict's reason, and when it came.
    pub fn outcome(&self, setting: Setting) -> Option<(Label, Moment)> {
        self.outcomes.get(&setting).copied()
    }

    pub fn verdict(&self, setting: Setting) -> Option<Moment> {
        self.outcome(setting).map(|(_, moment)| moment)
    }

    /// Its user-mode time, in windows.
    pub fn length(&self) -> f64 {
        length(&self.windows)
    }

    /// Absent for a run whose clock was not recorded.
    pub fn seconds(&self, windows: f64) -> Option<f64> {
        let megahertz = self.run.attempt.finished()?.megahertz?;
        (megahertz > 0.0).then(|| windows * WINDOW / (megahertz * 1e6))
    }

    pub fn probe(&self) -> Option<&Probe> {
        self.run.attempt.finished()?.probe.as_ref()
    }

    /// The bytes of the secret that were read correctly before `end`, or else in all.
    pub fn bytes_before(&self, end: Option<Moment>) -> Option<usize> {
        let probe = self.probe().filter(|probe| !probe.times.is_empty())?;
        let end = end.map_or(u64::MAX, |it| it.time);
        Some(probe.times.iter().filter(|&&time| time < end).count())
    }
}

fn length(windows: &[(u64, Window)]) -> f64 {
    windows.iter().map(|(_, it)| it.cycles as f64).sum::<f64>() / WINDOW
}

/// A guard can go up inside a window, which then counts by the share of its time that has passed.
fn moment(windows: &[(u64, Window)], started: u64, time: u64) -> Moment {
    let (before, after) = windows.split_at(windows.partition_point(|(end, _)| *end <= time));
    let since = before.last().map_or(started, |(end, _)| *end);
    let part = after.first().map_or(0.0, |(end, window)| {
        let share = time.saturating_sub(since) as f64 / end.saturating_sub(since).max(1) as f64;
        share * window.cycles as f64 / WINDOW
    });
    let windows = length(before) + part;
    Moment { time, windows }
}

fn workers(probe: &Probe, trace: &Trace) -> HashSet<u32> {
    let mut workers = HashSet::from([probe.pid]);
    for record in &trace.records {
        if let Record::Fork { pid, child_pid, .. } = *record
            && workers.contains(&pid)
            && child_pid != probe.victim
        {
            workers.insert(child_pid);
        }
    }
    workers
}

/// A replay begins at `start`, so that a false alarm before a probe neither catches nor hides it.
fn verdicts(trace: &Trace, start: u64, settings: Settings) -> impl Iterator<Item = Verdict> {
    let mut scorer = (settings != trace.header.settings)
        .then(|| Scorer::new(settings).pinning(["rule", "gamma"]));
    let is_early = move |record: &&Record| matches!(record, Record::Window(it) | Record::ThreadExit(it) if it.time < start);
    let records = trace.records.iter().filter(move |record| !is_early(record));
    records.filter_map(move |record| match (&mut scorer, record) {
        (Some(scorer), _) => scorer.take(record)?.verdict,
        (None, Record::Verdict(verdict)) => Some(verdict.clone()),
        (None, _) => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Process 1 is the probe, which starts at 100, and 2 is its victim.
    fn seen(records: &[&str]) -> (Option<f64>, f64) {
        let header = serde_json::json!({
            "format": 1, "source": "kernel", "cpu": "", "events": 4, "settings": Settings::default(),
        });
        let line = |record: &&str| match record.split(' ').collect::<Vec<_>>()[..] {
            ["guard", pid, time] => {
                format!(r#"{{"event":"guard","time":{time},"pid":{pid},"up":true,"command":"c"}}"#)
            }
            [state, pid, time] => format!(
                r#"{{"event":"window","time":{time},"pid":{pid},"tid":{pid},"command":"c","cycles":1048576,"events":[0,0,0,0,0,0],"huge":false,"guarded":{}}}"#,
                state == "guarded"
            ),
            _ => unreachable!(),
        };
        let text = format!(
            "{header}\n{}\n",
            Vec::from_iter(records.iter().map(line)).join("\n")
        );
        let trace = Trace::read(text.as_bytes()).unwrap();
        let subject = Subject {
            workers: Some([1].into()),
            started: 100,
        };
        let counts = trace.records.iter().filter_map(|it| subject.counts(it));
        let windows = Vec::from_iter(counts.map(|it| (it.time, it.window)));
        let guard = subject.first_guard(&trace);
        let guard = guard.map(|time| moment(&windows, 100, time).windows);
        (guard, subject.mitigated(&trace))
    }

    #[test]
    fn a_guard_counts_from_the_probes_start_and_only_on_the_probe() {
        let inside = ["free 1 200", "guard 1 250", "guarded 1 400"];
        assert_eq!(seen(&inside), (Some(1.25), 1.0));
        let on_the_victim = ["guard 2 150", "guarded 2 160", "free 1 200"];
        assert_eq!(seen(&on_the_victim), (None, 0.0));
        let lapsed_before = ["guard 1 10", "guarded 1 20", "free 1 200"];
        assert_eq!(seen(&lapsed_before), (None, 0.0));
        assert_eq!(seen(&["guard 1 10", "guarded 1 200"]), (Some(0.0), 1.0));
    }
}
