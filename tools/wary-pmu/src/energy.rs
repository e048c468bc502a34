//! The whole machine's energy, from RAPL through perf's `power` PMU, which minds its wrapping.

use std::io;

use perf_event::events::Dynamic;
use perf_event::{Builder, Counter};
use serde::{Deserialize, Serialize};

use crate::meter::cpu_list;

/// One CPU of each package.
const PACKAGES: &str = "/sys/bus/event_source/devices/power/cpumask";

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Missing {
    #[error("this machine has no RAPL")]
    NoRapl,
    #[error("reading RAPL needs root, or CAP_PERFMON")]
    Forbidden,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Joules {
    pub package: f64,
    /// Not every CPU measures it.
    pub memory: Option<f64>,
}

impl Joules {
    #[must_use]
    pub fn total(self) -> f64 {
        self.package + self.memory.unwrap_or(0.0)
    }
}

struct Domain {
    counters: Vec<Counter>,
    joules_a_step: f64,
}

impl Domain {
    fn open(name: &str) -> io::Result<Self> {
        let mut event = Dynamic::builder("power")?;
        event.event(name)?;
        let joules_a_step = event.scale()?.ok_or(io::ErrorKind::NotFound)?;
        let mut builder = Builder::new(event.build()?);
        builder
            .any_pid()
            .exclude_kernel(false)
            .exclude_hv(false)
            .enabled(true);
        let open = |cpu| builder.one_cpu(cpu).build();
        let counters = cpu_list(PACKAGES)?
            .into_iter()
            .map(open)
            .collect::<io::Result<_>>()?;
        Ok(Self {
            counters,
            joules_a_step,
        })
    }

    fn read(&mut self) -> io::Result<f64> {
        let steps = self.counters.iter_mut().map(Counter::read);
        Ok(steps.sum::<io::Result<u64>>()? as f64 * self.joules_a_step)
    }
}

pub struct Energy {
    package: Domain,
    memory: Option<Domain>,
}

impl Energy {
    pub fn open() -> Result<Self, Missing> {
        let package = Domain::open("energy-pkg").map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => Missing::Forbidden,
            _ => Missing::NoRapl,
        })?;
        Ok(Self {
            package,
            memory: Domain::open("energy-ram").ok(),
        })
    }

    /// Since it was opened.
    pub fn read(&mut self) -> io::Result<Joules> {
        Ok(Joules {
            package: self.package.read()?,
            memory: self.memory.as_mut().map(Domain::read).transpose()?,
        })
    }
}
