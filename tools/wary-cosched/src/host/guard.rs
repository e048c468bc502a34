//! A second process, which thaws the groups if the scheduler dies or is late.
//!
//! It reads a line of [`Orders`], and then deadlines. The end of its input is the scheduler's.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command, Stdio};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{getppid, setsid};
use serde::{Deserialize, Serialize};

use super::freezer::FREEZE;
use crate::Set;

/// A scheduler that was late may freeze a group and then stop again, so thawing is repeated.
const AGAIN: Duration = Duration::from_millis(20);
const BETWEEN_REMOVALS: Duration = Duration::from_secs(1);

/// Whoever kills every process of this program kills the guard too. So its parent is a shell,
/// which then thaws all. Paths are in the environment, where `pkill -f` does not look.
const PARENT: &str = r#"trap '' HUP INT QUIT TERM
"$PROGRAM" thaw && exit
exec <&-
printf '%s\n' "$FREEZERS" | while IFS= read -r file; do echo 0 >"$file"; done"#;

#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub cgroups: Vec<PathBuf>,
    /// A cgroup that the scheduler made, to remove once it is empty.
    pub made: Option<PathBuf>,
    /// The guard moves to the first that takes it, to outlive a killing of the scheduler's cgroup.
    pub refuges: Vec<PathBuf>,
}

pub struct Guard(Child);

impl Guard {
    /// This program must call [`serve`] when its argument is `thaw`. It returns once that is ready.
    pub fn start(orders: &Orders) -> io::Result<Self> {
        let files = orders
            .cgroups
            .iter()
            .map(|it| it.join(FREEZE).display().to_string());
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", PARENT])
            .env("PROGRAM", format!("/proc/{}/exe", process::id()))
            .env("FREEZERS", Vec::from_iter(files).join("\n"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        // SAFETY: it makes one system call, which leaves the scheduler's terminal and process group.
        unsafe { shell.pre_exec(|| Ok(setsid().map(drop)?)) };
        let mut guard = Self(shell.spawn()?);
        guard.send(format!("{}\n", serde_json::to_string(orders)?).as_bytes())?;
        let mut answer = guard.0.stdout.take().ok_or(ErrorKind::BrokenPipe)?;
        answer.read_exact(&mut [0]).map(|()| guard)
    }

    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0
            .stdin
            .as_mut()
            .ok_or(ErrorKind::BrokenPipe)?
            .write_all(bytes)
    }

    /// Before these groups are frozen, and after any others are thawed. It replaces the last deadline.
    pub(super) fn thaw_in(&mut self, seconds: f64, groups: Set) -> io::Result<()> {
        self.send(
            [seconds.max(0.0).to_bits(), groups.0]
                .map(u64::to_ne_bytes)
                .as_flattened(),
        )
    }
}

pub fn serve(input: File, mut answer: impl Write) -> io::Result<()> {
    nix::sys::prctl::set_name(c"thaw")?;
    let (mut line, parent) = (String::new(), getppid());
    BufReader::new(&input).read_line(&mut line)?;
    let orders: Orders = serde_json::from_str(&line)?;
    // Held open, so that a new cgroup of the same name is never touched.
    let open = |cgroup: &PathBuf| File::options().write(true).open(cgroup.join(FREEZE));
    let freezers: Vec<File> = orders.cgroups.iter().map(open).collect::<io::Result<_>>()?;
    let thaw = |groups: Set| {
        groups
            .iter()
            .flat_map(|it| freezers.get(it))
            .for_each(|it| drop(it.write_at(b"0", 0)))
    };
    for pid in [parent.to_string(), "0".into()] {
        let _ = orders
            .refuges
            .iter()
            .find(|it| fs::write(it.join("cgroup.procs"), &pid).is_ok());
    }
    answer.write_all(b"\n").and_then(|()| answer.flush())?;

    let (mut patience, mut frozen, mut message) = (None::<Duration>, Set::default(), [[0; 8]; 2]);
    loop {
        let files = &mut [PollFd::new(input.as_fd(), PollFlags::POLLIN)];
        match ppoll(files, patience.map(Into::into), None) {
            Ok(0) => {
                thaw(frozen);
                patience = Some(AGAIN);
            }
            Err(_) => {}
            Ok(_) if (&input).read_exact(message.as_flattened_mut()).is_err() => break,
            Ok(_) => {
                patience = Duration::try_from_secs_f64(f64::from_ne_bytes(message[0])).ok();
                frozen = Set(u64::from_ne_bytes(message[1]));
            }
        }
    }
    thaw(frozen);
    // The shell must not act any more, and the wait below may be long.
    if getppid() == parent {
        kill(parent, Signal::SIGKILL)?;
    }
    let is_busy =
        |made: &&PathBuf| remove(made).is_err_and(|it| it.kind() == ErrorKind::ResourceBusy);
    while orders.made.as_ref().filter(is_busy).is_some() {
        std::thread::sleep(BETWEEN_REMOVALS);
    }
    Ok(())
}

/// With the cgroups under it. It fails while any has a process.
pub fn remove(cgroup: &Path) -> io::Result<()> {
    let entries = cgroup.read_dir()?.flatten();
    for below in entries.filter(|it| it.file_type().is_ok_and(|it| it.is_dir())) {
        // One that stays keeps its parent busy.
        let _ = remove(&below.path());
    }
    fs::remove_dir(cgroup)
}
