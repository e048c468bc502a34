//! A cgroup of the v2 hierarchy, and its freezer.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Error;

pub(super) const FREEZE: &str = "cgroup.freeze";

/// It undoes its own freezing when it is dropped, and nobody else's.
pub struct Freezer {
    path: PathBuf,
    /// Locked, against a second scheduler.
    folder: File,
    freeze: File,
    events: File,
    /// The last that it wrote was a 1.
    has_frozen: Cell<bool>,
}

impl Freezer {
    /// Refuses a cgroup that someone else has frozen, which must stay so.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let failed = |error: io::Error| Error::Cgroup(path.into(), error);
        let freeze = File::options()
            .read(true)
            .write(true)
            .open(path.join(FREEZE));
        let freezer = Self {
            path: path.into(),
            folder: File::open(path).map_err(failed)?,
            freeze: freeze.map_err(failed)?,
            events: File::open(path.join("cgroup.events")).map_err(failed)?,
            has_frozen: Cell::new(false),
        };
        match freezer.folder.try_lock().is_err() || freezer.is_frozen_by_another() {
            true => Err(Error::Taken(path.into())),
            false => Ok(freezer),
        }
    }

    pub(super) fn is_frozen_by_another(&self) -> bool {
        let mut digit = [0];
        !self.has_frozen.get() && self.freeze.read_at(&mut digit, 0).is_ok() && digit == *b"1"
    }

    /// The command will start in the cgroup, and so will all that it forks.
    pub fn adopt(&self, command: &mut Command) -> Result<(), Error> {
        let members = File::options()
            .write(true)
            .open(self.path.join("cgroup.procs"));
        let members = members.map_err(|error| Error::Cgroup(self.path.clone(), error))?;
        // SAFETY: it makes one system call, and allocates nothing.
        unsafe { command.pre_exec(move || (&members).write_all(b"0")) };
        Ok(())
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn folder(&self) -> &File {
        &self.folder
    }

    /// It does not wait for the processes to stop. A cgroup that has been removed is no error.
    pub fn set_frozen(&self, frozen: bool) -> Result<(), Error> {
        if !self.has_frozen.replace(frozen) && !frozen {
            return Ok(());
        }
        match self.freeze.write_at(if frozen { b"1" } else { b"0" }, 0) {
            Err(error) if self.path.exists() && self.is_populated() => {
                Err(Error::Cgroup(self.path.clone(), error))
            }
            _ => Ok(()),
        }
    }

    fn reports(&self, line: &str) -> bool {
        let mut text = [0; 256];
        let length = self.events.read_at(&mut text, 0).unwrap_or(0);
        text[..length]
            .split(|&byte| byte == b'\n')
            .any(|it| it == line.as_bytes())
    }

    #[must_use]
    pub fn is_populated(&self) -> bool {
        self.reports("populated 1")
    }

    /// Whether every process has stopped.
    #[must_use]
    pub fn is_frozen(&self) -> bool {
        self.reports("frozen 1")
    }

    /// It has `POLLPRI` when one of those two may have changed since it was last asked.
    #[must_use]
    pub fn changes(&self) -> BorrowedFd<'_> {
        self.events.as_fd()
    }
}

impl Drop for Freezer {
    fn drop(&mut self) {
        let _ = self.set_frozen(false);
    }
}
