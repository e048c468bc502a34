//! What a kernel says of its machine, running or copied. All of it is there on a stock kernel,
//! apart from [`Wary`].

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use strum::Display;
use wary_core::kernel::System;
use wary_core::text::printable;
use wary_pmu::cpu_events::{self, Codes};

use crate::Result;
use crate::arm_cores::Core;
use crate::cpuid::Cpuid;
use crate::files::{Files, MOST_BYTES};

const CPUINFO: &str = "proc/cpuinfo";
const CPUS: &str = "sys/devices/system/cpu";
const VULNERABILITIES: &str = "sys/devices/system/cpu/vulnerabilities";
/// How a wary kernel leads into the stock text.
const FOR_ALL_OTHERS: &str = "(wary); all others: ";
/// Every vulnerability's file starts with one of these.
const OPENINGS: [&str; 6] = [
    "Not affected",
    "Mitigation",
    "Vulnerable",
    "Unknown",
    "KVM",
    "Processor vulnerable",
];

/// A version of Linux that there is a series for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display)]
pub enum Linux {
    #[serde(rename = "6.12")]
    #[strum(to_string = "6.12")]
    V6_12,
    #[serde(rename = "7.3")]
    #[strum(to_string = "7.3")]
    V7_3,
}

impl Linux {
    /// The default, unless that would be a step back from a kernel as new as the port.
    fn for_release(release: &str) -> Self {
        match release.parse::<procfs::KernelVersion>() {
            Ok(it) if (it.major, it.minor) >= (7, 3) => Self::V7_3,
            _ => Self::V6_12,
        }
    }
}

pub struct Machine {
    /// The wary kernel that it is judged for.
    pub linux: Linux,
    /// Of the first CPU in /proc/cpuinfo.
    fields: BTreeMap<String, String>,
    command_line: String,
    /// Each file's text.
    pub vulnerabilities: BTreeMap<String, String>,
    /// A container may have no /sys, and then nothing is known of the counters or the kernel.
    pub has_sys: bool,
    pub has_counters: bool,
    /// Only a wary kernel shows Arm's.
    pub has_activity_monitors: bool,
    pub smt: bool,
    pub xen_pv: bool,
    /// The kernel's part of all busy time since boot.
    pub kernel_percent: Option<u64>,
    pub wary: Option<Wary>,
    /// Only a caller that runs on this machine can fill it in.
    pub cpuid: Option<Cpuid>,
}

/// The files of /sys/kernel/wary. One that is missing is empty.
pub struct Wary {
    pub mode: String,
    pub skipped: String,
    pub monitor_state: String,
    pub smt: String,
    pub quarantine_shares_llc: bool,
}

impl Machine {
    pub fn read(system: &System) -> Result<Self> {
        Self::from_files(&Files::at(&system.path("/"), false)?)
    }

    /// Reads nothing outside `folder`, which holds another machine's `proc` and `sys`.
    pub fn copied(folder: &Path) -> Result<Self> {
        let files = Files::at(folder, true)?;
        let machine = Self::from_files(&files)?;
        machine.check_cpuinfo(&files)?;
        for (name, text) in &machine.vulnerabilities {
            let fault = match text.as_str() {
                "" => "is empty: copy it with cp, as root",
                _ if OPENINGS.iter().any(|it| text.starts_with(it)) => continue,
                _ => "does not start as a kernel's report does",
            };
            return Err(files.garbled(&format!("{VULNERABILITIES}/{}", printable(name)), fault));
        }
        Ok(machine)
    }

    fn from_files(files: &Files) -> Result<Self> {
        let fields = first_processor(files)?;
        let text = |name: &str| files.text(name).map(Option::unwrap_or_default);
        let mut vulnerabilities = BTreeMap::new();
        for name in files.names(VULNERABILITIES)?.unwrap_or_default() {
            let text = files.text(&format!("{VULNERABILITIES}/{name}"))?;
            vulnerabilities.extend(text.map(|text| (name, text)));
        }
        // These are links, which a copy may leave dangling.
        let pmus = files.names("sys/bus/event_source/devices")?;
        let says_xen = |text: &String| text.contains("XEN PV");
        Ok(Self {
            linux: Linux::for_release(&text("proc/sys/kernel/osrelease")?),
            fields,
            command_line: text("proc/cmdline")?,
            has_sys: files.has_folder(CPUS)?,
            has_counters: (pmus.iter().flatten()).any(|it| it == "cpu" || it == "cpu_core"),
            has_activity_monitors: pmus.iter().flatten().any(|it| it == "amu"),
            smt: text(&format!("{CPUS}/smt/active"))? == "1",
            xen_pv: text("sys/hypervisor/guest_type")? == "PV"
                || vulnerabilities.values().any(says_xen),
            vulnerabilities,
            kernel_percent: kernel_percent(&text("proc/stat")?),
            wary: Wary::read(files)?,
            cpuid: None,
        })
    }

    fn check_cpuinfo(&self, files: &Files) -> Result<()> {
        let has = |name: &str| !self.field(name).is_empty();
        // Arm's, RISC-V's, POWER's and IBM Z's.
        let is_foreign = ["CPU implementer", "isa", "cpu", "# processors"].map(has);
        if is_foreign.contains(&true) {
            return Ok(());
        }
        let needed = ["vendor_id", "cpu family", "model", "flags"];
        if let Some(name) = needed.into_iter().find(|name| !has(name)) {
            return Err(files.garbled(CPUINFO, format!("has no `{name}` for its first processor")));
        }
        for name in ["cpu family", "model"] {
            if self.number(name).is_none() {
                return Err(files.garbled(CPUINFO, format!("has a `{name}` that is no number")));
            }
        }
        Ok(())
    }

