//! Times a command on any machine. On the model it also says what took the cycles.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::json;
use wary_model::{Cost, Count, query};

use crate::model;

/// Ends as the command did.
pub fn run(command: &[OsString], output: &Path) -> Result<ExitCode> {
    let (program, arguments) = command.split_first().context("there is no command")?;
    let before = spent();
    let start = Instant::now();
    let status = Command::new(program).args(arguments).status();
    let seconds = start.elapsed().as_secs_f64();
    let mut cycles = spent();
    let status = status.with_context(|| format!("cannot run {}", program.display()))?;
    for (name, total) in &mut cycles {
        *total = total.saturating_sub(before[name]);
    }
    let report = json!({"seconds": seconds, "cycles": cycles});
    fs::write(output, format!("{report}\n"))
        .with_context(|| format!("cannot write {}", output.display()))?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(u8::try_from(code.unwrap_or(1))?.into())
}

/// This CPU's cycles, by what took them.
fn spent() -> BTreeMap<&'static str, u64> {
    if model::check_present().is_err() {
        return BTreeMap::new();
    }
    let counts = model::counts();
    let [tlb, device] = [query::TLB_STALLS, query::DEVICE_STALLS].map(model::ask);
    let costs = Cost::all_of(cfg!(target_arch = "aarch64"));
    let costs = costs.map(|cost| (cost.name(), model::ask(query::SPENT + cost as u32)));
    let others = [
        ("total", counts[Count::Cycles]),
        ("user_instructions", counts[Count::UserInstructions]),
        ("kernel_instructions", counts[Count::KernelInstructions]),
        (
            "cache_stalls",
            counts[Count::StallCycles].saturating_sub(tlb + device),
        ),
        ("second_level_tlb", tlb),
        ("device", device),
    ];
    costs.chain(others).collect()
}
