//! Keeps the scores of threads and processes, as kernel/wary/score.c and exit.c do.

use std::collections::HashMap;
use std::mem;

use super::guard::Guard;
use super::rule::{Finding, Kind, POINT, Pace, Reason, SCORE_MAX, Settings, Window};
use super::trace::{Change, Counts, Record, Verdict};

#[derive(Default, PartialEq)]
struct Thread {
    score: u32,
    window: Window,
    is_first: bool,
    pace: Pace,
}

#[derive(Default)]
struct Process {
    score: u32,
    inherited: u32,
    /// Few processes have any.
    leftovers: Option<Box<Window>>,
    suspected: bool,
    guard: Guard,
    command: Box<str>,
}

/// One window that was scored.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub pid: u32,
    pub command: String,
    /// From its misses and walks.
    pub finding: Option<Finding>,
    pub timed: u64,
    pub trips: u64,
    /// Whether it ended under a guard that was up already, and whether it raised one.
    pub guarded: bool,
    pub raised_guard: bool,
    /// After the window, in whole points, rounded up.
    pub score: u32,
    pub verdict: Option<Verdict>,
}

/// It remembers only the threads and processes that are alive.
pub struct Scorer {
    settings: Settings,
    pinned: Vec<&'static str>,
    /// One that is absent has nothing to remember.
    threads: HashMap<u32, Thread>,
    processes: HashMap<u32, Process>,
}

impl Scorer {
    /// It starts with `settings`, and follows the changes that the trace records.
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            pinned: Vec::new(),
            threads: HashMap::new(),
            processes: HashMap::new(),
        }
    }

    /// These settings keep their values, whatever the trace records.
    pub fn pinning(self, names: impl IntoIterator<Item = &'static str>) -> Self {
        let pinned = Vec::from_iter(names);
        Self { pinned, ..self }
    }

    /// The threads or the processes that it remembers, whichever are more.
    pub fn population(&self) -> usize {
        self.threads.len().max(self.processes.len())
    }

    /// Recorded windows are joined until they are as long as the settings ask.
    pub fn take(&mut self, record: &Record) -> Option<Step> {
        match *record {
            Record::Window(ref counts) => self.charge(counts),
            Record::ThreadExit(ref counts) => {
                let step = self.charge(counts);
                let rest = self.threads.remove(&counts.tid).unwrap_or_default().window;
                let rest = as_evidence(&self.settings, rest, counts);
                let rest = (self.settings).discount_start(self.settings.excuse_rest(rest));
                step.or_else(|| self.bequeath(counts.time, counts.pid, rest, 0))
            }
            Record::Fork {
                pid,
                tid,
                child_pid,
                child_tid,
                ..
            } => {
                self.fork([pid, tid], [child_pid, child_tid]);
                None
            }
            Record::ProcessExit { time, pid, heir } => {
                let process = self.processes.remove(&pid)?;
                let gain = i64::from(process.score) - i64::from(process.inherited);
                let rest = process.leftovers.filter(|_| !process.suspected);
                self.bequeath(time, heir?, *rest.unwrap_or_default(), gain)
            }
            Record::Forget { pid, tid, .. } => {
                let thread = self.threads.entry(tid).or_default();
                (thread.score, thread.window) = Default::default();
                self.processes.insert(pid, Process::default());
                None
            }
            Record::Setting(Change {
                ref name,
                ref value,
                ..
            }) => {
                let change = Some((name, value)).filter(|_| !self.pinned.contains(&name.as_str()));
                self.settings = self.settings.with(change).unwrap_or(self.settings);
                None
            }
            Record::Verdict(_) | Record::Guard(_) | Record::Lost { .. } => None,
        }
    }

    /// The kernel takes no census of a suspect. So one whose evidence came before the trace began
    /// shows only in the kernel's score, which is rounded up.
    pub fn take_as_scored(&mut self, record: &Record) -> Option<Step> {
        let mut step = self.take(record)?;
        if let Record::Window(counts) = record
            && self.settings.rule == Kind::Timers
            && counts.score > Some(self.settings.gamma)
            && step.verdict.is_none()
        {
            self.processes.entry(counts.pid).or_default().suspected = true;
            step.verdict = Some(Verdict {
                time: counts.time,
                pid: counts.pid,
                reason: (self.settings.add_trips(&counts.window, step.finding))
                    .map_or(Reason::Direct, |it| it.reason),
                command: counts.command.clone(),
            });
        }
        Some(step)
    }

    fn score_of(&self, pid: u32, tid: u32) -> u32 {
        let own = self.threads.get(&tid).map(|thread| thread.score);
        let shared = self.processes.get(&pid).map(|process| process.score);
        own.max(shared).unwrap_or(0)
    }

    fn fork(&mut self, [pid, tid]: [u32; 2], [child_pid, child_tid]: [u32; 2]) {
        if child_pid != pid {
            let score = self.score_of(pid, tid);
            let parent = self.processes.get(&pid);
            let child = Process {
                score,
                inherited: score,
                leftovers: None,
                suspected: parent.is_some_and(|parent| parent.suspected),
                guard: parent.map(|it| it.guard).unwrap_or_default(),
                command: parent.map(|it| it.command.clone()).unwrap_or_default(),
            };
            self.processes.insert(child_pid, child);
        }
        let child = Thread {
            score: self.threads.get(&tid).map_or(0, |thread| thread.score),
            ..Thread::default()
        };
        self.threads.insert(child_tid, child);
    }

    fn charge(&mut self, counts: &Counts) -> Option<Step> {
        let settings = &self.settings;
        let thread = self.threads.entry(counts.tid).or_default();
        let process = self.processes.entry(counts.pid).or_default();
        if *process.command != counts.command {
            process.command = counts.command.as_str().into();
        }
        thread.window += counts.window;
        thread.is_first |= counts.first;
        if !thread.window.fills(settings.length(&thread.pace)) {
            return None;
        }
        let window = mem::take(&mut thread.window);
        let mut evidence = as_evidence(settings, window, counts);
        if mem::take(&mut thread.is_first) {
            evidence = settings.discount_start(evidence);
        }
        let own = Some(&mut thread.score);
        let step = process.score(settings, (counts.time, counts.pid), &evidence, own);
        settings.adapt(&mut thread.pace, &window, thread.score.max(process.score));
        if *thread == Thread::default() {
            self.threads.remove(&counts.tid);
        }
        step
    }

    fn bequeath(&mut self, time: u64, pid: u32, rest: Window, gain: i64) -> Option<Step> {
        let heir = self.processes.entry(pid).or_default();
        heir.score = (i64::from(heir.score) + gain).clamp(0, SCORE_MAX.into()) as u32;
        **heir.leftovers.get_or_insert_default() += rest;
        let window = (heir.leftovers).take_if(|it| it.fills(self.settings.window))?;
        heir.score(&self.settings, (time, pid), &window, None)
    }
}

