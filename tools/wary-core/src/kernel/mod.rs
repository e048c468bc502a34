//! The running kernel's side of wary: its files in /proc, /sys, cgroups and tracefs.

mod apply;
pub mod cgroup;
pub mod changes;
pub mod process;
mod system;
pub mod tracefs;

use std::io;
use std::path::PathBuf;

use nix::errno::Errno;

pub use self::apply::{Applied, Refusal};
pub use self::system::{NEXT_EXEC, OWN_LEVEL, Support, System, WARY};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.explanation())]
    Unsupported(Support),
    #[error("this kernel is older than this tool")]
    OlderKernel,
    #[error("the monitor is {0}, so there are no windows (`wary scan` needs no monitor)")]
    NoMonitor(String),
    #[error("/proc is not mounted")]
    NoProc,
    #[error("there is no process {0}, or it is hidden from you")]
    NoProcess(u32),
    #[error("process {0} has no level: it is a kernel thread, or it has ended")]
    NoLevel(u32),
    #[error("cgroup v2 is not mounted: run `mount -t cgroup2 none /sys/fs/cgroup`")]
    NoCgroups,
    #[error("there is no cgroup {0}")]
    NoCgroup(String),
    #[error("a cgroup's path cannot have `..` in it, as {0:?} has")]
    CgroupName(PathBuf),
    #[error("the root cgroup has no level: wary= on the kernel's command line sets that")]
    RootCgroup,
    #[error("the cgroup {0} is another user's")]
    CgroupNotOwned(String),
    #[error(
        "to trust, exempt or lower the cgroup {0} needs CAP_SYS_ADMIN in the initial user namespace"
    )]
    CgroupLowered(String),
    #[error("tracefs is not mounted: run `mount -t tracefs tracefs /sys/kernel/tracing`")]
    NoTracefs,
    #[error("only root may use {}", tracefs::INSTANCES)]
    TracingForbidden,
    #[error("nothing was changed")]
    Undone(#[source] Refusal),
    #[error("could not put back {}", names.join(", "))]
    Stuck {
        names: Vec<&'static str>,
        source: Refusal,
    },
    /// As from a newer kernel.
    #[error("{place} holds what this tool does not know: {text:?}")]
    Unexpected { place: String, text: String },
    #[error("cannot {verb} {}", path.display())]
    Io {
        verb: &'static str,
        path: PathBuf,
        source: io::Error,
    },
    #[error(transparent)]
    Proc(#[from] procfs::ProcError),
}

impl Error {
    fn io(verb: &'static str, path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io {
            verb,
            path: path.into(),
            source,
        }
    }

    pub(crate) fn unexpected(place: impl Into<String>, text: impl Into<String>) -> Self {
        let (place, text) = (place.into(), text.into());
        Self::Unexpected { place, text }
    }
}

pub fn errno(error: &io::Error) -> Errno {
    Errno::from_raw(error.raw_os_error().unwrap_or(0))
}

/// The time on the clock of traces and samples.
pub fn now() -> u64 {
    let time = nix::time::ClockId::CLOCK_MONOTONIC.now();
    time.map_or(0, |time| std::time::Duration::from(time).as_nanos() as u64)
}
