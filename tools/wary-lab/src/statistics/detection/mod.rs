//! What each rule made of a campaign's runs.

mod judged;

use anyhow::{Context, Result};
use statrs::statistics::{Data, Median};
use wary_core::detector::rule::{Kind, L1_MISS, L2_MISS, LLC_MISS, TLB_WALK, Window};

pub use self::judged::{Judged, Moment};
use super::{Answer, Confusion};
use crate::experiments::detect::{Group, Results, Run, Trace};
use crate::formats::results::Label;

pub const MATRIX_GAMMAS: [u32; 5] = [1, 5, 10, 20, 100];
pub const GAMMAS: [u32; 9] = [1, 2, 5, 10, 20, 50, 100, 200, 500];

/// A rule and its gamma. The other settings are those of the recording.
pub type Setting = (Kind, u32);

pub struct Study {
    pub results: Results,
    /// The kernel's. Any other is replayed.
    pub recorded: Setting,
    /// The runs that finished.
    pub runs: Vec<Judged>,
}

/// Those that a trace can be replayed under. Only `timers` records the timed accesses.
fn rules(recorded: Kind) -> &'static [Kind] {
    match recorded {
        Kind::Timers => &[Kind::Timers, Kind::Surplus, Kind::Ratios],
        Kind::Surplus | Kind::Ratios => &[Kind::Surplus, Kind::Ratios],
    }
}

impl Study {
    pub fn of(results: Results, trace_of: impl Fn(&Run) -> Result<Trace>) -> Result<Self> {
        let mut recorded = None;
        let mut runs = Vec::new();
        for run in results
            .runs
            .iter()
            .filter(|run| run.attempt.finished().is_some())
        {
            let trace = trace_of(run)?;
            recorded = Some((trace.header.settings.rule, trace.header.settings.gamma));
            runs.push(Judged::of(run.clone(), &trace));
        }
        let failure = results.runs.iter().find_map(|run| run.attempt.failure());
        let recorded =
            recorded.with_context(|| format!("no run has finished. {}", failure.unwrap_or("")))?;
        Ok(Self {
            results,
            recorded,
            runs,
        })
    }

    pub fn rules(&self) -> impl Iterator<Item = Kind> {
        rules(self.recorded.0).iter().copied()
    }

    pub fn has_guards(&self) -> bool {
        self.recorded.0 == Kind::Timers
    }

    /// Each rule, at the gamma of the recording.
    pub fn rivals(&self) -> impl Iterator<Item = Setting> {
        self.rules().map(|rule| (rule, self.recorded.1))
    }

    pub fn among<'a>(&'a self, groups: &'a [Group]) -> impl Iterator<Item = &'a Judged> {
        self.runs
            .iter()
            .filter(|it| groups.contains(&it.run.case.group))
    }

    /// How many were suspected, and of how many.
    pub fn suspected(&self, groups: &[Group], setting: Setting) -> (usize, usize) {
        let suspected = self.among(groups).filter_map(|it| it.outcome(setting));
        (suspected.count(), self.among(groups).count())
    }

    /// The benign runs that were suspected, and the seconds of user time until that or their end.
    pub fn false_verdicts(&self, setting: Setting) -> Option<(usize, f64)> {
        let at_risk = |it: &Judged| {
            let until_verdict = it.outcome(setting).map(|(_, moment)| moment.windows);
            it.seconds(until_verdict.unwrap_or(it.length()))
        };
        let seconds: f64 = (self.among(&[Group::Benign]).map(at_risk)).sum::<Option<_>>()?;
        (seconds > 0.0).then(|| (self.suspected(&[Group::Benign], setting).0, seconds))
    }

    /// Of the runs that make no attempt to evade the rule.
    pub fn confusion(&self, setting: Setting) -> Confusion {
        let answer = |it: &Judged| Answer {
            judged: (it.outcome(setting)).map_or(Label::Benign, |(reason, _)| reason),
            guarded: (setting.0 == Kind::Timers).then_some(it.guard.is_some()),
        };
        let runs = self.among(&[Group::Benign, Group::Plain, Group::Hidden]);
        runs.map(|it| (it.run.case.label, Some(answer(it))))
            .collect()
    }

    /// The windows until `event`, in order. A run without it takes for ever.
    pub fn delays(&self, group: Group, event: impl Fn(&Judged) -> Option<Moment>) -> Vec<f64> {
        let delay = |it| event(it).map_or(f64::INFINITY, |it| it.windows);
        let groups = [group];
        let mut delays = Vec::from_iter(self.among(&groups).map(delay));
        delays.sort_by(f64::total_cmp);
        delays
    }
}

/// The percentage of these runs' user time in which the kernel had their mitigations on.
pub fn share_mitigated<'a>(runs: impl IntoIterator<Item = &'a Judged>) -> f64 {
    let (mitigated, all) = (runs.into_iter()).fold((0.0, 0.0), |(mitigated, all), it| {
        let time = |windows| it.seconds(windows).unwrap_or(windows);
        (mitigated + time(it.mitigated), all + time(it.length()))
    });
    100.0 * mitigated / f64::max(all, f64::MIN_POSITIVE)
}

/// L2 misses, LLC misses and TLB walks, each over L1 misses.
pub fn ratios(window: &Window) -> [f64; 3] {
    let misses = window.events[L1_MISS].max(1) as f64;
    [L2_MISS, LLC_MISS, TLB_WALK].map(|event| window.events[event] as f64 / misses)
}

pub fn median(values: Vec<f64>) -> Option<f64> {
    (!values.is_empty()).then(|| Data::new(values).median())
}
