//! What a guest does for each load, one at a time.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use wary_rig::steps::{Command, Step};
use wary_rig::{Boot, Lab};

use super::inputs;
use super::suite::{Case, Group, Suite};
use crate::experiments::unpack;

pub const SUITE_SETUP: &str = "the suite's setup";
pub const CPU_INFO: &str = "/proc/cpuinfo";

const HUGE_PAGES: &str = "/sys/kernel/mm/transparent_hugepage/enabled";
const INPUTS: &str = "/tmp/inputs";
const FOLDER: &str = "/tmp/run";
const SCRIPT: &str = "/tmp/load";
const TRACE: &str = "/tmp/trace";
/// The grant starts a load with no score. As another user's, the load leaves none behind.
const AFRESH: &str = r#"echo trusted >/proc/thread-self/wary_exec && exec "$@""#;

/// The names of a load's answers.
pub struct Names {
    pub setup: String,
    pub load: String,
    pub trace: String,
}

pub fn names(index: usize) -> Names {
    let [setup, load, trace] = ["setup", "load", "trace"].map(|name| format!("{name} {index}"));
    Names { setup, load, trace }
}

pub fn bare(mut boot: Boot, suite: &Suite) -> Result<Boot> {
    // busybox's own timeout looks only once a second.
    boot = boot.with("timeout").room_for_files();
    boot = carry(suite.programs.keys().fold(boot, Boot::with), &suite.files)?;
    for (name, text) in inputs::files() {
        boot = boot.file(format!("{INPUTS}/{name}"), text);
    }
    let cpu_info = Step::Read {
        name: CPU_INFO.into(),
        path: CPU_INFO.into(),
    };
    Ok((boot.steps([cpu_info])).steps(setup(SUITE_SETUP, &suite.setup, INPUTS)))
}

pub fn add(lab: &Lab, mut boot: Boot, index: usize, case: &Case) -> Result<Boot> {
    let Names {
        setup: setup_name,
        load,
        trace,
    } = names(index);
    let (seconds, script) = (
        case.seconds.to_string(),
        format!("sh -e -o pipefail {SCRIPT}"),
    );
    let words = [
        &["wary", "trace", "-o", TRACE, "--"][..],
        &["sh", "-c", AFRESH, "-"],
        &["timeout", "-k", "0.02", &seconds],
        &["su", "user", "-c", &script],
    ];
    let tidy = |words: &[&str]| {
        Step::Run(Command::new(
            format!("{} {index}", words[0]),
            words.to_vec(),
        ))
    };
    let own_setup = setup(&setup_name, &case.setup, FOLDER);
    let hand_over = own_setup
        .as_ref()
        .map(|_| tidy(&["chown", "-R", "user", FOLDER]));
    let huge_pages = case.huge_pages.map(|setting| Step::Write {
        path: HUGE_PAGES.into(),
        text: setting.to_string(),
    });
    // A change to the probes then leaves a long corpus's results standing.
    if case.group != Group::Benign || case.programs.is_empty() && case.unpack.is_empty() {
        boot = boot.with("wary-load");
    }
    boot = case.cpu.iter().fold(boot, Boot::cpu);
    boot = carry(case.programs.keys().fold(boot, Boot::with), &case.files)?;
    Ok(unpack::add(lab, boot, &case.unpack, "/")?
        .steps(huge_pages)
        .steps([
            tidy(&["cp", "-al", INPUTS, FOLDER]),
            tidy(&["chmod", "777", FOLDER]),
        ])
        .steps(own_setup.into_iter().chain(hand_over))
        .steps([
            Step::Write {
                path: SCRIPT.into(),
                text: case.command.clone(),
            },
            Step::Run(Command::new(load, words.concat()).folder(FOLDER)),
            Step::KillUser {
                user: "user".into(),
            },
            Step::Read {
                name: trace,
                path: TRACE.into(),
            },
        ])
        .steps([FOLDER, TRACE].map(|path| Step::Remove { path: path.into() })))
}

fn carry(mut boot: Boot, files: &[String]) -> Result<Boot> {
    for file in files {
        boot = (matches(file)?.iter()).fold(boot, |boot, path| boot.copy(path, path));
    }
    Ok(boot)
}

/// A pattern lets a suite outlive the version in a folder's name.
fn matches(file: &str) -> Result<Vec<PathBuf>> {
    if !file.contains('*') || Path::new(file).exists() {
        return Ok(vec![file.into()]);
    }
    let paths = Vec::from_iter(glob::glob(file)?.flatten());
    ensure!(!paths.is_empty(), "no file matches {file}");
    Ok(paths)
}

fn setup(name: &str, script: &str, folder: &str) -> Option<Step> {
    let command = Command::new(name, ["sh", "-e", "-o", "pipefail", "-c", script]);
    (!script.is_empty()).then(|| Step::Run(command.folder(folder)))
}
