//! A region: its memory and allocator, its tracker, and its chain of checkpoints.

use std::ops::Range;

use crate::chain::{Chain, Changes};
use crate::chunk_set::ChunkSet;
use crate::compare::{BATCH, Pair};
use crate::heap::{self, Heap};
use crate::memory::{CHUNK, Image};
use crate::tracker::Watcher;
use crate::{Block, Error, Id, Result, Tracker};

/// The largest region: 32 GiB.
pub const MOST_BYTES: usize = 1 << 35;

/// Memory that can be put back as it was. It never moves, and starts on a page.
///
/// Nothing may be writing to it during a checkpoint or a restore: no other thread, and no I/O
/// that is still in flight. Regions share nothing, so threads can use theirs freely.
pub struct Region {
    // Before `memory`, so that it stops watching first.
    watcher: Watcher,
    memory: Image,
    /// The chunks that have ever been allocated, in whole batches. The rest are zero.
    extent: usize,
    /// What is known to have changed since the latest checkpoint.
    dirty: ChunkSet,
    chain: Chain,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    /// Those that can be restored.
    pub checkpoints: usize,
    /// What they take, besides the oldest.
    pub logged_bytes: usize,
    /// How often the `pebs` tracker has asked its records what had changed.
    pub traces: u64,
    /// How often they did not account for every store, so that it compared everything.
    pub fallbacks: u64,
}

fn whole_batches(bytes: usize) -> usize {
    bytes.div_ceil(CHUNK).next_multiple_of(BATCH)
}

impl Region {
    /// It has room for one block of `bytes`. Each further block needs 16 bytes more than its
    /// size, rounded up to 16. Memory is used only as it is written.
    pub fn new(bytes: usize, tracker: Tracker) -> Result<Self> {
        if !(1..=MOST_BYTES).contains(&bytes) {
            return Err(Error::Size(bytes));
        }
        let capacity = whole_batches(bytes + heap::OVERHEAD);
        let memory = Image::new(capacity)?;
        let extent = whole_batches(heap::OVERHEAD);
        Ok(Self {
            extent,
            dirty: ChunkSet::new(capacity)?,
            chain: Chain::new(extent, tracker.compares())?,
            watcher: Watcher::new(tracker, &memory)?,
            memory,
        })
    }

