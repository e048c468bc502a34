//! What a run leaves behind, as JSON. Groups are numbered from 0 in the order of `groups`,
//! and times are seconds from the start.

use serde::{Deserialize, Serialize};
use wary_pmu::energy::Joules;

use crate::Set;
use crate::control::Settings;
use crate::plan::{Plan, Profile};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub settings: Settings,
    pub cpus: usize,
    pub seconds: f64,
    /// Of the whole machine. Absent without RAPL.
    pub joules: Option<Joules>,
    pub groups: Vec<Group>,
    /// These two keep only the end of a very long run.
    pub searches: Vec<Search>,
    pub timeline: Vec<Span>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    /// A command's, as a shell gives it.
    pub status: Option<u8>,
    /// Absent if it still ran when the scheduling stopped.
    pub ended: Option<f64>,
    pub cpu_seconds: f64,
    pub longest_pause: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Search {
    pub start: f64,
    pub profiles: Vec<Profile>,
    /// The first is the plain scheduler.
    pub trials: Vec<Trial>,
    /// Its place in `trials`. Absent if a group's end cut the search short.
    pub chosen: Option<usize>,
}

/// A round of a plan, as it was measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub slots: Plan,
    /// The share of the CPUs' time that the groups used.
    pub usage: f64,
    /// The share of their slots that retired, or else their instructions a cycle.
    pub useful_work: f64,
    pub watts: Option<f64>,
    /// Equation 5.1, which divides by `watts` if there are any.
    pub thesis: f64,
    /// The work done, where 1 is every CPU busy, and each group as fast as it is alone.
    pub progress: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Plain,
    Alone,
    Trial,
    Plan,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub start: f64,
    pub end: f64,
    pub phase: Phase,
    pub running: Set,
}
