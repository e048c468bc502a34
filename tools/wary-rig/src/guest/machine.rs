//! The machines that work can run on.

use std::fmt;
use std::fs::{self, File};
use std::path::Path;
use std::str::FromStr;

use raw_cpuid::CpuId;
use serde::{Deserialize, Serialize};
use wary_pmu::cpu_events::{self, INTEL};

use crate::{Arm, Error, Result, say};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Machine {
    Kvm,
    Model,
    Tcg,
    Host,
}

impl Machine {
    pub const ALL: [Self; 4] = [Self::Kvm, Self::Model, Self::Tcg, Self::Host];

    pub fn name(self) -> &'static str {
        match self {
            Self::Kvm => "kvm",
            Self::Model => "model",
            Self::Tcg => "tcg",
            Self::Host => "host",
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Kvm => "This host's CPU and PMU. Its times are measured",
            Self::Model => "QEMU with modelled caches, TLBs and PMU. Its times are modelled",
            Self::Tcg => "Plain emulation, for function and race tests. Its times mean nothing",
            Self::Host => {
                "The running system itself, for `checkpoints` or one arm of `bench`. Its times are measured"
            }
        }
    }

    /// Takes the machine asked for, or the best on which the monitors of these arms work, and
    /// says which. It refuses `kvm` where they would be blind.
    pub fn choose(asked: Option<Self>, arms: &[Arm]) -> Result<Self> {
        let (machine, why_not_kvm) = decide(asked, arms, &Hardware::find())?;
        let times = match machine {
            Self::Kvm | Self::Host => "times are measured",
            Self::Model => "times are modelled",
            Self::Tcg => "times mean nothing",
        };
        let reason = why_not_kvm.map_or(String::new(), |reason| format!("; {reason}"));
        say!("Machine: {machine} ({times}{reason})");
        Ok(machine)
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Machine {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|it| it.name() == name);
        found.ok_or_else(|| Error::Input(format!("there is no machine named `{name}`")))
    }
}

/// What this host can offer a guest.
#[derive(Clone)]
pub(crate) struct Hardware {
    /// Why KVM cannot be used at all.
    no_kvm: Option<String>,
    kvm_has_pmu: bool,
    vendor: String,
    family: u32,
    model: u32,
    brand: String,
    /// Of Intel's architectural counters.
    pmu_version: u8,
}

impl Hardware {
    pub fn find() -> Self {
        let cpuid = CpuId::new();
        let features = cpuid.get_feature_info();
        let extended = cpuid.get_extended_processor_and_feature_identifiers();
        let virtualises = features.as_ref().is_some_and(|it| it.has_vmx())
            || extended.is_some_and(|it| it.has_svm());
        let no_kvm = match File::options().read(true).write(true).open("/dev/kvm") {
            Err(error) => Some(format!("/dev/kvm does not open: {error}")),
            Ok(_) if virtualises => None,
            // A paravirtual KVM, such as PVM, opens without them but boots only kernels made for it.
            Ok(_) => Some("/dev/kvm opens, but this CPU offers neither VT-x nor AMD-V".into()),
        };
        // A hybrid CPU has cpu_core and cpu_atom instead, and KVM passes on neither.
        let has_pmu = Path::new("/sys/bus/event_source/devices/cpu").exists();
        let switch = fs::read_to_string("/sys/module/kvm/parameters/enable_pmu");
        let (vendor, brand) = (cpuid.get_vendor_info(), cpuid.get_processor_brand_string());
        let counters = cpuid.get_performance_monitoring_info();
        Self {
            no_kvm,
            kvm_has_pmu: has_pmu && switch.unwrap_or_default().trim() != "N",
            vendor: vendor.map_or(String::new(), |it| it.as_str().into()),
            family: features.as_ref().map_or(0, |it| it.family_id().into()),
            model: features.map_or(0, |it| it.model_id().into()),
            brand: brand.map_or(String::new(), |it| it.as_str().into()),
            pmu_version: counters.map_or(0, |it| it.version_id()),
        }
    }

