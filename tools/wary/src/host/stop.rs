//! Waiting that a signal, or a reader's leaving, can end.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use anyhow::Result;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::SignalFd;
use procfs::process::Process;

pub struct Stop {
    signals: SignalFd,
    watches_stdout: bool,
}

/// It can be read once a signal has come.
impl AsFd for Stop {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.signals.as_fd()
    }
}

impl Stop {
    /// From here on, the usual signals end a wait and not the process.
    pub fn on_signals() -> Result<Self> {
        // A blocked signal is delivered even if it is ignored, as nohup's is.
        let ignored = Process::myself()?.stat()?.sigignore;
        let usual = [
            Signal::SIGHUP,
            Signal::SIGINT,
            Signal::SIGQUIT,
            Signal::SIGTERM,
        ];
        let is_heeded = |signal: &Signal| ignored & (1 << (*signal as u32 - 1)) == 0;
        let signals = SigSet::from_iter(usual.into_iter().filter(is_heeded));
        signals.thread_block()?;
        Ok(Self {
            signals: SignalFd::new(&signals)?,
            watches_stdout: false,
        })
    }

    /// If `output` is `-`, the leaving of standard output's reader ends a wait too.
    pub fn writing_to(mut self, output: impl AsRef<Path>) -> Self {
        self.watches_stdout = output.as_ref() == Path::new("-");
        self
    }

    /// Takes a signal that has come. One from the terminal is left out, since children get it too.
    pub fn take_sent(&self) -> Result<Option<Signal>> {
        if !self.was_signalled()? {
            return Ok(None);
        }
        let sent = self
            .signals
            .read_signal()?
            .filter(|it| it.ssi_code != nix::libc::SI_KERNEL);
        Ok(sent
            .map(|it| Signal::try_from(it.ssi_signo as i32))
            .transpose()?)
    }

    pub fn was_signalled(&self) -> Result<bool> {
        Ok(!self.pause(0)?)
    }

    /// False if it is time to stop.
    pub fn pause(&self, milliseconds: u16) -> Result<bool> {
        self.wait(self.signals.as_fd(), PollFlags::POLLIN, milliseconds.into())
    }

    /// False if it is time to stop.
    pub fn until_ready(&self, file: BorrowedFd, ready: PollFlags) -> Result<bool> {
        self.wait(file, ready, PollTimeout::NONE)
    }

    pub fn wait(&self, file: BorrowedFd, ready: PollFlags, most: PollTimeout) -> Result<bool> {
        let stdout = io::stdout();
        let mut files = [
            PollFd::new(file, ready),
            PollFd::new(self.signals.as_fd(), PollFlags::POLLIN),
            // A pipe with no reader reports an error without being asked.
            PollFd::new(stdout.as_fd(), PollFlags::empty()),
        ];
        let files = &mut files[..2 + usize::from(self.watches_stdout)];
        while let Err(errno) = poll(files, most) {
            if errno != Errno::EINTR {
                return Err(errno.into());
            }
        }
        Ok(files[1..].iter().all(|file| file.any() == Some(false)))
    }
}
