//! What a run found, and on what. Users publish it, so each fact about the machine is chosen by name.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value};
use strum::Display;
use wary_core::kernel::{Support, System};
use wary_core::settings;
use wary_core::text::printable;
use wary_pmu::counters::Pmu;

use crate::host::machine::Machine;
use crate::output;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Passed,
    #[strum(to_string = "FAILED")]
    Failed,
    Skipped,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub result: Outcome,
    pub detail: String,
    figures: Map<String, Value>,
}

impl Finding {
    fn new(result: Outcome, detail: impl Into<String>) -> Self {
        Self {
            result,
            detail: detail.into(),
            figures: Map::new(),
        }
    }

    pub fn pass(detail: impl Into<String>) -> Self {
        Self::new(Outcome::Passed, detail)
    }

    pub fn fail(detail: impl Into<String>) -> Self {
        Self::new(Outcome::Failed, detail)
    }

    pub fn skip(reason: impl Into<String>) -> Self {
        Self::new(Outcome::Skipped, reason)
    }

    /// It passes, saying `held`, if there are no faults.
    pub fn unless(faults: &[String], held: impl Into<String>) -> Self {
        match faults {
            [] => Self::pass(held),
            _ => Self::fail(faults.join("; ")),
        }
    }

    /// A check that could not finish has shown nothing, and must not pass for a skip.
    pub fn of_error(error: anyhow::Error) -> Self {
        Self::fail(format!("{error:#}"))
    }

    pub fn with(mut self, name: &str, figure: impl Into<Value>) -> Self {
        self.figures.insert(name.into(), figure.into());
        self
    }
}

pub fn rounded(figure: f64) -> f64 {
    (figure * 10.0).round() / 10.0
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Serialize)]
struct Cpu {
    name: String,
    vendor: String,
    family: Option<u32>,
    model: Option<u32>,
    stepping: Option<u32>,
    microcode: Option<String>,
    hypervisor: Option<String>,
    smt_active: bool,
    pmu: Option<Pmu>,
}

/// The files of /sys/kernel/wary are absent unless wary is on.
#[derive(Serialize)]
struct Kernel {
    /// Not the version, which names who built it and where.
    release: String,
    wary: Support,
    mode: Option<String>,
    skipped: Option<Vec<String>>,
    smt: Option<String>,
    monitor: Option<String>,
    monitor_state: Option<String>,
    settings: BTreeMap<&'static str, String>,
    vulnerabilities: BTreeMap<String, String>,
}

#[derive(Serialize)]
pub struct Report {
    pub passed: bool,
    version: &'static str,
    pub privileged: bool,
    pub seconds: f64,
    cpu: Cpu,
    kernel: Kernel,
    checks: Vec<Check>,
}

/// Only x86 has a way to ask.
fn hypervisor() -> Option<String> {
    #[cfg(target_arch = "x86_64")]
    return Some(
        match raw_cpuid::CpuId::new().get_hypervisor_info()?.identify() {
            raw_cpuid::Hypervisor::Unknown(..) => "an unknown hypervisor".into(),
            known => format!("{known:?}"),
        },
    );
    #[cfg(not(target_arch = "x86_64"))]
    None
}

impl Cpu {
    fn of(machine: &Machine) -> Self {
        let number = |name| machine.field(name).parse().ok();
        let microcode = Some(machine.field("microcode")).filter(|it| !it.is_empty());
        Self {
            name: machine.cpu_name(),
            vendor: machine.field("vendor_id").into(),
            family: number("cpu family"),
            model: number("model"),
            stepping: number("stepping"),
            microcode: microcode.map(String::from),
            hypervisor: hypervisor(),
            smt_active: machine.smt,
            pmu: Pmu::of_this_cpu(),
        }
    }
}

impl Kernel {
    fn of(system: &System, machine: &Machine) -> Result<Self> {
        let value = |name| system.value(name).ok();
        let words = |text: String| {
            let words = text.split_whitespace().filter(|word| *word != "none");
            words.map(String::from).collect()
        };
        let settings = settings::ALL.iter();
        Ok(Self {
            release: system.parsed("/proc/sys/kernel/osrelease")?,
            wary: system.support()?,
            mode: value("mode"),
            skipped: value("skipped").map(words),
            smt: value("smt"),
            monitor: value("monitor"),
            monitor_state: value("monitor_state"),
            settings: (settings.filter_map(|it| Some((it.name, value(it.name)?)))).collect(),
            vulnerabilities: machine.vulnerabilities.clone(),
        })
    }
}

impl Report {
    pub fn new(system: &System, machine: &Machine) -> Result<Self> {
        Ok(Self {
            passed: true,
            version: env!("CARGO_PKG_VERSION"),
            privileged: false,
            seconds: 0.0,
            cpu: Cpu::of(machine),
            kernel: Kernel::of(system, machine)?,
            checks: Vec::new(),
        })
    }

    pub fn add(&mut self, name: &'static str, finding: Finding) {
        self.passed &= finding.result != Outcome::Failed;
        self.checks.push(Check { name, finding });
    }

    pub fn print(&self, out: &mut impl Write) -> Result<()> {
        let (name, release) = (printable(&self.cpu.name), printable(&self.kernel.release));
        let host = self.cpu.hypervisor.as_ref();
        let host = host.map_or(String::new(), |it| format!(", under {it}"));
        writeln!(out, "Linux {release} on {name}{host}\n")?;
        let rows = (self.checks.iter()).map(|Check { name, finding }| {
            [
                name.to_string(),
                finding.result.to_string(),
                finding.detail.clone(),
            ]
        });
        let heading = ["CHECK", "RESULT", "DETAIL"].map(String::from);
        output::table(out, [heading].into_iter().chain(rows))?;
        let [passed, failed, skipped] =
            [Outcome::Passed, Outcome::Failed, Outcome::Skipped].map(|kind| {
                self.checks
                    .iter()
                    .filter(|it| it.finding.result == kind)
                    .count()
            });
        let seconds = self.seconds;
        Ok(writeln!(
            out,
            "\n{passed} passed, {failed} failed and {skipped} skipped, in {seconds:.1} s."
        )?)
    }
}
