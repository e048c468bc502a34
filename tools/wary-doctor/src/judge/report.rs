//! The judgement of one machine. Its fields are the keys of `wary doctor --json`.

use std::collections::BTreeMap;

use serde::Serialize;
use wary_core::detector::rule::BASIC_EVENTS;
use wary_core::kernel::Support;
use wary_pmu::liveness;

use super::mitigations::{Mitigation, Selection, paid};
use super::notes;
use crate::arm_cores::Core;
use crate::cost::{Forecast, Measured, MonitorCost, Prices, Work};
use crate::cpus::Cpu;
use crate::machine::{Linux, Machine};
use crate::{Error, Result};

/// In percent.
const LEAST_GAIN: f64 = 1.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    WorthTrying,
    /// There is cost to shed, but no monitor, or one that costs this work more.
    StrictOnly,
    NotWorthIt,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    On,
    /// A wary kernel would run it, and this kernel does not.
    Off,
    NotNeeded,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Sheddable {
    /// Its word in /sys/kernel/wary/skipped.
    pub name: Mitigation,
    pub description: &'static str,
    pub state: State,
    /// Whether trusted processes skip it, or would on a wary kernel with default mitigations.
    pub skipped: bool,
    /// Whether a wary kernel runs it for the others, and it can go by level.
    #[serde(skip)]
    pub runs: bool,
    /// Whether a wary kernel runs it, and it cannot.
    #[serde(skip)]
    pub is_global: bool,
}

/// A mitigation that trusted processes would still pay for.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Kept {
    pub name: Mitigation,
    pub description: &'static str,
}

/// What came of making the monitor's events happen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case", tag = "state", content = "reason")]
pub enum Events {
    Counting,
    Dead(String),
    Untried(String),
}

impl Events {
    /// Only for the machine that the caller runs on.
    pub fn try_here(machine: &Machine) -> Result<Option<Self>> {
        let Some(codes) = machine.event_codes().filter(|_| machine.has_counters) else {
            return Ok(None);
        };
        // The kernel made the same check, and the monitor leaves no counters for ours.
        if (machine.wary.as_ref()).is_some_and(|wary| wary.monitor_state == "running") {
            return Ok(Some(Self::Counting));
        }
        // The default rule needs no more.
        let codes = &codes[..BASIC_EVENTS];
        let tried = liveness::check(machine.field("vendor_id"), codes).map_err(Error::Events)?;
        Ok(Some(match (tried.none_dead(), tried.untried()) {
            (Err(dead), _) => Self::Dead(dead.to_string()),
            (_, Some((_, liveness::Outcome::Unopened(errno)))) => {
                Self::Untried(format!("perf refused them: {}", errno.desc()))
            }
            (_, Some((event, _))) => Self::Untried(format!("no counter was free for {event}")),
            (_, None) => Self::Counting,
        }))
    }
}

#[derive(Serialize)]
pub struct Report {
    pub cpu: String,
    /// Its row in the table.
    pub generation: Option<&'static str>,
    #[serde(skip)]
    pub is_arm: bool,
    pub virtual_machine: bool,
    /// The version of Linux that the answer is for.
    pub linux: Linux,
    pub wary: Support,
    pub mode: Option<String>,
    pub monitor_state: Option<String>,
    pub counters: bool,
    pub activity_monitors: bool,
    pub monitor_knows_cpu: bool,
    pub events: Option<Events>,
    pub smt: bool,
    pub mitigations: [Sheddable; Mitigation::SHEDDABLE.len()],
    pub stays: Vec<Kept>,
    /// What strict mode runs for everyone, because it fears SMT siblings or a weak barrier here.
    pub strict_keeps: Vec<Mitigation>,
    pub vulnerabilities: BTreeMap<String, String>,
    /// None if there is nothing to shed, or no monitor.
    pub monitor_cost: Option<MonitorCost>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measured: Option<Measured>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work: Option<Work>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forecast: Option<Forecast>,
    pub verdict: Verdict,
    pub reason: &'static str,
    pub notes: Vec<String>,
}

/// What can be learnt only by running on the machine.
#[derive(Default)]
pub struct Trials {
    pub support: Option<Support>,
    pub events: Option<Events>,
    pub measured: Option<Measured>,
    pub work: Option<Work>,
}

