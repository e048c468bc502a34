//! `wary pmu`

use std::io::Write;

use anyhow::Result;
use serde::Serialize;
use wary_core::kernel::System;
use wary_core::text::printable;
use wary_pmu::amu::{Amu, State};
use wary_pmu::counters::{OWNER, Owner, Pmu};
use wary_pmu::cpu_events;
use wary_pmu::events::Event;

use crate::host::machine::Machine;
use crate::output;

const SETTINGS: &str = "/sys/module/wary_pmu/parameters";

/// Say what this CPU can count, and who has its counters
///
/// It lists the architectural events and the Emon profile sources. `wary record -e`
/// takes the names of both. It works on any kernel, but only a wary kernel says who
/// has the counters. On Arm it lists the activity monitors.
#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Listed {
    name: String,
    /// Emon's number for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<u8>,
    select: String,
    cpuid_bit: Option<u8>,
    available: bool,
}

/// The settings of /dev/cpu/N/pmu.
#[derive(Serialize)]
struct Access {
    modes: String,
    group: Option<u32>,
    energy: bool,
}

#[derive(Serialize)]
struct ActivityMonitors {
    cpus: String,
    events: Vec<Activity>,
}

#[derive(Serialize)]
struct Activity {
    name: String,
    state: State,
}

#[derive(Serialize)]
struct Report {
    cpu: String,
    pmu: Option<Pmu>,
    /// Why there is none.
    reason: Option<&'static str>,
    owner: Option<Owner>,
    monitor: Option<String>,
    access: Option<Access>,
    architectural_events: Vec<Listed>,
    emon_sources: Vec<Listed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    amu: Option<ActivityMonitors>,
}

fn likely_reason(machine: &Machine) -> &'static str {
    if machine.is_arm() {
        "the CPU has no activity monitors, a hypervisor hides them, or the kernel lacks \
         CONFIG_ARM_AMU_PMU"
    } else if machine.field("vendor_id") != cpu_events::INTEL && machine.has_counters {
        "CPUID leaf 0xA is Intel's. perf has counters for this CPU, so use `wary record --pmi perf`"
    } else if machine.has_flag("hypervisor") {
        "this is a virtual machine, and its hypervisor passes no counters through (for QEMU \
         with KVM, use -cpu host)"
    } else if machine.field("vendor_id") == cpu_events::INTEL {
        "the CPU is older than architectural monitoring, or the firmware limits CPUID"
    } else {
        "CPUID leaf 0xA is Intel's, and the kernel has no driver for this CPU's counters"
    }
}

impl Access {
    fn read(system: &System) -> Option<Self> {
        let setting = |name: &str| system.read(format!("{SETTINGS}/{name}")).ok();
        Some(Self {
            modes: setting("access")?,
            group: setting("group")?.parse().ok(),
            energy: setting("energy")? == "Y",
        })
    }

    fn describe(&self) -> String {
        let who = (self.group).map_or("root alone".into(), |gid| format!("group {gid}"));
        let energy = if self.energy { "with" } else { "without" };
        match self.modes.as_str() {
            "off" => "off".into(),
            "user" => format!("{who} may count user mode, {energy} energy"),
            _ => format!("{who} may count user mode and the kernel, {energy} energy"),
        }
    }
}

impl ActivityMonitors {
    fn of(amu: &Amu) -> Result<Self> {
        let activity = |(name, _): &(String, _)| {
            Ok(Activity {
                name: name.clone(),
                state: amu.state(name)?,
            })
        };
        Ok(Self {
            cpus: amu.cpus.clone(),
            events: amu.events.iter().map(activity).collect::<Result<_>>()?,
        })
    }

    fn list(&self, out: &mut impl Write) -> Result<()> {
        let row = |it: &Activity| {
            let state = match it.state {
                State::Usable => "yes",
                State::Unsupported => "no: the firmware has left it off, or an erratum spoils it",
                State::Forbidden => "only CAP_PERFMON can tell",
            };
            [format!("amu/{}/", it.name), state.into()]
        };
        writeln!(out)?;
        let heads = ["PERF EVENT", "AVAILABLE"].map(String::from);
        output::table(out, [heads].into_iter().chain(self.events.iter().map(row)))
    }
}

