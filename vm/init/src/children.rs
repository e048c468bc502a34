//! Starting, reaping and ending processes.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{self, Command, ExitStatus};
use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::{Process, all_processes};
use wary_steps::GUEST_FOLDER;

use crate::{Result, debian, in_guest, is_service};

pub const PAUSE: Duration = Duration::from_millis(1);
pub const EVERYONE: Pid = Pid::from_raw(-1);

/// A command with a guest's environment, or on the host with the one that the lab gave.
pub fn command(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    if in_guest() {
        command.env_clear().envs([
            (
                "PATH",
                if is_service() {
                    debian::PATH
                } else {
                    "/usr/local/bin:/bin"
                },
            ),
            ("HOME", "/root"),
            ("LAB", GUEST_FOLDER),
        ]);
    }
    command
}

/// The status that a shell gives a command that does not start.
pub fn status_of_failure(error: &io::Error) -> i32 {
    match error.kind() {
        ErrorKind::NotFound => 127,
        _ => 126,
    }
}

/// Any child that has ended, with its status as a shell gives it. Fails if there is no child.
pub fn reap(wait: bool) -> nix::Result<Option<(u32, i32)>> {
    let (mut raw, options) = (0, if wait { 0 } else { libc::WNOHANG });
    // SAFETY: `raw` outlives the call. nix's own refuses a death by a real-time signal.
    let pid = Errno::result(unsafe { libc::waitpid(-1, &raw mut raw, options) })?;
    let status = ExitStatus::from_raw(raw);
    let status = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok((pid > 0).then(|| (pid.cast_unsigned(), status.unwrap_or_default())))
}

pub fn processes() -> impl Iterator<Item = Process> {
    all_processes().into_iter().flatten().flatten()
}

/// Kills the children, whose own then become children, until there are none.
pub fn end_descendants() {
    let me = process::id().cast_signed();
    loop {
        match reap(false) {
            Err(_) => return,
            Ok(Some(_)) => continue,
            Ok(None) => {}
        }
        let stats = processes().filter_map(|process| process.stat().ok());
        let children = stats.filter(|stat| stat.ppid == me);
        let killed =
            Vec::from_iter(children.map(|it| kill(Pid::from_raw(it.pid), Signal::SIGKILL)));
        // What sudo started is out of reach.
        if !killed.is_empty() && killed.iter().all(|it| *it == Err(Errno::EPERM)) {
            return;
        }
        sleep(PAUSE);
    }
}

pub struct User {
    name: String,
    pub id: u32,
    group: u32,
    home: String,
}

impl User {
    /// Not by `getpwnam`: before glibc 2.34 that loads a library which a guest lacks.
    pub fn named(name: &str) -> Result<Self> {
        let parse = |line: &str| match Vec::from_iter(line.split(':'))[..] {
            [found, _, id, group, _, home, _] if found == name => Some(Self {
                name: name.into(),
                id: id.parse().ok()?,
                group: group.parse().ok()?,
                home: home.into(),
            }),
            _ => None,
        };
        let user = fs::read_to_string("/etc/passwd")?.lines().find_map(parse);
        Ok(user.ok_or_else(|| format!("there is no user `{name}`"))?)
    }

    pub fn runs(&self, command: &mut Command) {
        let (name, home) = (&self.name, &self.home);
        command.uid(self.id).gid(self.group);
        command.envs([("USER", name), ("LOGNAME", name), ("HOME", home)]);
    }
}

/// A nameless file for a command's output. Unlike a pipe it needs no reader, which would disturb
/// a timing, and it lasts for a daemon that the command leaves.
#[derive(Clone)]
pub struct Output(Arc<File>);

impl Output {
    pub fn new() -> io::Result<Self> {
        const NAME: &str = ".output";
        let mut options = File::options();
        let file = options.read(true).append(true).create(true).open(NAME)?;
        fs::remove_file(NAME)?;
        // Opening /dev/stdout opens the file anew, as the command's user.
        file.set_permissions(Permissions::from_mode(0o666))?;
        Ok(Self(Arc::new(file)))
    }

    pub fn writer(&self) -> io::Result<File> {
        self.0.try_clone()
    }

    pub fn add_line(&self, line: &str) -> io::Result<()> {
        writeln!(&*self.0, "{line}")
    }

    /// Its last `most` bytes, and how many come before them.
    pub fn end(&self, most: u64) -> io::Result<(String, u64)> {
        let length = self.0.metadata()?.len();
        let cut = length.saturating_sub(most);
        let mut bytes = vec![0; (length - cut) as usize];
        self.0.read_exact_at(&mut bytes, cut)?;
        Ok((String::from_utf8_lossy(&bytes).into_owned(), cut))
    }
}