impl Report {
    pub fn of(machine: &Machine, trials: Trials) -> Self {
        let mut selection = Selection::of(machine);
        if !is_supported(machine) {
            selection.runs.clear();
            selection.global.clear();
        }
        let mitigations = Mitigation::SHEDDABLE.map(|it| sheddable(machine, &selection, it));
        let stays = selection.runs.iter().filter(|&it| match it {
            Mitigation::Thunks => false,
            _ if Mitigation::THUNKS.contains(it) => selection.global.contains(&Mitigation::Thunks),
            _ => selection.global.contains(it),
        });
        let stays = stays.map(|&name| Kept {
            name,
            description: name.description(),
        });
        let wary = machine.wary.as_ref();
        let from_files = wary.map_or(Support::Stock, |_| Support::On);
        let mut report = Self {
            cpu: machine.cpu_name(),
            generation: (Cpu::of(machine).map(|cpu| cpu.name))
                .or(Core::of(machine).map(|it| it.name)),
            is_arm: machine.is_arm(),
            virtual_machine: machine.is_virtual(),
            linux: machine.linux,
            wary: trials.support.unwrap_or(from_files),
            mode: wary.map(|it| it.mode.clone()),
            monitor_state: (wary.map(|it| it.monitor_state.clone())).filter(|it| !it.is_empty()),
            counters: machine.has_counters,
            activity_monitors: machine.has_activity_monitors,
            monitor_knows_cpu: machine.monitor_knows_cpu(),
            events: trials.events,
            smt: machine.smt,
            strict_keeps: strict_keeps(machine, &selection, &mitigations),
            mitigations,
            stays: stays.collect(),
            vulnerabilities: machine.vulnerabilities.clone(),
            monitor_cost: None,
            measured: trials.measured,
            work: trials.work,
            forecast: None,
            verdict: Verdict::Unknown,
            reason: "",
            notes: Vec::new(),
        };
        if refusal(machine).is_none() {
            report.weigh(machine, &selection);
        }
        (report.verdict, report.reason) = report.judge(machine);
        report.notes = notes::on(&report, machine, &selection);
        report
    }

    /// Those that a wary kernel would run here, and that wary can skip.
    pub fn to_shed(&self) -> impl Iterator<Item = &Sheddable> + Clone {
        self.mitigations.iter().filter(|it| it.runs)
    }

    fn weigh(&mut self, machine: &Machine, selection: &Selection) {
        let measured = self.measured.as_ref();
        let prices = Prices::new(machine, &self.mitigations, &selection.runs, measured);
        let can_watch = self.why_unwatched().is_none();
        let shed = Vec::from_iter(self.to_shed().map(|it| it.name));
        if can_watch && !shed.is_empty() {
            self.monitor_cost = Some(MonitorCost::of(&prices, &shed));
        }
        if let Some((work, measured)) = self.work.as_ref().zip(self.measured.as_ref()) {
            self.forecast = Forecast::of(self, &prices, measured, work, can_watch);
        }
    }

    fn why_unwatched(&self) -> Option<&'static str> {
        match self.monitor_state.as_deref() {
            _ if self.is_arm => Some("arm64 has no detect mode."),
            Some("running") => None,
            Some(state) if state.starts_with("blind") => Some("The monitor is blind."),
            _ if !self.counters => Some("There are no counters to watch trusted processes with."),
            _ if !self.monitor_knows_cpu => Some("The monitor knows no events for this CPU."),
            _ if matches!(self.events, Some(Events::Dead(_))) => {
                Some("Not all of the monitor's events count here, so it would be blind.")
            }
            _ => None,
        }
    }

    fn judge(&self, machine: &Machine) -> (Verdict, &'static str) {
        if let Some(refusal) = refusal(machine) {
            return (Verdict::NotWorthIt, refusal);
        }
        if machine.vulnerabilities.is_empty() && !(machine.has_sys && self.generation.is_some()) {
            let reason = "/sys does not list this CPU's vulnerabilities.";
            return (Verdict::Unknown, reason);
        }
        let is_in_doubt = self.is_arm && self.generation.is_none() && machine.wary.is_none();
        if is_in_doubt && machine.says("spectre_v2") != "Not affected" {
            let reason =
                "This core may run a sequence against Spectre-BHB, or clear its history by itself.";
            return (Verdict::Unknown, reason);
        }
        if self.to_shed().next().is_none() {
            let reason = "This CPU pays for nothing that wary can skip.";
            return (Verdict::NotWorthIt, reason);
        }
        if self.forecast.is_some_and(|it| it.at_most() < LEAST_GAIN) {
            return (Verdict::NotWorthIt, "This work would gain less than 1%.");
        }
        let detect = self.forecast.and_then(|it| it.detect);
        let can_lose = self.monitor_cost.is_some_and(MonitorCost::can_outweigh);
        match (self.why_unwatched(), detect) {
            (Some(reason), _) => (Verdict::StrictOnly, reason),
            (_, Some(gain)) if gain.high < 0.0 => (
                Verdict::StrictOnly,
                "The monitor would cost this work more than it sheds.",
            ),
            (_, gain) if gain.map_or(can_lose, |it| it.low < 0.0) => (
                Verdict::WorthTrying,
                "Trusted processes can shed cost here, but watching them may cost more.",
            ),
            _ => (
                Verdict::WorthTrying,
                "Trusted processes can shed cost here, and can be watched.",
            ),
        }
    }
}

