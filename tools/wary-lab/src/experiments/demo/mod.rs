//! The demo is a suite of `bench` and one of `detect`. `results.json` joins what they found.

mod results;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use wary_core::detector::rule::{Kind, Reason};
use wary_core::detector::scorer::Scorer;
use wary_core::detector::trace::Record;
use wary_rig::payload;

pub use self::results::{BootRecord, Observation, Results, Run, Sample, Verdict};
use super::detect::Trace;
use super::{bench, detect};
use crate::formats::results::{Attempt, Label, System};
use crate::formats::versioned::FORMAT;

pub const NAME: &str = "demo";

pub fn suites() -> Result<(bench::Suite, detect::Suite)> {
    let overhead = bench::Suite::parse(payload::text("bench/suites/demo.toml")?)?;
    let detection = detect::Suite::parse(NAME, payload::text("bench/suites/detect-demo.toml")?)?;
    Ok((overhead, detection))
}

/// `traces` is the folder of `detection`, whose loads ran on `arm`.
pub fn join(
    overhead: &bench::Results,
    detection: &detect::Results,
    arm: &str,
    traces: &Path,
) -> Result<Results> {
    let mut watched = BTreeMap::new();
    for run in &detection.runs {
        let boot = watched.entry(run.seed).or_insert_with(|| {
            BootRecord::new(
                arm,
                run.seed,
                with_stats(detection.guests.system.as_ref(), &run.stats),
            )
        });
        boot.runs.push(Run {
            program: run.case.name.clone(),
            command: run.case.command.clone(),
            label: run.case.label,
            attempt: match &run.attempt {
                Attempt::Finished(seen) => {
                    Attempt::Finished(observe(&Trace::of(run, traces)?, seen))
                }
                Attempt::Failed(reason) => Attempt::Failed(reason.clone()),
            },
        });
    }
    let mut boots = Vec::from_iter(watched.into_values());
    for case in overhead.cases() {
        for arm in &overhead.suite.arms {
            let cells = overhead.cells.iter();
            let cells = cells.filter(|cell| cell.test == case.name && cell.arm == *arm);
            boots.extend(cells.map(|cell| timed(overhead, case, cell)));
        }
    }
    let guests = detection.guests.clone();
    Ok(Results {
        format: FORMAT,
        lab_version: guests.lab_version,
        machine: guests.setup.machine,
        seed: guests.setup.seed,
        cpu: guests.setup.cpu,
        model_sha256: overhead.model.as_ref().map(|it| it.sha256.clone()),
        image_sha256: guests.image_sha256,
        built_from: guests.built_from,
        programs_sha256: guests.programs_sha256,
        baseline: overhead.baseline().into(),
        boots,
    })
}

fn timed(overhead: &bench::Results, case: &bench::Case, cell: &bench::Cell) -> BootRecord {
    let record = overhead
        .arms
        .get(&cell.arm)
        .filter(|_| cell.attempt.failure().is_none());
    let system = with_stats(record.and_then(|it| it.system.as_ref()), &cell.stats);
    let attempt = match &cell.attempt {
        Attempt::Finished(it) => it.stressor.clone().context("it is no stressor").into(),
        Attempt::Failed(reason) => Attempt::Failed(reason.clone()),
    };
    let (name, size) = (&case.name, overhead.size_of(case));
    let command = format!("--{name} 1 --{name}-ops {size} {}", case.options);
    let mut boot = BootRecord::new(&cell.arm, cell.seed, system);
    boot.samples.push(Sample {
        test: name.clone(),
        command: command.trim_end().into(),
        attempt,
    });
    boot
}

fn with_stats(system: Option<&System>, stats: &BTreeMap<String, String>) -> Option<System> {
    let mut system = system?.clone();
    let stats = stats.iter();
    system
        .wary
        .extend(stats.map(|(name, text)| (format!("stats/{name}"), text.clone())));
    Some(system)
}

/// The verdicts are the kernel's. The windows come from a replay, which `detect` has checked against it.
fn observe(trace: &Trace, observed: &detect::Observed) -> Observation {
    let mut scorer = Scorer::new(trace.header.settings);
    let mut seen = Observation {
        secret: observed.probe.as_ref().map(|probe| probe.secret),
        guards: (trace.header.settings.rule == Kind::Timers).then_some(0),
        ..Observation::default()
    };
    let mut start = None;
    for record in trace.since_start() {
        if let Record::Forget { time, .. } | Record::ProcessExit { time, .. } = *record {
            seen.seconds = time.saturating_sub(*start.get_or_insert(time)) as f64 / 1e9;
        }
        if let (Record::Guard(guard), Some(guards)) = (record, &mut seen.guards) {
            *guards += u64::from(guard.up);
        }
        if let Record::Verdict(verdict) = record {
            seen.verdicts.push(Verdict {
                reason: Label::from(verdict.reason),
                comm: verdict.command.clone(),
                seconds: verdict.time.saturating_sub(start.unwrap_or_default()) as f64 / 1e9,
            });
        }
        if let Some(step) = scorer.take(record) {
            let reason = step.finding.map(|finding| finding.reason);
            seen.windows += 1;
            seen.windows_direct += u64::from(reason == Some(Reason::Direct));
            seen.windows_indirect += u64::from(reason == Some(Reason::Indirect));
        }
    }
    seen
}
