//! The groups' cgroups and commands, from their start to their end.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use wary_core::kernel::System;
use wary_core::kernel::cgroup::Cgroup;
use wary_cosched::MOST_GROUPS;
use wary_cosched::host::freezer::Freezer;
use wary_cosched::host::guard::{self, Guard, Orders};

use crate::host::child::{code_of, spawn};
use crate::host::stop::Stop;

const LONGEST_NAME: usize = 64;
/// For commands to end after SIGTERM. They are then left running.
const PATIENCE: Duration = Duration::from_secs(5);
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub struct Named {
    name: String,
    value: OsString,
}

impl Named {
    pub fn parse(text: &str) -> Result<Self> {
        let (name, value) = text
            .split_once('=')
            .context("it needs a name and `=` in front")?;
        let (name, value) = (name.trim(), value.trim_start());
        ensure!(
            (1..=LONGEST_NAME).contains(&name.chars().count()) && !name.contains(char::is_control),
            "a name has 1 to {LONGEST_NAME} characters, and no control character"
        );
        ensure!(!value.is_empty(), "there is nothing after the `=`");
        Ok(Self {
            name: name.into(),
            value: value.into(),
        })
    }
}

/// The commands come first.
pub fn names(commands: &[Named], cgroups: &[Named]) -> Result<Vec<String>> {
    let names = Vec::from_iter(commands.iter().chain(cgroups).map(|it| it.name.clone()));
    ensure!(
        names.len() <= MOST_GROUPS,
        "there can be at most {MOST_GROUPS} groups"
    );
    match (1..names.len()).find(|&index| names[..index].contains(&names[index])) {
        Some(index) => bail!("two groups are named {:?}", names[index]),
        None => Ok(names),
    }
}

pub struct Groups {
    pub freezers: Vec<Freezer>,
    pub guard: Guard,
    pub commands: Commands,
}

pub struct Commands {
    system: System,
    scripts: Vec<OsString>,
    children: Vec<Child>,
    /// The cgroup that holds theirs.
    home: Option<PathBuf>,
}

impl Groups {
    pub fn prepare(system: &System, commands: &[Named], cgroups: &[Named]) -> Result<Self> {
        Cgroup::existing(system, Path::new("/"))?;
        let own = Cgroup::own(system).context("this process cannot see its own cgroup")?;
        let mut refuges = Vec::from_iter(own.ancestors().map(|it| it.folder()));
        refuges.reverse();
        let own = own.folder();
        let mut existing: Vec<PathBuf> = Vec::new();
        for Named { name, value } in cgroups {
            let folder = Cgroup::existing(system, Path::new(value))?.folder();
            ensure!(
                !own.starts_with(&folder),
                "{name:?} holds this process, which would freeze itself"
            );
            let overlaps =
                |other: &PathBuf| other.starts_with(&folder) || folder.starts_with(other);
            ensure!(
                !existing.iter().any(overlaps),
                "{name:?} overlaps another group"
            );
            existing.push(folder);
        }
        // Under our own, so that its limits and its level hold for the commands.
        let make = || {
            tempfile::Builder::new()
                .prefix("wary-cosched-")
                .tempdir_in(&own)
                .map(|it| it.keep())
        };
        let home = (!commands.is_empty()).then(make).transpose();
        let commands = Commands {
            system: system.clone(),
            scripts: commands.iter().map(|it| it.value.clone()).collect(),
            children: Vec::new(),
            home: home.with_context(|| format!("cannot make a cgroup in {}", own.display()))?,
        };
        let mut folders = Vec::from_iter(
            (0..commands.scripts.len())
                .flat_map(|it| Some(commands.home.as_ref()?.join(it.to_string()))),
        );
        folders
            .iter()
            .try_for_each(std::fs::create_dir)
            .context("cannot make a cgroup")?;
        folders.extend(existing);
        let freezers = folders
            .iter()
            .map(|it| Freezer::open(it))
            .collect::<Result<_, _>>()?;
        let orders = Orders {
            cgroups: folders,
            made: commands.home.clone(),
            refuges,
        };
        let guard = Guard::start(&orders)
            .context("cannot start the process that thaws the groups after a crash")?;
        Ok(Self {
            freezers,
            guard,
            commands,
        })
    }

    /// Thaws all, and returns the commands' statuses. It ends them after `time_left`, or at a signal.
    pub fn finish(mut self, stop: &Stop, time_left: Duration) -> Result<Vec<Option<u8>>> {
        self.freezers
            .iter()
            .try_for_each(|it| it.set_frozen(false))?;
        let Commands {
            system,
            children,
            home,
            ..
        } = &mut self.commands;
        let ours = &self.freezers[..children.len()];
        let any_run = || ours.iter().any(Freezer::is_populated);
        let thawed = Instant::now();
        while thawed.elapsed() < time_left && any_run() && stop.pause(100)? {}
        if let Some(home) = home.as_ref().filter(|_| any_run()) {
            for pid in Cgroup::existing(system, home)?
                .processes()?
                .unwrap_or_default()
            {
                // It may have ended meanwhile.
                let _ = kill(Pid::from_raw(pid as i32), Signal::SIGTERM);
            }
        }
        let start = Instant::now();
        while any_run() && start.elapsed() < PATIENCE {
            std::thread::sleep(BETWEEN_LOOKS);
        }
        // A cgroup is empty a moment before its last process can be waited for.
        let status = |(child, freezer): (&mut Child, &Freezer)| {
            for _ in 0..PATIENCE.div_duration_f64(BETWEEN_LOOKS) as u32 {
                if child.try_wait()?.is_some() || freezer.is_populated() {
                    break;
                }
                std::thread::sleep(BETWEEN_LOOKS);
            }
            Ok(child.try_wait()?.map(code_of))
        };
        children.iter_mut().zip(ours).map(status).collect()
    }
}

impl Commands {
    pub fn start(&mut self, freezers: &[Freezer], spares_stdout: bool) -> Result<()> {
        for (script, freezer) in self.scripts.iter().zip(freezers) {
            let mut shell = Command::new("/bin/sh");
            shell.arg("-c").arg(script).stdin(Stdio::null());
            if spares_stdout {
                shell.stdout(io::stderr());
            }
            freezer.adopt(&mut shell)?;
            self.children.push(spawn(&mut shell)?);
        }
        Ok(())
    }
}

impl Drop for Commands {
    /// If a command is still there, the guard does this later.
    fn drop(&mut self) {
        let _ = self.home.as_deref().map(guard::remove);
    }
}
