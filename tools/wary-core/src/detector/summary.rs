//! What `replay` and `scan` report: the verdicts, and how near each program came to one.

use std::collections::BTreeMap;

use serde::Serialize;

use super::rule::{BranchUse, Kind, Reason, Settings};
use super::scorer::Scorer;
use super::trace::{Change, Header, Record, Source, Verdict};
use crate::settings::{Fault, Values};

/// The limit on each thing that a summary must remember. The trace's length has none.
pub const MOST_KEPT: usize = 1 << 21;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Setting(#[from] Fault),
    #[error("the recorded windows of {0} cycles cannot be split")]
    ShorterWindow(u32),
    #[error("it has over {MOST_KEPT} {0}, which is the limit")]
    TooMany(&'static str),
}

#[derive(Default, Serialize)]
pub struct Program {
    pub windows: u64,
    pub direct: u64,
    pub indirect: u64,
    pub highest_score: u32,
    pub verdicts: u32,
    pub timed_accesses: u64,
    pub branch_trips: u64,
    /// Those that went up, and the windows under any. Each is taken to be as short as it can be.
    pub guards: u64,
    pub guarded_windows: u64,
}

#[derive(Serialize)]
pub struct Summary {
    pub cpu: String,
    /// At the start.
    pub settings: Settings,
    /// By name. A suspect's windows are not scored. Boxed, since half of a map's slots can be empty.
    pub programs: BTreeMap<Box<str>, Box<Program>>,
    pub verdicts: Vec<Verdict>,
    /// Those that the kernel gave while it recorded, under its own settings.
    pub recorded_verdicts: Vec<Verdict>,
    /// The guards that the kernel put up.
    pub recorded_guards: u64,
    /// Those that were made to the kernel's settings while it recorded.
    pub changes: Vec<Change>,
    pub lost: u64,
    /// Whether anything looked for timed accesses when the trace began.
    #[serde(skip)]
    pub has_census: bool,
    #[serde(skip)]
    pub has_trips: bool,
    #[serde(skip)]
    pub overrides: Values,
    #[serde(skip)]
    scorer: Scorer,
}

impl Summary {
    /// It scores by the trace's settings, but for `overrides`, which hold throughout.
    pub fn new(header: &Header, overrides: Values) -> Result<Self, Error> {
        let settings = header.settings.with(overrides.clone())?;
        if settings.window < header.settings.window {
            return Err(Error::ShorterWindow(header.settings.window));
        }
        Ok(Self {
            cpu: header.cpu.clone(),
            settings,
            programs: BTreeMap::new(),
            verdicts: Vec::new(),
            recorded_verdicts: Vec::new(),
            recorded_guards: 0,
            changes: Vec::new(),
            lost: 0,
            has_census: header.source == Source::Kernel && header.settings.rule == Kind::Timers,
            has_trips: header.settings.branch != BranchUse::Off,
            scorer: Scorer::new(settings).pinning(overrides.iter().map(|(name, _)| *name)),
            overrides,
        })
    }

    pub fn take(&mut self, record: Record) -> Result<(), Error> {
        let step = match self.has_census && self.overrides.is_empty() {
            true => self.scorer.take_as_scored(&record),
            false => self.scorer.take(&record),
        };
        if let Some(step) = step {
            let program = self.programs.entry(step.command.into()).or_default();
            program.windows += 1;
            match step.finding.map(|finding| finding.reason) {
                Some(Reason::Direct) => program.direct += 1,
                Some(Reason::Indirect) => program.indirect += 1,
                Some(Reason::Branch) | None => {}
            }
            program.highest_score = program.highest_score.max(step.score);
            program.timed_accesses += step.timed;
            program.branch_trips += step.trips;
            program.guards += u64::from(step.raised_guard);
            program.guarded_windows += u64::from(step.guarded);
            program.verdicts += u32::from(step.verdict.is_some());
            self.verdicts.extend(step.verdict);
        }
        match record {
            Record::Verdict(verdict) => self.recorded_verdicts.push(verdict),
            Record::Guard(guard) => self.recorded_guards += u64::from(guard.up),
            Record::Setting(change) => self.changes.push(change),
            Record::Lost { count } => self.lost = self.lost.saturating_add(count),
            _ => {}
        }
        let kept = [
            (self.programs.len(), "names"),
            (
                self.scorer.population(),
                "threads or processes alive at once",
            ),
            (
                self.verdicts.len().max(self.recorded_verdicts.len()),
                "verdicts",
            ),
            (self.changes.len(), "changes of settings"),
        ];
        let excess = kept.into_iter().find(|&(count, _)| count > MOST_KEPT);
        excess.map_or(Ok(()), |(_, things)| Err(Error::TooMany(things)))
    }
}
