//! Branch monitoring: the two PMUs, and their trips as evidence.

mod evidence;
mod note;
mod pmus;

use std::time::Duration;

use anyhow::Result;
use wary_rig::{Boot, Machine};
use wary_tests::selftests;

fn boot(arm: &str, cpu: &str) -> Result<Boot> {
    let boot = Boot::new(arm, Machine::Model)
        .cpu(cpu)
        .with("wary-branches");
    selftests::add(boot.deadline(Duration::from_secs(1200)))
}