impl Report {
    fn make(system: &System, pmu: Option<Pmu>) -> Result<Self> {
        let machine = Machine::read(system)?;
        let list = |source: Option<u8>, event: Event| Listed {
            name: event.name().into(),
            source,
            select: format!("0x{:08X}", event.select()),
            cpuid_bit: event.cpuid_bit(),
            available: pmu.is_some_and(|pmu| pmu.has(&event)),
        };
        let amu = Amu::find().as_ref().map(ActivityMonitors::of).transpose()?;
        let is_x86 = |_: &Listed| !machine.is_arm();
        Ok(Self {
            cpu: machine.cpu_name(),
            pmu,
            reason: (pmu.is_none() && amu.is_none()).then(|| likely_reason(&machine)),
            owner: system.read(OWNER).ok().as_deref().and_then(Owner::parse),
            monitor: system.value("monitor").ok(),
            access: Access::read(system),
            architectural_events: Vec::from_iter(
                Event::all_architectural()
                    .map(|it| list(None, it))
                    .filter(is_x86),
            ),
            emon_sources: Vec::from_iter(
                Event::emon_sources()
                    .map(|(n, it)| list(Some(n), it))
                    .filter(is_x86),
            ),
            amu,
        })
    }

    fn holder(&self) -> String {
        match (self.owner, self.monitor.as_deref()) {
            (Some(Owner::Perf), Some("perf")) => "perf, which wary's monitor shares".into(),
            (Some(owner), _) => owner.to_string(),
            (None, _) => "unknown: only a wary kernel says".into(),
        }
    }

    fn print(&self, out: &mut impl Write) -> Result<()> {
        let mut rows = vec![("CPU", printable(&self.cpu))];
        if let Some(pmu) = self.pmu {
            let counters = |count: u8, bits: u8| format!("{count} counters of {bits} bits");
            rows.extend([
                ("PMU", format!("architectural, version {}", pmu.version)),
                ("General", counters(pmu.general_counters, pmu.general_bits)),
                ("Fixed", counters(pmu.fixed_counters, pmu.fixed_bits)),
                ("Held by", self.holder()),
            ]);
            rows.extend(self.access.iter().map(|it| ("Access", it.describe())));
        }
        if let Some(ActivityMonitors { cpus, .. }) = &self.amu {
            let cpus = if cpus.is_empty() { "none" } else { cpus };
            rows.extend([
                ("PMU", "activity monitors".into()),
                ("On CPUs", printable(cpus)),
            ]);
        }
        rows.extend(
            self.reason
                .map(|why| ("PMU", format!("none. Most likely {why}."))),
        );
        let rows = Vec::from_iter(rows.into_iter().map(|(name, text)| [name.into(), text]));
        output::table(out, rows)?;
        self.amu.iter().try_for_each(|amu| amu.list(out))?;
        list(out, "ARCHITECTURAL EVENT", &self.architectural_events)?;
        list(out, "EMON PROFILE SOURCE", &self.emon_sources)
    }
}

fn list(out: &mut impl Write, title: &str, events: &[Listed]) -> Result<()> {
    if events.is_empty() {
        return Ok(());
    }
    let number = events.iter().any(|event| event.source.is_some());
    let heads = [
        title,
        "SELECT",
        "EBX BIT",
        "AVAILABLE",
        if number { "NUMBER" } else { "" },
    ];
    let mut rows = vec![heads.map(String::from)];
    rows.extend(events.iter().map(|event| {
        [
            event.name.clone(),
            event.select.clone(),
            event.cpuid_bit.map_or("-".into(), |bit| bit.to_string()),
            if event.available { "yes" } else { "no" }.into(),
            event
                .source
                .map_or(String::new(), |it| format!("0x{it:02X}")),
        ]
    }));
    writeln!(out)?;
    output::table(out, rows)
}

pub fn run(system: &System, args: &Args, out: &mut impl Write) -> Result<()> {
    let report = Report::make(system, Pmu::of_this_cpu())?;
    match args.json {
        true => output::json(out, &report),
        false => report.print(out),
    }
}