fn as_evidence(settings: &Settings, mut window: Window, last: &Counts) -> Window {
    if last.huge {
        window = settings.excuse_huge(window);
    }
    if last.starting {
        window = settings.excuse_startup(window);
    }
    window
}

impl Process {
    /// A suspect's windows are not scored.
    fn score(
        &mut self,
        settings: &Settings,
        (time, pid): (u64, u32),
        window: &Window,
        thread_score: Option<&mut u32>,
    ) -> Option<Step> {
        if self.suspected {
            return None;
        }
        let finding = settings.classify(window);
        let guarded = self.guard.is_up(time);
        let alarms = settings.alarms(window, finding) || settings.trips_alarm(window);
        let raised_guard = alarms && self.guard.raise(settings, time);
        let (evidence, mut highest) = (
            settings.add_trips(window, settings.evidence(window, finding)),
            0,
        );
        for score in thread_score.into_iter().chain([&mut self.score]) {
            self.suspected |= settings.score(score, evidence);
            highest = highest.max(*score);
        }
        let verdict = evidence.filter(|_| self.suspected).map(|evidence| Verdict {
            time,
            pid,
            reason: evidence.reason,
            command: self.command.to_string(),
        });
        Some(Step {
            pid,
            command: self.command.to_string(),
            finding,
            timed: window.timed,
            trips: window.trips,
            guarded,
            raised_guard,
            score: highest.div_ceil(POINT),
            verdict,
        })
    }
}