    pub fn cpu_name(&self) -> String {
        let (vendor, brand) = (&self.vendor, &self.brand);
        format!("{vendor} {} {} {brand}", self.family, self.model)
    }

    /// The kernel's own conditions. KVM offers at most version 2, so no version is too new.
    fn why_blind(&self, arm: &Arm) -> Option<String> {
        let monitor = arm.monitor()?;
        let cause = if !self.kvm_has_pmu {
            NO_PMU
        } else if cpu_events::codes(&self.vendor, self.family, self.model).is_none() {
            "no events are known for this CPU"
        } else if monitor == "direct" && (self.vendor != INTEL || self.pmu_version < 2) {
            "only the perf monitor, as in the arm wary-perf, can drive this CPU's counters"
        } else {
            return None;
        };
        let name = &arm.name;
        Some(format!(
            "on kvm the {monitor} monitor of the arm {name} would be blind: {cause}"
        ))
    }
}

const NO_PMU: &str = "KVM offers no PMU";

/// The machine, and why not `kvm` if that was the lab's choice.
fn decide(
    asked: Option<Machine>,
    arms: &[Arm],
    host: &Hardware,
) -> Result<(Machine, Option<String>)> {
    let blind = || arms.iter().find_map(|arm| host.why_blind(arm));
    let obstacle = host.no_kvm.clone().or_else(blind);
    match (asked, obstacle) {
        (Some(Machine::Kvm), Some(obstacle)) => Err(Error::Host(obstacle)),
        (Some(machine), _) => Ok((machine, None)),
        (None, None) if host.kvm_has_pmu => Ok((Machine::Kvm, None)),
        (None, obstacle) => Ok((Machine::Model, obstacle.or(Some(NO_PMU.into())))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arms;

    #[test]
    fn kvm_is_taken_only_where_the_monitors_work() -> Result<()> {
        let skylake = Hardware {
            no_kvm: None,
            kvm_has_pmu: true,
            vendor: INTEL.into(),
            family: 6,
            model: 0x55,
            brand: String::new(),
            pmu_version: 4,
        };
        let like_it = |change: fn(&mut Hardware)| {
            let mut host = skylake.clone();
            change(&mut host);
            host
        };
        let zen3 = like_it(|it| {
            (it.vendor, it.family, it.model) = (cpu_events::AMD.into(), 0x19, 1);
            it.pmu_version = 0;
        });
        let ivy_bridge = like_it(|it| it.model = 0x3a);
        let no_pmu = like_it(|it| it.kvm_has_pmu = false);
        let no_kvm = like_it(|it| it.no_kvm = Some("closed".into()));
        for (host, names, cause, refused) in [
            (&skylake, "off stock wary wary-perf", None, false),
            (&zen3, "off stock wary", Some("only the perf monitor"), true),
            (&zen3, "stock wary-perf wary-strict", None, false),
            (&ivy_bridge, "wary-perf", Some("no events are known"), true),
            (&ivy_bridge, "stock wary-idle patched-off", None, false),
            (&no_pmu, "wary", Some(NO_PMU), true),
            (&no_pmu, "stock", Some(NO_PMU), false),
            (&no_kvm, "stock", Some("closed"), true),
        ] {
            let arms = names.split(' ').map(|name| arms::find(name, None));
            let arms = arms.collect::<Result<Vec<_>>>()?;
            let (machine, reason) = decide(None, &arms, host)?;
            assert_eq!(machine, cause.map_or(Machine::Kvm, |_| Machine::Model));
            let reason = reason.unwrap_or_default();
            assert!(reason.contains(cause.unwrap_or_default()), "{reason}");
            let refusal = decide(Some(Machine::Kvm), &arms, host).err();
            assert_eq!(refusal.map(|it| it.to_string()), refused.then_some(reason));
            assert_eq!(decide(Some(Machine::Tcg), &arms, host)?.0, Machine::Tcg);
        }
        Ok(())
    }
}
