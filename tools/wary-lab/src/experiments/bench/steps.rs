//! What a boot does for one test, in a guest or on the host.

use anyhow::{Context, Result};
use wary_rig::steps::{Command, Step};
use wary_rig::{Boot, Machine};

use super::phoronix::Phoronix;
use super::suite::Case;

pub const SETUP: &str = "setup";
pub const WARM_UP: &str = "warm-up";
/// A stressor's run of one operation.
pub const START: &str = "start";
pub const TIMED: &str = "timed";
/// The file in which stress-ng or the Phoronix Test Suite leaves its result.
pub const FIGURES: &str = "figures";
pub const STATS_BEFORE: &str = "stats before";
pub const WARY_AFTER: &str = "wary after";

/// The folder with what the test's `data` made in another boot.
pub const DATA: &str = "data";

const WORK: &str = "work";
/// The warm-up does this fraction of the work.
const WARM_UP_DIVISOR: u64 = 10;
/// Only a backstop: the operations end a stressor.
const STRESSOR_SECONDS: &str = "600";
/// Long enough for a probe to get its verdict.
const HEAD_START_SECONDS: f64 = 0.2;

pub fn timing(run: &str) -> String {
    format!("{run}.json")
}

pub fn beside(number: usize) -> String {
    format!("beside-{number}")
}

pub fn add(mut boot: Boot, case: &Case, size: u64, phoronix: Option<&Phoronix>) -> Result<Boot> {
    if case.trusted {
        boot = boot.with("wary");
    }
    let mut steps = vec![Step::MakeFolder { path: WORK.into() }];
    steps.extend(case.disk.then(|| Step::MountDisk { path: WORK.into() }));
    steps.push(read_folder(STATS_BEFORE, "/sys/kernel/wary/stats"));
    for (number, command) in case.beside.iter().enumerate() {
        let name = beside(number);
        boot = boot.file(&name, format!("exec {command}"));
        let command = Command::new(&name, ["sh", &format!("../{name}")]);
        steps.push(Step::Start(command.user("user").folder(WORK)));
    }
    steps.extend(case.beside.first().map(|_| Step::Sleep {
        seconds: HEAD_START_SECONDS,
    }));

    let setup = match boot.machine() {
        _ if case.data.is_empty() => case.setup.clone(),
        Machine::Model => format!(
            "find ../{DATA} -mindepth 1 -maxdepth 1 -exec mv {{}} . ';'\n{}",
            case.setup
        ),
        _ => format!("(\n{}\n)\n{}", case.data, case.setup),
    };
    let mut runs = Vec::from_iter((!setup.is_empty()).then_some((SETUP, size)));
    let mut env = Vec::new();
    boot = boot.file(SETUP, &setup);
    if let Some(profile) = &case.phoronix {
        let phoronix = phoronix.context("there is no Phoronix Test Suite")?;
        (boot, env) = phoronix.add(boot, profile)?;
    } else {
        runs.push((WARM_UP, size.div_ceil(WARM_UP_DIVISOR)));
        // A stressor's options are as a shell would take them.
        let stressor = format!("exec \"$@\" {}", case.options);
        boot = boot.file("test", case.command.as_ref().unwrap_or(&stressor));
    }
    // stress-ng leaves its own start out of its figure, so it must leave the cycles too.
    if case.stressor.is_some() && boot.machine() == Machine::Model {
        runs.push((START, 1));
    }
    runs.push((TIMED, size));

    let mut previous = None;
    for (name, size) in runs {
        let command = (env.iter()).fold(timed(case, name, size), |it, (key, text)| {
            it.env(*key, text)
        });
        steps.extend([
            Step::Write {
                path: FIGURES.into(),
                text: String::new(),
            },
            Step::Run(previous.into_iter().fold(command, Command::after)),
            read(&timing(name)),
        ]);
        previous = Some(name);
    }
    steps.push(read(FIGURES));
    let names = (0..case.beside.len()).map(beside);
    steps.extend(names.map(|name| Step::Inspect { name }));
    steps.push(read_folder(WARY_AFTER, "/sys/kernel/wary"));
    Ok(boot.steps(steps))
}

fn timed(case: &Case, name: &str, size: u64) -> Command {
    let script = if name == SETUP { SETUP } else { "test" };
    let (output, script) = (format!("../{}", timing(name)), format!("../{script}"));
    let mut words = Vec::new();
    if case.trusted {
        words.extend([
            "wary",
            "run",
            "--level=trusted",
            "--inherit",
            "--if-available",
            "--",
        ]);
    }
    words.extend(["wary-counts", "run", "-o", &output, "--"]);
    words.extend(["sh", "-e", "-o", "pipefail", &script]);
    let (size, figures) = (size.to_string(), format!("../{FIGURES}"));
    let stressor = case.stressor.as_ref().filter(|_| name != SETUP);
    let flags = stressor.map(|it| [format!("--{it}"), format!("--{it}-ops")]);
    if let Some([workers, operations]) = &flags {
        words.extend(["stress-ng", workers, "1", operations, &size]);
        words.extend([
            "--timeout",
            STRESSOR_SECONDS,
            "--metrics",
            "--yaml",
            &figures,
        ]);
    }
    Command::new(name, words).env("SIZE", &size).folder(WORK)
}

fn read(path: &str) -> Step {
    Step::Read {
        name: path.into(),
        path: path.into(),
    }
}

fn read_folder(name: &str, path: &str) -> Step {
    Step::ReadFolder {
        name: name.into(),
        path: path.into(),
    }
}
