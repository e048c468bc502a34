//! Made-up machines, with the texts of Linux's bugs.c. The guest tests meet real ones.

mod advice;
mod arm;
mod copies;
mod costs;
mod newer;
mod rules;
mod table;

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use wary_doctor::cpuid::Cpuid;
use wary_doctor::judge::{Report, Trials};
use wary_doctor::machine::Machine;
use wary_pmu::cpu_events::{AMD, INTEL};

const VULNERABILITIES: &str = "sys/devices/system/cpu/vulnerabilities";

struct Server {
    folder: TempDir,
    cpuid: Option<Cpuid>,
}

impl Server {
    /// It has counters, and its kernel has heard of no flaw but the first.
    fn new(vendor: &str, family: u32, model: u32, flags: &str) -> Self {
        let cpu = format!(
            "processor\t: 0\nvendor_id\t: {vendor}\ncpu family\t: {family}\nmodel\t\t: {model}\n\
             model name\t: Test\nflags\t\t: lm smep ibpb {flags}"
        );
        let (folder, cpuid) = (TempDir::new().unwrap(), None);
        Self { folder, cpuid }
            .file("proc/cpuinfo", &cpu)
            .file("sys/bus/event_source/devices/cpu/type", "4")
            .says("spectre_v1", "Mitigation: __user pointer sanitization")
    }

    fn intel(model: u32, flags: &str) -> Self {
        Self::new(INTEL, 6, model, flags)
    }

    fn amd(family: u32, model: u32, flags: &str) -> Self {
        Self::new(AMD, family, model, flags)
    }

    fn skylake(flags: &str) -> Self {
        Self::intel(0x55, &format!("pti ibrs {flags}"))
            .field("bugs", "cpu_meltdown spectre_v2 mds retbleed")
            .says("mds", "Mitigation: Clear CPU buffers; SMT disabled")
            .says("spectre_v2", "Mitigation: IBRS; IBRS_FW")
    }

    fn ice_lake(flags: &str) -> Self {
        let text = "Mitigation: Enhanced / Automatic IBRS; BHI: SW loop, KVM: SW loop";
        Self::intel(0x6a, &format!("ibrs ibrs_enhanced {flags}")).says("spectre_v2", text)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn file(self, name: &str, line: &str) -> Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{line}\n")).unwrap();
        self
    }

    fn without(self, folder: &str) -> Self {
        fs::remove_dir_all(self.path(folder)).unwrap();
        self
    }

    fn field(self, name: &str, value: &str) -> Self {
        let cpu = fs::read_to_string(self.path("proc/cpuinfo")).unwrap();
        self.file("proc/cpuinfo", &format!("{cpu}{name}\t: {value}"))
    }

    fn says(self, vulnerability: &str, text: &str) -> Self {
        self.file(&format!("{VULNERABILITIES}/{vulnerability}"), text)
    }

    fn booted(self, options: &str) -> Self {
        self.file("proc/cmdline", options)
    }

    fn with_smt(self) -> Self {
        self.file("sys/devices/system/cpu/smt/active", "1")
    }

    fn cpuid(mut self, change: impl Fn(&mut Cpuid)) -> Self {
        let usual = Cpuid {
            arch_capabilities: true,
            ..Cpuid::default()
        };
        change(self.cpuid.insert(usual));
        self
    }

    fn tried(&self, trials: Trials) -> Report {
        let mut machine = Machine::copied(self.folder.path()).unwrap();
        machine.cpuid = self.cpuid;
        Report::of(&machine, trials)
    }

    fn report(&self) -> Report {
        self.tried(Trials::default())
    }

    /// As /sys/kernel/wary/skipped would have it.
    fn sheds(&self) -> String {
        let skipped = self
            .report()
            .mitigations
            .into_iter()
            .filter(|it| it.skipped);
        Vec::from_iter(skipped.map(|it| it.name.name())).join(" ")
    }

    fn keeps(&self) -> String {
        Vec::from_iter(self.report().stays.iter().map(|it| it.name.name())).join(" ")
    }

    fn notes(&self) -> String {
        self.report().notes.join("\n")
    }
}
