//! The parts that our own files of results share.

use std::fmt;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use wary_core::detector::rule::Reason;
use wary_rig::Machine;
pub use wary_rig::steps::System;

/// Where a campaign of any kind runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub machine: Machine,
    pub cpu: Option<String>,
    pub seed: u32,
}

impl Setup {
    pub fn check_same(&self, other: &Self) -> Result<()> {
        let (ours, theirs) = (self.machine, other.machine);
        ensure!(
            ours == theirs,
            "they come from different machines: {ours} and {theirs}"
        );
        ensure!(self.cpu == other.cpu, "they differ in --cpu");
        ensure!(self.seed == other.seed, "they differ in --seed");
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Attempt<T> {
    Finished(T),
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// The program that timed it, with its version.
    pub tool: String,
    pub ops: u64,
    pub seconds: f64,
    pub ops_per_second: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Secret {
    pub recovered: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Label {
    Benign,
    Direct,
    Indirect,
}

impl Label {
    pub const ALL: [Self; 3] = [Self::Benign, Self::Direct, Self::Indirect];
}

impl From<Reason> for Label {
    fn from(reason: Reason) -> Self {
        match reason {
            Reason::Direct => Self::Direct,
            Reason::Indirect => Self::Indirect,
            // No arm of the cache detector's campaigns turns these on.
            Reason::Branch => Self::Direct,
        }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Self::Benign => "benign",
            Self::Direct => "direct",
            Self::Indirect => "indirect",
        })
    }
}

impl<T> Attempt<T> {
    pub fn finished(&self) -> Option<&T> {
        match self {
            Self::Finished(value) => Some(value),
            Self::Failed(_) => None,
        }
    }

    pub fn failure(&self) -> Option<&str> {
        match self {
            Self::Finished(_) => None,
            Self::Failed(reason) => Some(reason),
        }
    }
}

impl<T> From<Result<T>> for Attempt<T> {
    fn from(result: Result<T>) -> Self {
        result.map_or_else(|error| Self::Failed(format!("{error:#}")), Self::Finished)
    }
}
