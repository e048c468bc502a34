//! Tests of the lab that boot nothing.

mod arms;
mod bench;
mod build;
mod checkpoints;
mod clean;
mod compare;
mod detect;
mod folders;
mod kept;
mod output;
mod package;
mod packages;
mod patches;
mod payload;
mod plot;
mod port;
mod report;
mod series;
mod target;

use std::process::Command;

use wary_tests::sandbox::{self, Sandbox};
use wary_tests::{foreground, wait};

trait WithLab {
    /// The lab, in the sandbox's folder and with its cache.
    fn lab(&self, args: &str) -> Command;
}

impl WithLab for Sandbox {
    fn lab(&self, args: &str) -> Command {
        let mut lab = Command::new(env!("CARGO_BIN_EXE_wary-lab"));
        lab.args(args.split(' ')).current_dir(self.path(""));
        lab.env("WARY_CACHE", self.path("cache"));
        lab
    }
}
