//! The windows of a command, or of what is running: the monitor's own, or the like of them from perf.

mod attach;
mod counters;
mod follow;
mod huge_pages;
pub mod monitor;
pub mod running;
mod thread;
mod trips;

use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use wary_core::detector::rule::{BASIC_EVENTS, BranchUse, Kind, Settings};
use wary_core::detector::trace::{FORMAT, Header, Record, Source};
use wary_core::kernel::System;
use wary_core::settings::Values;
use wary_pmu::branches::ChainEvents;
use wary_pmu::liveness;

use self::counters::{Counters, NO_COUNTERS, Plan, explained};
use self::monitor::Subject;
use self::running::Running;
use crate::host::machine::Machine;
use crate::host::stop::Stop;

pub type Sink<'a> = &'a mut dyn FnMut(Record) -> Result<()>;

/// Gets a command's windows from the monitor if that has the counters, and else from perf.
pub struct Observer {
    pub header: Header,
    plan: Option<Plan>,
}

impl Observer {
    /// The monitor's windows are as its settings make them. perf's follow `overrides`.
    pub fn open(system: &System, overrides: &Values) -> Result<Self> {
        if system.value("events").is_ok_and(|count| count != "0") {
            let header = monitor::header(system)?;
            return Ok(Self { header, plan: None });
        }
        // Only wary's kernel can see timed accesses, so its default rule would suspect nobody here.
        let settings = Settings {
            rule: Kind::Surplus,
            ..Settings::default()
        };
        let settings = settings.with(overrides.clone())?;
        let machine = Machine::read(system)?;
        let plan = plan(&machine, &settings)?;
        let header = Header {
            format: FORMAT,
            source: Source::Scan,
            cpu: machine.cpu_name(),
            events: plan.codes.len(),
            settings,
        };
        let plan = Some(plan);
        Ok(Self { header, plan })
    }

    pub fn watch(
        &self,
        system: &System,
        command: &mut Command,
        sink: Sink,
    ) -> Result<Option<ExitStatus>> {
        let stop = Stop::on_signals()?;
        match self.plan {
            Some(plan) => follow::record(system, &stop, plan, command, sink),
            None => {
                let subject = Subject::Command(command);
                monitor::record(system, &self.header, &stop, subject, None, sink)
            }
        }
    }

    /// Until they end, the time is up or a signal comes.
    pub fn watch_running(
        &self,
        system: &System,
        running: &Running,
        duration: Option<Duration>,
        sink: Sink,
    ) -> Result<()> {
        let (stop, subject) = (Stop::on_signals()?, Subject::Running(running));
        match self.plan {
            Some(plan) => attach::record(system, &stop, plan, running, duration, sink),
            None => monitor::record(system, &self.header, &stop, subject, duration, sink).map(drop),
        }
    }
}

/// Tries the events on ourselves, so that a refusal comes before the command starts.
fn plan(machine: &Machine, settings: &Settings) -> Result<Plan> {
    ensure!(!machine.is_arm(), "the detector knows no events on arm64");
    ensure!(machine.has_counters, NO_COUNTERS);
    let codes = machine
        .event_codes()
        .context("no events are known for this CPU")?;
    let vendor = machine.field("vendor_id");
    let tried = |codes| {
        let plan = Plan {
            codes,
            clock: liveness::clock(vendor),
            window: settings.window,
            branches: None,
        };
        Counters::open(plan, 0)?.rest().map(|_| plan)
    };
    let with_all = (settings.rule == Kind::Ratios)
        .then(|| tried(codes).ok())
        .flatten();
    let plan = with_all.map_or_else(|| tried(&codes[..BASIC_EVENTS]).map_err(explained), Ok)?;
    // With a dead event, a probe would pass for honest work, or honest work for a probe.
    let liveness = liveness::check(vendor, plan.codes).map_err(explained)?;
    liveness.none_dead()?;
    if settings.branch == BranchUse::Off {
        return Ok(plan);
    }
    let events = ChainEvents::find().context("cannot monitor branches")?;
    let branches = Some(&*Box::leak(Box::new(events)));
    let plan = Plan { branches, ..plan };
    let tried = Counters::open(plan, 0).and_then(|mut counters| counters.rest());
    tried
        .map_err(explained)
        .context("there are too few counters for both branches and cache misses")?;
    Ok(plan)
}
