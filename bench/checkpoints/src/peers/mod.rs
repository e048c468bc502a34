//! The methods that are timed: the library's trackers, and what a program would do without them.
//!
//! The library and `copy` keep two checkpoints. The other two keep only one, which favours them.

mod mprotect;
mod soft_dirty;

use anyhow::{Context, Result};
use memmap2::{Advice, MmapMut};
use wary_checkpoint::{Error, Id, Region, Tracker};

pub const NAMES: [&str; 8] = [
    "copy",
    "mprotect",
    "soft-dirty",
    "default",
    "full",
    "compare",
    "pages",
    "marked",
];
const PAGE: usize = 4096;

pub trait Method {
    fn start(&mut self) -> *mut u8;
    fn checkpoint(&mut self) -> Result<()>;
    /// To the latest checkpoint.
    fn restore(&mut self) -> Result<()>;

    fn needs_marks(&self) -> bool {
        false
    }

    fn mark(&mut self, _word: *const u8) {}
}

/// The inner error says why this machine lacks the method.
pub fn open(name: &str, bytes: usize) -> Result<Result<Box<dyn Method>, String>> {
    Ok(Ok(match name {
        "copy" => Box::new(Copy {
            live: MmapMut::map_anon(bytes)?,
            saved: [backup(bytes)?, backup(bytes)?],
        }),
        "mprotect" => Box::new(mprotect::Mprotect::new(bytes)?),
        "soft-dirty" => match soft_dirty::SoftDirty::new(bytes)? {
            Some(method) => Box::new(method),
            None => return Ok(Err("the kernel has no soft-dirty bits".into())),
        },
        _ => {
            let known = || format!("{name:?} is none of {}", NAMES.join(", "));
            match Tracked::new(name.parse().with_context(known)?, bytes) {
                Err(lack @ Error::Unavailable { .. }) => return Ok(Err(lack.to_string())),
                tracked => Box::new(tracked?),
            }
        }
    }))
}

/// In huge pages where it can be, as the library's full logs are.
fn backup(bytes: usize) -> Result<MmapMut> {
    let map = MmapMut::map_anon(bytes)?;
    let _ = map.advise(Advice::HugePage);
    Ok(map)
}

struct Copy {
    live: MmapMut,
    /// The latest first.
    saved: [MmapMut; 2],
}

impl Method for Copy {
    fn start(&mut self) -> *mut u8 {
        self.live.as_mut_ptr()
    }

    fn checkpoint(&mut self) -> Result<()> {
        self.saved.swap(0, 1);
        self.saved[0].copy_from_slice(&self.live);
        Ok(())
    }

    fn restore(&mut self) -> Result<()> {
        self.live.copy_from_slice(&self.saved[0]);
        Ok(())
    }
}

struct Tracked {
    region: Region,
    start: *mut u8,
    latest: Id,
    is_marked: bool,
}

impl Tracked {
    fn new(tracker: Tracker, bytes: usize) -> Result<Self, Error> {
        let mut region = Region::new(bytes, tracker)?;
        let block = region.alloc(bytes)?;
        Ok(Self {
            start: region.as_ptr(block)?,
            latest: region.checkpoint()?,
            is_marked: tracker == Tracker::Marked,
            region,
        })
    }
}

impl Method for Tracked {
    fn start(&mut self) -> *mut u8 {
        self.start
    }

    fn checkpoint(&mut self) -> Result<()> {
        self.region.forget_before(self.latest)?;
        self.latest = self.region.checkpoint()?;
        Ok(())
    }

    fn restore(&mut self) -> Result<()> {
        Ok(self.region.restore(self.latest)?)
    }

    fn needs_marks(&self) -> bool {
        self.is_marked
    }

    fn mark(&mut self, word: *const u8) {
        self.region.mark(word, 8).expect("it is in the block");
    }
}
