use std::io;

use crate::{Id, MOST_BYTES};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// After any of these, the region and its checkpoints are as they were.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a region has from 1 to {MOST_BYTES} bytes, not {0}")]
    Size(usize),
    #[error("the system has no memory for this")]
    OutOfMemory,
    #[error("the region has no room for {0} more bytes")]
    RegionFull(usize),
    #[error(
        "the region has no checkpoint {0}: it may have been forgotten, or dropped by a restore"
    )]
    NoSuchCheckpoint(Id),
    #[error("this block is not allocated: it may have been freed, or rolled back")]
    NoSuchBlock,
    #[error("the range is not inside the block or the region")]
    OutOfBounds,
    #[error("{need}: {cause}")]
    Unavailable {
        need: &'static str,
        cause: io::Error,
    },
}

impl Error {
    pub(crate) fn lacks<E: Into<io::Error>>(need: &'static str) -> impl Fn(E) -> Self {
        move |cause| Self::Unavailable {
            need,
            cause: cause.into(),
        }
    }
}

impl From<std::collections::TryReserveError> for Error {
    fn from(_: std::collections::TryReserveError) -> Self {
        Self::OutOfMemory
    }
}
