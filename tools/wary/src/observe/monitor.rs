//! The monitor's windows, with the changes of its settings among them.

use std::collections::HashSet;
use std::os::fd::AsFd;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::poll::PollFlags;
use wary_core::detector::trace::{self, Counts, GuardChange, Header, Record, Verdict};
use wary_core::kernel::changes::Changes;
use wary_core::kernel::tracefs::{Instance, windows};
use wary_core::kernel::{System, now};
use wary_pmu::sampling::{Commands, Name, Target};

use super::Sink;
use super::running::{BETWEEN_LOOKS, Running, require_initial_pids};
use crate::host::child::spawn;
use crate::host::machine::Machine;
use crate::host::stop::Stop;

const PATIENCE_MILLISECONDS: u16 = 50;

pub fn header(system: &System) -> Result<Header> {
    Ok(windows::header(
        system,
        Machine::read(system)?.field("model name"),
    )?)
}

pub enum Subject<'a> {
    Everything,
    /// With its descendants.
    Command(&'a mut Command),
    Running(&'a Running),
}

/// Records until the subject ends. The status is a command's, if that ended before the time
/// was up or a signal came.
pub fn record(
    system: &System,
    header: &Header,
    stop: &Stop,
    subject: Subject,
    duration: Option<Duration>,
    sink: Sink,
) -> Result<Option<ExitStatus>> {
    let (command, running) = match subject {
        Subject::Everything => (None, None),
        Subject::Command(command) => (Some(command), None),
        Subject::Running(running) => (None, require_initial_pids(system).map(|()| Some(running))?),
    };
    let target = command.as_ref().map_or(Target::All, |_| Target::Programs);
    let mut stream = Stream {
        instance: Instance::open(system, &windows::SETUP)?,
        changes: Changes::since(system, &header.settings)?,
        commands: Commands::start(target).ok(),
        last_name: Name::default(),
        family: None,
        sink,
    };
    let mut child = command.map(spawn).transpose()?;
    stream.family = child.as_ref().map(|child| Family::of(child.id()));
    if running.is_some() {
        stream.family = Some(Family::default());
    }
    let (start, mut status, mut last_look) = (Instant::now(), None, None::<Instant>);
    while status.is_none() && duration.is_none_or(|most| start.elapsed() < most) {
        if let Some(running) = running
            && last_look.is_none_or(|last| last.elapsed() >= BETWEEN_LOOKS)
        {
            let Some(members) = running.members(system)? else {
                break;
            };
            stream.admit(members)?;
            last_look = Some(Instant::now());
        }
        let pipe = stream.instance.as_fd();
        if !stop.wait(pipe, PollFlags::POLLIN, PATIENCE_MILLISECONDS.into())? {
            break;
        }
        stream.drain()?;
        status = child.as_mut().map_or(Ok(None), |child| child.try_wait())?;
    }
    stream.instance.stop()?;
    stream.changes.look();
    stream.drain()?;
    ensure!(
        stream.family.is_none_or(|family| family.unborn.is_none()),
        "the command is not in the trace, which has the pids of the initial pid namespace"
    );
    Ok(status)
}

struct Stream<'a> {
    instance: Instance,
    changes: Changes,
    /// Without them, names stay as the kernel wrote them.
    commands: Option<Commands>,
    last_name: Name,
    family: Option<Family>,
    sink: Sink<'a>,
}

impl Stream<'_> {
    /// Those that have left go only after their last records have been read.
    fn admit(&mut self, members: Vec<u32>) -> Result<()> {
        let family = self.family.get_or_insert_default();
        let members = HashSet::from_iter(members);
        let left = Vec::from_iter(family.alive.difference(&members).copied());
        family.alive.extend(members);
        self.drain()?;
        if let Some(family) = &mut self.family {
            family.alive.retain(|pid| !left.contains(pid));
        }
        Ok(())
    }

    fn drain(&mut self) -> Result<()> {
        self.commands.iter_mut().for_each(Commands::refresh);
        let start = now();
        while let text @ [_, ..] = self.instance.read()? {
            for mut record in windows::records(text)? {
                if self
                    .family
                    .as_mut()
                    .is_none_or(|family| family.owns(&record))
                {
                    self.pass_changes(record.time().unwrap_or(0))?;
                    self.restore_name(&mut record);
                    (self.sink)(record)?;
                }
            }
        }
        self.pass_changes(start)
    }

    fn pass_changes(&mut self, until: u64) -> Result<()> {
        let changes = std::iter::from_fn(|| self.changes.next_by(until));
        changes.map(Record::Setting).try_for_each(&mut self.sink)
    }

    /// The tracepoints have `?` for each byte that is not printable ASCII.
    fn restore_name(&mut self, record: &mut Record) {
        let (Record::Window(Counts {
            tid, time, command, ..
        })
        | Record::ThreadExit(Counts {
            tid, time, command, ..
        })
        | Record::Verdict(Verdict {
            pid: tid,
            time,
            command,
            ..
        })
        | Record::Guard(GuardChange {
            pid: tid,
            time,
            command,
            ..
        })) = record
        else {
            return;
        };
        let Some(commands) = self.commands.as_mut().filter(|_| command.contains('?')) else {
            return;
        };
        let masked = |byte: &u8| {
            if (b' '..=b'~').contains(byte) {
                *byte
            } else {
                b'?'
            }
        };
        let fits = |name: &Name| name.as_bytes().iter().map(masked).eq(command.bytes());
        // A verdict has no tid, but follows its thread's window.
        if let Some(name) = [commands.at(*tid, *time), self.last_name]
            .into_iter()
            .find(fits)
        {
            (self.last_name, *command) = (name, trace::command(name.as_bytes()));
        }
    }
}

/// Some processes and their descendants.
#[derive(Default)]
struct Family {
    /// A command of ours whose fork the trace has yet to show.
    unborn: Option<u32>,
    alive: HashSet<u32>,
}

impl Family {
    fn of(root: u32) -> Self {
        Self {
            unborn: Some(root),
            alive: HashSet::new(),
        }
    }

    fn owns(&mut self, record: &Record) -> bool {
        match record {
            Record::Fork { pid, child_pid, .. } => {
                let is_root = |root: &mut u32| (*pid, *child_pid) == (std::process::id(), *root);
                let is_ours = self.unborn.take_if(is_root).is_some() || self.alive.contains(pid);
                // While the monitor is off, exits go unseen, and a stranger may get one of our pids.
                match is_ours {
                    true => self.alive.insert(*child_pid),
                    false => self.alive.remove(child_pid),
                };
                is_ours
            }
            Record::ProcessExit { pid, .. } => self.alive.remove(pid),
            Record::Window(Counts { pid, .. })
            | Record::ThreadExit(Counts { pid, .. })
            | Record::Verdict(Verdict { pid, .. })
            | Record::Guard(GuardChange { pid, .. })
            | Record::Forget { pid, .. } => self.alive.contains(pid),
            Record::Setting(_) | Record::Lost { .. } => true,
        }
    }
}