    fn heap(&mut self) -> Heap<'_> {
        let marks = self.watcher.needs_marks().then_some(&mut self.dirty);
        Heap::new(&mut self.memory, marks)
    }

    /// A block of zeros, aligned to 16 bytes. The same calls from the same state give the same block.
    pub fn alloc(&mut self, bytes: usize) -> Result<Block> {
        // It may come from the top, after a header and before some slack.
        let (top, capacity) = (self.heap().used_bytes(), self.memory.len());
        if bytes <= capacity * CHUNK - top {
            (self.chain).reserve(whole_batches(top + bytes + CHUNK).min(capacity), capacity)?;
        }
        let mut heap = self.heap();
        let (block, used) = (heap.alloc(bytes)?, heap.used_bytes());
        let Range { start, end } = heap::find(&self.memory, block)?;
        let untouched = (self.extent * CHUNK).clamp(start, end);
        self.extent = self.extent.max(whole_batches(used));
        self.clear(start..untouched);
        self.watcher.allocated(untouched..end);
        Ok(block)
    }

    /// Pages that were never written still take no memory afterwards.
    fn clear(&mut self, bytes: Range<usize>) {
        static ZEROS: [u8; 4096] = [0; _];
        for start in bytes.clone().step_by(ZEROS.len()) {
            let piece = start..bytes.end.min(start + ZEROS.len());
            if !ZEROS.starts_with(&self.contents()[piece.clone()]) {
                self.write(piece).fill(0);
            }
        }
    }

    pub fn free(&mut self, block: Block) -> Result<()> {
        heap::find(&self.memory, block)?;
        self.heap().free(block);
        Ok(())
    }

    #[inline]
    pub fn bytes(&self, block: Block) -> Result<&[u8]> {
        Ok(&bytemuck::cast_slice(&self.memory)[heap::find(&self.memory, block)?])
    }

    /// Under `marked`, this marks the whole block.
    #[inline]
    pub fn bytes_mut(&mut self, block: Block) -> Result<&mut [u8]> {
        Ok(self.hand_out(heap::find(&self.memory, block)?))
    }

    /// Under `marked`, this marks only that part of the block.
    #[inline]
    pub fn part_mut(&mut self, block: Block, part: Range<usize>) -> Result<&mut [u8]> {
        let whole = heap::find(&self.memory, block)?;
        if part.start > part.end || part.end > whole.len() {
            return Err(Error::OutOfBounds);
        }
        Ok(self.hand_out(whole.start + part.start..whole.start + part.end))
    }

    /// All that has ever been allocated, with the allocator's own state.
    pub fn contents(&self) -> &[u8] {
        bytemuck::cast_slice(&self.memory[..self.extent])
    }

    /// For writes that go around this API. Under `marked`, each needs a [`Region::mark`].
    pub fn as_ptr(&mut self, block: Block) -> Result<*mut u8> {
        let start = heap::find(&self.memory, block)?.start;
        Ok(self.memory.as_mut_ptr().cast::<u8>().wrapping_add(start))
    }

    /// The block that `as_ptr` gave this pointer for.
    pub fn block_at(&self, pointer: *const u8) -> Result<Block> {
        let block = Block::at(self.offset_of(pointer))?;
        heap::find(&self.memory, block).and(Ok(block))
    }

    fn offset_of(&self, pointer: *const u8) -> usize {
        pointer.addr().wrapping_sub(self.memory.as_ptr().addr())
    }

    /// Reports a write, just before it or at any time until the next checkpoint or restore.
    /// Only `marked` and `pebs` need this.
    #[inline]
    pub fn mark(&mut self, pointer: *const u8, bytes: usize) -> Result<()> {
        let start = self.offset_of(pointer);
        let end = start.checked_add(bytes);
        let end = end.filter(|&end| end <= self.extent * CHUNK);
        self.write(start..end.ok_or(Error::OutOfBounds)?);
        Ok(())
    }

    /// Under `pebs`, says whether this thread's stores are traced. At first they are.
    /// While they are not, the region behaves as under `marked`. Other trackers ignore this.
    pub fn set_tracing(&mut self, on: bool) {
        self.watcher.set_tracing(on);
    }

    #[inline]
    fn hand_out(&mut self, bytes: Range<usize>) -> &mut [u8] {
        if self.watcher.is_tracing() {
            &mut bytemuck::cast_slice_mut(&mut self.memory)[bytes]
        } else {
            self.write(bytes)
        }
    }

    #[inline]
    fn write(&mut self, bytes: Range<usize>) -> &mut [u8] {
        if self.watcher.needs_marks() && !bytes.is_empty() {
            (self.dirty).insert_range(bytes.start / CHUNK..bytes.end.div_ceil(CHUNK));
        }
        &mut bytemuck::cast_slice_mut(&mut self.memory)[bytes]
    }

    /// Runs `work` on what has changed, without tracing the library's own stores.
    #[inline]
    fn with_changes<T>(&mut self, work: impl FnOnce(&mut Self, Changes) -> T) -> T {
        let was_tracing = self.watcher.is_tracing();
        self.watcher.set_tracing(false);
        let live = &self.memory[..self.extent];
        let saved = self.chain.saved().unwrap_or_default();
        let changes =
            self.watcher
                .find(Pair { live, saved }, self.chain.is_short(), &mut self.dirty);
        let result = work(self, changes);
        self.watcher.set_tracing(was_tracing);
        result
    }

    pub fn checkpoint(&mut self) -> Result<Id> {
        self.with_changes(|region, changes| {
            let live = &region.memory[..region.extent];
            // After a failure, the next checkpoint still knows what this one found.
            let id = region.chain.push(live, changes, &region.dirty)?;
            region.dirty.clear();
            Ok(id)
        })
    }

    /// Later checkpoints go, and this one stays. It needs no memory, so only a bad id fails.
    pub fn restore(&mut self, id: Id) -> Result<()> {
        let position = self.chain.position(id)?;
        self.with_changes(|region, changes| {
            let live = &mut region.memory[..region.extent];
            (region.chain).restore(position, live, changes, &mut region.dirty);
            region.dirty.clear();
        });
        Ok(())
    }

    /// Frees the checkpoints that are older than this one.
    pub fn forget_before(&mut self, id: Id) -> Result<()> {
        self.chain.forget_before(self.chain.position(id)?);
        Ok(())
    }

    /// It takes time for each checkpoint that is kept.
    pub fn statistics(&self) -> Statistics {
        let (traces, fallbacks) = self.watcher.traces_and_fallbacks();
        Statistics {
            checkpoints: self.chain.checkpoints(),
            logged_bytes: self.chain.logged_bytes(self.extent),
            traces,
            fallbacks,
        }
    }
}
