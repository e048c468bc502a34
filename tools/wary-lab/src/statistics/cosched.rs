//! A co-scheduling campaign's figures.

use statrs::statistics::Statistics;
use wary_cosched::record::{Record, Trial};

use super::estimates::{self, Estimate};
use crate::experiments::cosched::{Case, Policy, Results, Run};

/// One mix under one policy, over its boots.
pub struct Figures {
    pub boots: usize,
    pub seconds: f64,
    pub joules: Option<f64>,
    pub cpu_seconds: f64,
    /// These two are against the plain scheduler.
    pub extra_time: Option<Estimate>,
    pub extra_energy: Option<Estimate>,
    /// The most, over the jobs, of the time until one had ended over its time alone.
    pub worst_slowdown: Option<f64>,
}

pub fn runs<'a>(results: &'a Results, name: &str, wanted: Policy) -> Vec<&'a Run> {
    let boots = results.boots.iter();
    let boots = boots.filter(
        |it| matches!(&it.task, Case::Mix { mix, policy, .. } if mix == name && *policy == wanted),
    );
    boots.filter_map(|it| it.attempt.finished()).collect()
}

impl Figures {
    #[must_use]
    pub fn of(results: &Results, mix: &str, policy: Policy) -> Option<Self> {
        let [ours, plain, serial] =
            [policy, Policy::Plain, Policy::Serial].map(|it| runs(results, mix, it));
        let each = |runs: &[&Run], part: &dyn Fn(&Run) -> Option<f64>| {
            Vec::from_iter(runs.iter().filter_map(|it| part(it)))
        };
        let mean = |runs: &[&Run], part: &dyn Fn(&Run) -> Option<f64>| {
            Some(each(runs, part).mean()).filter(|it| it.is_finite())
        };
        let extra = |part: &dyn Fn(&Run) -> Option<f64>| {
            estimates::overhead(&each(&ours, part), &each(&plain, part))
        };
        let slowdown = |job: usize| {
            let waited = if policy == Policy::Serial { 0 } else { job };
            let ended = mean(&ours, &|run| Some(run.jobs.get(waited..=job)?.iter().sum()))?;
            Some(ended / mean(&serial, &|run| run.jobs.get(job).copied())?)
        };
        Some(Self {
            boots: ours.len(),
            seconds: mean(&ours, &|run| Some(run.seconds))?,
            joules: mean(&ours, &|run| run.joules),
            cpu_seconds: mean(&ours, &|run| Some(run.cpu_seconds))?,
            extra_time: extra(&|run| Some(run.seconds)),
            extra_energy: extra(&|run| run.joules),
            worst_slowdown: (0..ours[0].jobs.len())
                .filter_map(slowdown)
                .reduce(f64::max),
        })
    }
}

/// The geometric mean over the mixes, against the plain scheduler.
#[must_use]
pub fn mean_extra_time(results: &Results, policy: Policy) -> Option<Estimate> {
    let seconds =
        |mix: &str, policy| Vec::from_iter(runs(results, mix, policy).iter().map(|it| it.seconds));
    let mixes = results.suite.mixes.iter();
    let pairs = Vec::from_iter(
        mixes.map(|it| [seconds(&it.name, policy), seconds(&it.name, Policy::Plain)]),
    );
    let pairs = Vec::from_iter(pairs.iter().map(|[ours, plain]| [&ours[..], &plain[..]]));
    estimates::mean_overhead(&pairs, false)
}

/// The first search of a survey's boot.
pub struct Ranking<'a> {
    pub workers: u32,
    pub record: &'a Record,
    pub plain: &'a Trial,
    /// By the thesis's score, with the best first.
    pub partitions: Vec<&'a Trial>,
}

#[must_use]
pub fn rankings(results: &Results) -> Vec<Ranking<'_>> {
    let mut rankings = Vec::from_iter(results.boots.iter().filter_map(|entry| {
        let Case::Survey { workers } = entry.task else {
            return None;
        };
        let record = entry.attempt.finished()?.record.as_ref()?;
        let (plain, others) = record.searches.first()?.trials.split_first()?;
        let mut partitions = Vec::from_iter(others);
        partitions.sort_by(|a, b| b.thesis.total_cmp(&a.thesis));
        Some(Ranking {
            workers,
            record,
            plain,
            partitions,
        })
    }));
    rankings.sort_by_key(|it| it.workers);
    rankings
}
