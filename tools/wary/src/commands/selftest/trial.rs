//! What all the checks of one run share.

use std::io::ErrorKind;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::poll::{PollFlags, PollTimeout};
use nix::sys::prctl::set_child_subreaper;
use nix::sys::signal::{SigHandler, Signal, signal};
use wary_core::kernel::cgroup::Cgroup;
use wary_core::kernel::{NEXT_EXEC, OWN_LEVEL, System};
use wary_core::level::{Level, Policy};

use crate::host::machine::Machine;
use crate::host::stop::Stop;

/// The rest of the minute is for clearing up.
const MOST_SECONDS: u64 = 55;

pub struct Trial<'a> {
    pub system: &'a System,
    pub machine: &'a Machine,
    pub mode: String,
    pub own_level: Level,
    /// Whether the kernel lets the caller grant a level.
    pub is_root: bool,
    stop: Stop,
    deadline: Instant,
}

impl<'a> Trial<'a> {
    /// Fails unless wary is on, and no cgroup sets the level.
    pub fn begin(system: &'a System, machine: &'a Machine) -> Result<Self> {
        system.require_wary()?;
        if let Some((policy, cgroup)) = Cgroup::own(system).map(|own| own.in_effect()) {
            ensure!(
                policy == Policy::Default,
                "the cgroup {cgroup} makes the checks {policy}: run them outside it, as with \
                 `systemd-run --scope --slice=selftest wary selftest`"
            );
        }
        // This asks for what an exec gets anyway.
        let is_root = match system.write(NEXT_EXEC, "none") {
            Ok(()) => true,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => false,
            Err(error) => return Err(error).context(format!("cannot write {NEXT_EXEC}")),
        };
        // Subjects are orphans, which we must adopt and wait for even if our caller ignores this.
        set_child_subreaper(true)?;
        // SAFETY: it installs no handler.
        unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        Ok(Self {
            system,
            machine,
            mode: system.value("mode")?,
            own_level: system.parsed(OWN_LEVEL)?,
            is_root,
            stop: Stop::on_signals()?,
            deadline: Instant::now() + Duration::from_secs(MOST_SECONDS),
        })
    }

    pub fn is_strict(&self) -> bool {
        self.mode == "strict"
    }

    pub fn was_interrupted(&self) -> Result<bool> {
        self.stop.was_signalled()
    }

    /// Fails at a signal, and once the run's time is up.
    pub fn until_readable(&self, file: BorrowedFd) -> Result<()> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        let most = PollTimeout::try_from(left + Duration::from_millis(1))?;
        let goes_on = self.stop.wait(file, PollFlags::POLLIN, most)?;
        ensure!(goes_on, "interrupted");
        ensure!(
            Instant::now() < self.deadline,
            "the run's {MOST_SECONDS} seconds are up: try again when the machine is less busy"
        );
        Ok(())
    }
}
