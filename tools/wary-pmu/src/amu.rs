//! Arm's activity monitors, through a wary kernel's perf PMU `amu`.

use std::fs;

use nix::unistd::gettid;
use serde::Serialize;

use crate::meter::{self, Event, Meter, Subject};

const FOLDER: &str = "/sys/bus/event_source/devices/amu";

pub const CORE_CYCLES: &str = "core_cycles";
pub const CONST_CYCLES: &str = "const_cycles";
pub const INSTRUCTIONS: &str = "inst_retired";
pub const MEMORY_STALLS: &str = "mem_stall";

#[derive(Clone, Debug)]
pub struct Amu {
    /// The architected counters first.
    pub events: Vec<(String, Event)>,
    /// Those on which anything can count, as a list such as `0-3,8`.
    pub cpus: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Usable,
    /// The firmware has left it off, or an erratum spoils it, on every CPU.
    Unsupported,
    /// Only a holder of CAP_PERFMON can tell.
    Forbidden,
}

impl Amu {
    /// There is none on another kernel, or if no CPU has them.
    #[must_use]
    pub fn find() -> Option<Self> {
        let read = |name: &str| {
            Some(
                fs::read_to_string(format!("{FOLDER}/{name}"))
                    .ok()?
                    .trim()
                    .to_owned(),
            )
        };
        let pmu = read("type")?.parse().ok()?;
        let mut numbered = Vec::new();
        for entry in fs::read_dir(format!("{FOLDER}/events")).ok()?.flatten() {
            let name = entry.file_name().into_string().ok()?;
            let text = read(&format!("events/{name}"))?;
            numbered.push((
                u8::from_str_radix(text.strip_prefix("event=0x")?, 16).ok()?,
                name,
            ));
        }
        numbered.sort();
        let named = |(counter, name)| (name, Event::Activity { pmu, counter });
        Some(Self {
            events: numbered.into_iter().map(named).collect(),
            cpus: read("associated_cpus")?,
        })
    }

    /// `None` if it is unsupported.
    pub fn usable(&self, name: &str) -> Result<Option<Event>, meter::Error> {
        let Some(&(_, event)) = self.events.iter().find(|(own, _)| own == name) else {
            return Ok(None);
        };
        match Meter::open(Subject::Threads(&[gettid().as_raw()]), event, true, false) {
            Err(meter::Error::NoCounters) => Ok(None),
            opened => opened.map(|_| Some(event)),
        }
    }

    pub fn state(&self, name: &str) -> Result<State, meter::Error> {
        match self.usable(name) {
            Err(meter::Error::Forbidden) => Ok(State::Forbidden),
            event => Ok(event?.map_or(State::Unsupported, |_| State::Usable)),
        }
    }
}

/// The rate of the constant counter, which is the generic timer's.
#[must_use]
pub fn constant_hertz() -> Option<u64> {
    #[cfg(target_arch = "aarch64")]
    {
        let hertz: u64;
        // SAFETY: Linux lets user mode read this register.
        unsafe { std::arch::asm!("mrs {}, cntfrq_el0", out(reg) hertz, options(nomem, nostack)) };
        Some(hertz).filter(|&hertz| hertz != 0)
    }
    #[cfg(not(target_arch = "aarch64"))]
    None
}
