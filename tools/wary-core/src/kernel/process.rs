//! What /proc says of a process's level.

use std::collections::HashMap;
use std::io::Read;

use procfs::process::{self as proc, Status};
use procfs::{FromRead, ProcResult};
use serde::Serialize;

use super::{Error, Result, System, cgroup};
use crate::level::Level;
use crate::place::Place;
use crate::text::printable;

#[derive(Debug, Serialize)]
pub struct Process {
    pub pid: u32,
    pub level: Level,
    pub reason: String,
    /// The highest of its threads'. The kernel shows it to administrators alone.
    pub score: Option<u64>,
    /// The effective one.
    pub uid: u32,
    pub command: String,
    /// The reason of a verdict that was not enforced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<String>,
    /// Whether it has the mitigations of the isolated for a while, although it is trusted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub guarded: bool,
    #[serde(flatten)]
    pub place: Place,
    /// One that has the address space: the first thread may have ended.
    #[serde(skip)]
    pub live_thread: u32,
}

/// A file that holds a process's name. That may be any bytes, which procfs's readers refuse.
struct Bytes(Vec<u8>);

impl FromRead for Bytes {
    fn from_read<R: Read>(mut file: R) -> ProcResult<Self> {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok(Self(bytes))
    }
}

fn open(system: &System, id: u32) -> ProcResult<proc::Process> {
    proc::Process::new_with_root(system.path(format!("/proc/{id}")))
}

/// Of a thread that still exists.
pub fn status(system: &System, tid: u32) -> Option<Status> {
    let Bytes(bytes) = open(system, tid).ok()?.read("status").ok()?;
    Status::from_read(String::from_utf8_lossy(&bytes).as_bytes()).ok()
}

/// Of a thread that still exists.
pub fn name(system: &System, tid: u32) -> Option<Vec<u8>> {
    let Bytes(mut name) = open(system, tid).ok()?.read("comm").ok()?;
    name.pop_if(|last| *last == b'\n');
    Some(name)
}

/// A process and all its descendants. `None` once it has ended.
pub fn family(system: &System, pid: u32) -> Result<Option<Vec<u32>>> {
    let mut children = HashMap::<u32, Vec<u32>>::new();
    let mut is_alive = false;
    for process in proc::all_processes_with_root(system.path("/proc"))?.flatten() {
        let Ok(stat) = process.stat() else { continue };
        // A first thread that has ended shows as a zombie while the others run.
        is_alive |= stat.pid as u32 == pid && (stat.state != 'Z' || stat.num_threads > 1);
        let siblings = children.entry(stat.ppid as u32).or_default();
        siblings.push(stat.pid as u32);
    }
    let (mut family, mut due) = (Vec::new(), vec![pid]);
    while let Some(parent) = due.pop() {
        family.push(parent);
        due.extend(children.remove(&parent).unwrap_or_default());
    }
    Ok(is_alive.then_some(family))
}

/// Every process that has a level and that the caller may see, by pid.
pub fn all(system: &System) -> Result<Vec<Process>> {
    let processes = proc::all_processes_with_root(system.path("/proc"))?.flatten();
    let found = processes.filter_map(|process| read(system, &process).transpose());
    let mut found = found.collect::<Result<Vec<_>>>()?;
    found.sort_by_key(|process| process.pid);
    Ok(found)
}

pub fn one(system: &System, pid: u32) -> Result<Process> {
    let process = open(system, pid).map_err(|_| Error::NoProcess(pid))?;
    read(system, &process)?.ok_or_else(|| match status(system, pid) {
        Some(_) => Error::NoLevel(pid),
        None => Error::NoProcess(pid),
    })
}

/// A process or thread may end at any point here, which is no error.
fn read(system: &System, process: &proc::Process) -> Result<Option<Process>> {
    let (pid, mut found) = (process.pid as u32, None::<Process>);
    let threads = process.tasks().into_iter().flatten().flatten();
    for Bytes(status) in threads.filter_map(|thread| thread.read("status").ok()) {
        let status = String::from_utf8_lossy(&status);
        let Some(line) = status.lines().find_map(|line| line.strip_prefix("Wary:")) else {
            continue;
        };
        let seen = parse(pid, line, &Status::from_read(status.as_bytes())?);
        let seen = seen.ok_or_else(|| Error::unexpected(format!("/proc/{pid}/status"), line))?;
        let score = seen.score;
        let process = found.get_or_insert(seen);
        if score.is_none() {
            // All else is the same for every thread.
            break;
        }
        process.score = process.score.max(score);
    }
    let command = found
        .as_ref()
        .and_then(|_| name(system, pid))
        .map(printable);
    Ok(found.zip(command).map(|(process, command)| {
        let path = cgroup::path_of(system, process.live_thread);
        let place = path.map(|path| Place::of(&path)).unwrap_or_default();
        Process {
            command,
            place,
            ..process
        }
    }))
}

fn parse(pid: u32, line: &str, status: &Status) -> Option<Process> {
    let mut words = line.split_whitespace();
    let level = words.next()?.parse().ok()?;
    let field = |name| words.clone().find_map(|word| word.strip_prefix(name));
    Some(Process {
        pid,
        level,
        reason: field("reason=")?.to_owned(),
        score: field("score=").map(str::parse).transpose().ok()?,
        uid: status.euid,
        command: String::new(),
        verdict: field("verdict=").map(String::from),
        guarded: field("guarded=") == Some("1"),
        place: Place::default(),
        live_thread: status.pid as u32,
    })
}
