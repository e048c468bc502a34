//! Checkpoints of a region of memory that save only what has changed, and restores that are exact.
//!
//! ```
//! use wary_checkpoint::{Region, Tracker};
//!
//! let mut region = Region::new(1 << 20, Tracker::default())?;
//! let score = region.alloc(8)?;
//! region.bytes_mut(score)?[0] = 1;
//! let saved = region.checkpoint()?;
//!
//! region.bytes_mut(score)?[0] = 2;
//! region.free(score)?;
//! region.restore(saved)?;
//! assert_eq!(region.bytes(score)?[0], 1);
//! # Ok::<(), wary_checkpoint::Error>(())
//! ```
//!
//! It needs nothing of wary's kernel, and must not know it. `include/wary_checkpoint.h` is its C API.

mod c_api;
mod chain;
mod chunk_set;
mod compare;
mod error;
mod heap;
mod memory;
mod region;
pub mod stores;
mod tracker;

pub use chain::Id;
pub use error::{Error, Result};
pub use heap::Block;
pub use region::{MOST_BYTES, Region, Statistics};
pub use tracker::Tracker;