fn sheddable(machine: &Machine, selection: &Selection, name: Mitigation) -> Sheddable {
    let is_global = selection.global.contains(&name);
    let mut paid = paid(machine, name);
    let mut runs = selection.runs.contains(&name) && !is_global;
    let mut skipped = runs && refusal(machine).is_none();
    // A wary kernel's own word beats any forecast.
    if let Some(wary) = machine.wary.as_ref().filter(|it| !it.skipped.is_empty()) {
        skipped = wary.skipped.split(' ').any(|word| word == name.name());
        // On Arm it is also the only word on whether there is a sequence at all.
        if machine.is_arm() && name == Mitigation::Bhb {
            (paid, runs) = (false, false);
        }
        paid |= skipped;
        runs |= skipped || (paid && !is_global);
    }
    Sheddable {
        name,
        description: name.description(),
        state: match (paid, runs || is_global) {
            (true, _) => State::On,
            (false, true) => State::Off,
            (false, false) => State::NotNeeded,
        },
        skipped,
        runs,
        is_global,
    }
}

/// A hypervisor may hide siblings, or move a virtual CPU from core to core.
pub(super) fn may_hide_siblings(machine: &Machine) -> bool {
    match &machine.wary {
        Some(wary) => wary.smt == "unknown",
        None => machine.is_virtual() && !machine.switched_on("wary.trust_topology"),
    }
}

pub(super) fn exposes_siblings(machine: &Machine) -> bool {
    let says = (machine.wary.as_ref()).is_some_and(|wary| wary.smt == "core-scheduling");
    machine.smt && !says && !machine.switched_on("wary.core_sched")
}

/// As wary_trusts_branches() and find_obstacle() in arch/x86/kernel/wary.
fn strict_keeps(machine: &Machine, selection: &Selection, all: &[Sheddable]) -> Vec<Mitigation> {
    let run = Vec::from_iter(all.iter().filter(|it| it.runs).map(|it| it.name));
    let fears_siblings = may_hide_siblings(machine) || exposes_siblings(machine);
    let fears_barrier = selection.barrier_flaw.is_some();
    let keeps_all = run.iter().any(|it| it.guards_entry());
    let is_kept =
        |it: &Mitigation| *it == Mitigation::Thunks || (keeps_all && it.is_about_predictors());
    Vec::from_iter(
        run.into_iter()
            .filter(|it| (fears_siblings || fears_barrier) && is_kept(it)),
    )
}

pub(super) fn is_supported(machine: &Machine) -> bool {
    machine.has_flag("lm") || machine.is_arm()
}

/// As arch_wary_init(). Linux 6.12 leaves FRED off unless it is asked for.
fn refusal(machine: &Machine) -> Option<&'static str> {
    let needs_pti = || Selection::of(machine).runs.contains(&Mitigation::Pti);
    if !is_supported(machine) {
        Some("wary is for x86-64 and arm64 alone.")
    } else if machine.is_arm() {
        None
    } else if machine.has_flag("fred") && machine.option("fred") == Some("on") {
        Some("wary does not start with fred=on.")
    } else if machine.xen_pv {
        Some("wary does not start in a Xen PV guest.")
    } else if !machine.has_flag("smep") && needs_pti() {
        Some("wary does not start on a CPU that needs PTI and lacks SMEP.")
    } else {
        None
    }
}
