//! A region's checkpoints: a chain of full and incremental logs, of which the oldest is full.
//!
//! `live` is the part of the region that has ever been allocated. It only grows, and beyond it the
//! region and every image are zero.

mod delta;
mod spares;

use std::collections::VecDeque;
use std::fmt;

use crate::chunk_set::{ChunkSet, Group};
use crate::memory::{CHUNK, Chunk, Image};
use crate::{Error, Result};
use delta::Delta;
use spares::Spares;

/// Names a checkpoint of one region. Ids rise from 1, and none is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub u64);

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// The empty region, before any checkpoint.
const BEGINNING: Id = Id(0);
/// What an empty log weighs, in chunks.
const LOG_WEIGHT: u64 = 2;

/// What may differ from the latest checkpoint.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Changes {
    /// The chunks in the dirty set.
    Listed,
    /// The same, but they are so many that copying everything is quicker.
    Many,
    Unknown,
}

enum Content {
    Full(Image),
    Incremental(Delta),
}

struct Log {
    id: Id,
    content: Content,
    /// Of all the incremental logs up to this one, in chunks.
    weight: u64,
    /// The weight from which the next full log is reckoned.
    weight_at_full: u64,
}

impl Log {
    fn image(&self) -> Option<&Image> {
        match &self.content {
            Content::Full(image) => Some(image),
            Content::Incremental(_) => None,
        }
    }
}

pub struct Chain {
    logs: VecDeque<Log>,
    /// The state at the latest checkpoint, for trackers that compare.
    shadow: Option<Image>,
    /// Then the latest log is full, and serves in the shadow's place.
    shadow_is_stale: bool,
    latest_was_whole: bool,
    /// The chunks that every image has.
    capacity: usize,
    last_id: Id,
    spares: Spares,
}

impl Chain {
    pub fn new(capacity: usize, has_shadow: bool) -> Result<Self> {
        let mut logs = VecDeque::new();
        logs.try_reserve(1)?;
        logs.push_back(Log {
            id: BEGINNING,
            content: Content::Full(Image::new(capacity)?),
            weight: 0,
            weight_at_full: 0,
        });
        Ok(Self {
            logs,
            shadow: has_shadow.then(|| Image::new(capacity)).transpose()?,
            shadow_is_stale: false,
            latest_was_whole: false,
            capacity,
            last_id: BEGINNING,
            spares: Spares::default(),
        })
    }

    /// Makes room in every image for an extent of `chunks`, of at most `most`.
    pub fn reserve(&mut self, chunks: usize, most: usize) -> Result<()> {
        if chunks <= self.capacity {
            return Ok(());
        }
        let capacity = chunks.max(2 * self.capacity).min(most);
        self.spares = Spares::default();
        let logged = self
            .logs
            .iter_mut()
            .filter_map(|log| match &mut log.content {
                Content::Full(image) => Some(image),
                Content::Incremental(_) => None,
            });
        logged
            .chain(&mut self.shadow)
            .try_for_each(|image| image.grow(capacity))?;
        self.capacity = capacity;
        Ok(())
    }

    #[inline]
    fn latest(&self) -> &Log {
        &self.logs[self.logs.len() - 1]
    }

    /// The state at the latest checkpoint, if some image has it whole.
    #[inline]
    pub fn saved(&self) -> Option<&[Chunk]> {
        let shadow = self.shadow.as_ref().filter(|_| !self.shadow_is_stale);
        Some(shadow.or_else(|| self.latest().image())?)
    }

    #[inline]
    pub fn position(&self, id: Id) -> Result<usize> {
        let found = self.logs.binary_search_by_key(&id, |log| log.id).ok();
        (found.filter(|_| id != BEGINNING)).ok_or(Error::NoSuchCheckpoint(id))
    }

    /// Whether one more full log would make at most three.
    #[inline]
    pub fn is_short(&self) -> bool {
        self.logs.len() <= 2
    }

    pub fn checkpoints(&self) -> usize {
        self.logs.len() - usize::from(self.logs[0].id == BEGINNING)
    }

    /// The bytes in all logs but the oldest, if the region's extent is that many chunks.
    pub fn logged_bytes(&self, extent: usize) -> usize {
        let bytes = |log: &Log| match &log.content {
            Content::Full(_) => extent * CHUNK,
            Content::Incremental(delta) => delta.bytes(),
        };
        self.logs.iter().skip(1).map(bytes).sum()
    }

