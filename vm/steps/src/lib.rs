//! What the lab asks of a guest's init, and what it answers.
//!
//! The lab writes a [`Plan`] as JSON, and init sends back one [`Report`] a line. This crate holds
//! only those types. It knows nothing of how a step is run, or of what an answer means.

mod answer;
mod step;

use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use answer::{Answer, MOST_OUTPUT, Ran, System};
pub use step::{Command, Step};

/// The lab's folder in a guest. Relative paths start there, and commands get it as `$LAB`.
pub const GUEST_FOLDER: &str = "/lab";
/// The file in the lab's folder that holds the [`Plan`].
pub const PLAN_FILE: &str = ".plan";
/// If the lab's folder has this file, [`Plan::command`] reads it instead of the port `stdin`.
pub const INPUT_FILE: &str = ".stdin";
/// The package in the lab's folder that a Debian root gets before it starts.
pub const PACKAGE_FILE: &str = ".wary.deb";
/// Starts the line on the console in which init says why it cannot report.
pub const COMPLAINT: &str = "wary-init: ";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// Brings the offline CPUs up first.
    pub start_cpus: bool,
    /// Hands over to the Debian root on the first disk, and takes these paths along.
    pub debian: Option<Vec<PathBuf>>,
    pub steps: Vec<Step>,
    /// Runs after the steps.
    pub command: Option<Attached>,
}

/// A guest's command that is joined to the ports `stdin`, `stdout` and `stderr`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attached {
    pub words: Vec<OsString>,
    pub folder: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    /// The system is up.
    Booted,
    /// The step with this index has begun. The index after the last is the command's.
    Began(usize),
    Answer(String, Answer),
    /// Why the step that began last could not be done. No later one runs.
    Failed(String),
    /// The lab asked init to stop. This is the end of the running step's output.
    Stopped(String),
    /// All is done. This is the command's exit status, or 0 without one.
    Finished(i32),
}
