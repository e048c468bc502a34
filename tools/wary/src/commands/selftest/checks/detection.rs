//! With the machine's own settings, the detector catches probes and spares honest loads.

use anyhow::Result;
use clap::ValueEnum;
use serde_json::json;
use wary_core::detector::rule::{Kind, Settings};
use wary_core::kernel::cgroup::Cgroup;
use wary_core::kernel::tracefs::windows;
use wary_core::level::Level;

use crate::commands::selftest::report::Finding;
use crate::commands::selftest::subject::{Order, Subject, Worked};
use crate::commands::selftest::trial::Trial;
use crate::loads::Load;

/// In cycles: enough, by default, for windows that weigh only one to reach a verdict.
const SHORTEST_RUN: u64 = 1 << 27;
/// About four seconds, so that six loads fit in the minute.
const LONGEST_RUN: u64 = 1 << 33;

type Runs = Vec<(&'static str, Worked)>;

pub fn catches_probes(trial: &Trial) -> Result<Finding> {
    if let Some(reason) = obstacle(trial)? {
        return Ok(Finding::skip(reason));
    }
    let soonest = soonest_verdict(&settings(trial)?);
    if soonest > LONGEST_RUN {
        return Ok(Finding::fail(format!(
            "with these settings no probe is caught in under {} million cycles",
            millions(soonest)
        )));
    }
    // A probe that is caught stops early, so a long limit costs only a machine that fails.
    let cycles = (4 * soonest.max(SHORTEST_RUN)).min(LONGEST_RUN);
    let runs = run(trial, cycles, |load| load.imitates().is_some())?;
    let is_caught = |it: &Worked| matches!(&*it.reason, "direct" | "indirect") && it.rose;
    let missed = runs.iter().filter(|(_, it)| !is_caught(it));
    let slowest = runs.iter().map(|(_, it)| it.cycles).max().unwrap_or(0);
    let held = format!(
        "{} probes are caught, each within {} million cycles",
        runs.len(),
        millions(slowest)
    );
    Ok(finding(&runs, missed, held))
}

pub fn spares_honest_loads(trial: &Trial) -> Result<Finding> {
    if let Some(reason) = obstacle(trial)? {
        return Ok(Finding::skip(reason));
    }
    let soonest = soonest_verdict(&settings(trial)?);
    if soonest > LONGEST_RUN {
        return Ok(Finding::skip(
            "with these settings no verdict comes in the time that a load has",
        ));
    }
    let cycles = (2 * soonest).clamp(SHORTEST_RUN, LONGEST_RUN);
    let runs = run(trial, cycles, |load| load.imitates().is_none())?;
    let raised = runs.iter().filter(|(_, it)| it.rose);
    let held = format!(
        "{} loads keep their level, for {} million cycles each",
        runs.len(),
        millions(cycles)
    );
    Ok(finding(&runs, raised, held))
}

fn obstacle(trial: &Trial) -> Result<Option<&'static str>> {
    Ok(if trial.system.value("monitor_state")? != "running" {
        Some("it needs a monitor that watches every CPU")
    } else if trial.system.value("enforce").is_ok_and(|text| text == "0") {
        Some("verdicts are not enforced")
    } else if Cgroup::own(trial.system).is_some_and(|own| own.is_exempt()) {
        Some("the caller's cgroup is exempt from verdicts")
    } else if trial.own_level == Level::Suspected && !trial.is_root {
        Some("the caller is a suspect already, and so is all that it starts")
    } else {
        None
    })
}

fn settings(trial: &Trial) -> Result<Settings> {
    Ok(windows::header(trial.system, "")?.settings)
}

/// The cycles to a verdict if every window weighs all that it can, and the first has grown long.
fn soonest_verdict(settings: &Settings) -> u64 {
    let weight = match settings.rule {
        Kind::Surplus | Kind::Timers => settings.max_weight,
        Kind::Ratios => 1,
    };
    let gain = u64::from(settings.alpha) * u64::from(weight);
    let windows = u64::from(settings.gamma).div_ceil(gain.max(1));
    windows * u64::from(settings.window) + u64::from(settings.window_max)
}

fn run(trial: &Trial, cycles: u64, is_wanted: fn(&Load) -> bool) -> Result<Runs> {
    let usual = match trial.is_strict() {
        true => Level::Isolated,
        false => Level::Trusted,
    };
    let work = |load: Load| {
        let worked = Subject::start(trial, usual)?.ask(Order::Work { load, cycles })?;
        Ok((load.into(), worked))
    };
    let loads = Load::value_variants().iter().copied();
    loads.filter(is_wanted).map(work).collect()
}

fn finding<'a>(
    runs: &Runs,
    wrong: impl Iterator<Item = &'a (&'static str, Worked)>,
    held: String,
) -> Finding {
    let fault = |(name, worked): &(&str, Worked)| {
        let (Worked { level, reason, .. }, time) = (worked, millions(worked.cycles));
        format!("`{name}` is {level} ({reason}) after {time} million cycles")
    };
    let finding = Finding::unless(&Vec::from_iter(wrong.map(fault)), held);
    (runs.iter()).fold(finding, |all, (name, worked)| all.with(name, json!(worked)))
}

fn millions(cycles: u64) -> u64 {
    cycles.div_ceil(1_000_000)
}