    /// Of the first CPU in /proc/cpuinfo.
    pub fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    pub fn number(&self, name: &str) -> Option<u32> {
        let text = self.field(name);
        match text.strip_prefix("0x") {
            Some(hex) => u32::from_str_radix(hex, 16).ok(),
            None => text.parse().ok(),
        }
    }

    pub fn has_flag(&self, flag: &str) -> bool {
        self.field("flags").split_whitespace().any(|it| it == flag)
    }

    pub fn has_bug(&self, bug: &str) -> bool {
        self.field("bugs").split_whitespace().any(|it| it == bug)
    }

    /// A kernel for 32 bits has other features.
    pub fn is_arm(&self) -> bool {
        self.field("Features")
            .split_whitespace()
            .any(|it| it == "asimd")
    }

    /// An Arm CPU has only numbers.
    pub fn cpu_name(&self) -> String {
        let [maker, part] = ["CPU implementer", "CPU part"].map(|it| self.field(it));
        match Core::of(self) {
            Some(core) => core.name.into(),
            None if self.is_arm() => format!("Arm part {part} of implementer {maker}"),
            None => self.field("model name").into(),
        }
    }

    /// Always false on Arm, where nothing shows it.
    pub fn is_virtual(&self) -> bool {
        self.has_flag("hypervisor")
    }

    pub fn is_intel(&self) -> bool {
        self.field("vendor_id") == cpu_events::INTEL
    }

    /// The last value of an option on the kernel's command line. One with no value has `1`.
    pub fn option(&self, name: &str) -> Option<&str> {
        let words = self.command_line.split_whitespace();
        let options = words.take_while(|word| *word != "--");
        let pairs = options.map(|word| word.split_once('=').unwrap_or((word, "1")));
        let named = pairs.filter(|(key, _)| key.replace('-', "_") == name);
        named.last().map(|(_, value)| value)
    }

    /// Whether a boolean option is true, by the kernel's kstrtobool().
    pub fn switched_on(&self, name: &str) -> bool {
        let value = self.option(name).unwrap_or_default().to_ascii_lowercase();
        value.starts_with(['1', 'y', 't']) || value.starts_with("on")
    }

    /// The same for one that is on by default.
    pub fn switched_off(&self, name: &str) -> bool {
        self.option(name).is_some() && !self.switched_on(name)
    }

    /// What a vulnerability's file says of a process that is not trusted.
    pub fn says(&self, vulnerability: &str) -> &str {
        let text = self.vulnerabilities.get(vulnerability);
        let text = text.map_or("", String::as_str);
        text.split_once(FOR_ALL_OTHERS)
            .map_or(text, |(_, stock)| stock)
    }

    pub fn event_codes(&self) -> Option<Codes> {
        let (family, model) = (self.number("cpu family")?, self.number("model")?);
        cpu_events::codes(self.field("vendor_id"), family, model)
    }

    pub fn monitor_knows_cpu(&self) -> bool {
        self.event_codes().is_some()
    }
}

impl Wary {
    fn read(files: &Files) -> Result<Option<Self>> {
        let text = |name| {
            let text = files.text(&format!("sys/kernel/wary/{name}"));
            text.map(Option::unwrap_or_default)
        };
        let wary = Self {
            mode: text("mode")?,
            skipped: text("skipped")?,
            monitor_state: text("monitor_state")?,
            smt: text("smt")?,
            quarantine_shares_llc: text("quarantine_shares_llc")? == "1",
        };
        Ok((!wary.mode.is_empty()).then_some(wary))
    }
}

/// procfs's reader takes every processor, and gives up on some CPUs' lines.
fn first_processor(files: &Files) -> Result<BTreeMap<String, String>> {
    let text = files.required(CPUINFO)?;
    if text.is_empty() {
        return Err(files.garbled(
            CPUINFO,
            "is empty: tar and scp cannot copy /proc, but cp can",
        ));
    }
    let mut fields = BTreeMap::new();
    for (name, value) in text.lines().filter_map(|line| line.split_once(':')) {
        // A copy from a web page has no-break spaces.
        let name = Vec::from_iter(name.split_whitespace()).join(" ");
        if name == "processor" && fields.contains_key(&name) {
            return Ok(fields);
        }
        fields.insert(name, value.trim().into());
    }
    if text.len() > MOST_BYTES / 2 {
        let fault = format!("has over {} KiB for one processor", MOST_BYTES / 2 / 1024);
        return Err(files.garbled(CPUINFO, fault));
    }
    Ok(fields)
}

fn kernel_percent(stat: &str) -> Option<u64> {
    let ticks = stat
        .lines()
        .next()?
        .strip_prefix("cpu ")?
        .split_whitespace();
    let ticks = Vec::from_iter(ticks.map_while(|it| it.parse::<u64>().ok().map(u128::from)));
    let &[user, nice, system, _idle, _iowait, irq, softirq] = ticks.first_chunk()?;
    let kernel = system + irq + softirq;
    let percent = (100 * kernel).checked_div(kernel + user + nice)?;
    percent.try_into().ok()
}