    /// Adds a checkpoint, or changes nothing.
    #[inline]
    pub fn push(&mut self, live: &[Chunk], changes: Changes, dirty: &ChunkSet) -> Result<Id> {
        self.logs.try_reserve(1)?;
        let latest = self.latest();
        let weight = latest.weight + dirty.chunks() as u64 + LOG_WEIGHT;
        let weight_at_full = latest.weight_at_full.max(self.logs[0].weight);
        let is_whole = changes != Changes::Listed || dirty.chunks() > live.len() / 2;
        // A full log ends a restore's walk. At this rate, they at most double the chain.
        let image = if is_whole {
            Some(self.spares.image(self.capacity)?)
        } else if weight - weight_at_full > live.len() as u64 {
            self.spares.image(self.capacity).ok()
        } else {
            None
        };

        let (content, weight_at_full) = match image {
            Some(image) => {
                // In a run of dense checkpoints, keeping the shadow would double their cost.
                self.shadow_is_stale |=
                    changes == Changes::Unknown || is_whole && self.latest_was_whole;
                if let Some(shadow) = self.shadow.as_mut().filter(|_| !self.shadow_is_stale) {
                    copy(dirty, live, shadow);
                }
                (Content::Full(image), weight)
            }
            None => (self.increment(live, dirty)?, weight_at_full),
        };
        self.latest_was_whole = is_whole;
        self.last_id.0 += 1;
        let id = self.last_id;
        self.logs.push_back(Log {
            id,
            content,
            weight,
            weight_at_full,
        });
        // It comes last, as the bookkeeping would otherwise wait for its stores.
        if let Some(Content::Full(image)) = self.logs.back_mut().map(|log| &mut log.content) {
            image[..live.len()].copy_from_slice(live);
        }
        Ok(id)
    }

    #[inline]
    fn increment(&mut self, live: &[Chunk], dirty: &ChunkSet) -> Result<Content> {
        let mut delta = self.spares.delta();
        delta.make_room_for(dirty)?;
        self.refresh_shadow(live);
        delta.fill(dirty, live, self.shadow.as_deref_mut());
        Ok(Content::Incremental(delta))
    }

    #[inline]
    fn refresh_shadow(&mut self, live: &[Chunk]) {
        if std::mem::take(&mut self.shadow_is_stale)
            && let Some(shadow) = &mut self.shadow
        {
            shadow[..live.len()].copy_from_slice(live);
        }
    }

    /// Makes `live` what it was at the log at `position`, and drops the logs after that.
    pub fn restore(
        &mut self,
        position: usize,
        live: &mut [Chunk],
        changes: Changes,
        needed: &mut ChunkSet,
    ) {
        let mut needs_all = changes != Changes::Listed;
        let is_latest = position + 1 == self.logs.len();
        if let Some(saved) = self.saved().filter(|_| is_latest) {
            if needs_all {
                live.copy_from_slice(&saved[..live.len()]);
            } else {
                copy(needed, saved, live);
            }
            return;
        }

        let mut passed_a_full_log = false;
        for log in self.logs.drain(position + 1..) {
            match &log.content {
                Content::Full(_) => passed_a_full_log = true,
                Content::Incremental(delta) => {
                    delta.groups.iter().for_each(|&it| needed.insert(it))
                }
            }
            self.spares.keep(log.content);
        }
        if passed_a_full_log {
            // Or a program that keeps coming back here would pay for a full log each time.
            self.logs[position].weight_at_full = self.logs[position].weight;
            needs_all = true;
        }
        if let Some(image) = self.logs[position].image().filter(|_| needs_all) {
            live.copy_from_slice(&image[..live.len()]);
            self.shadow_is_stale = true;
            return;
        }
        if needs_all {
            needed.insert_range(0..live.len());
        }
        self.walk_back(live, needed);
        self.shadow_is_stale = false;
    }

    /// The backward restore: each chunk comes from the newest log that has it, and is written once.
    fn walk_back(&mut self, live: &mut [Chunk], needed: &mut ChunkSet) {
        let mut shadow = self.shadow.as_deref_mut();
        let mut put = |index: usize, chunk: &Chunk| {
            live[index] = *chunk;
            if let Some(shadow) = &mut shadow {
                shadow[index] = *chunk;
            }
        };
        for log in self.logs.iter().rev() {
            match &log.content {
                _ if needed.chunks() == 0 => return,
                Content::Incremental(delta) => delta.supply(needed, &mut put),
                Content::Full(image) => {
                    let (image, rest) = (&image[..], needed.groups().flat_map(Group::chunks));
                    return rest.for_each(|index| put(index, &image[index]));
                }
            }
        }
    }

    /// Makes the log at `position` the oldest, by folding those before it into a full one.
    #[inline]
    pub fn forget_before(&mut self, position: usize) {
        let mut earlier = self.logs.range(..=position);
        let last_full = earlier.rposition(|log| log.image().is_some()).unwrap_or(0);
        for count in 0..position {
            let Some(mut oldest) = self.logs.pop_front() else {
                return;
            };
            let next = &mut self.logs[0].content;
            if let (Content::Full(image), Content::Incremental(delta)) =
                (&mut oldest.content, &next)
                && count >= last_full
            {
                delta.apply(image);
                std::mem::swap(&mut oldest.content, next);
            }
            self.spares.keep(oldest.content);
        }
    }
}

#[inline]
fn copy(chunks: &ChunkSet, from: &[Chunk], to: &mut [Chunk]) {
    for group in chunks.groups() {
        group.chunks().for_each(|index| to[index] = from[index]);
    }
}
