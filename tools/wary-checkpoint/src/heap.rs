//! A region's allocator. All its state is in the region, so it rolls back with the blocks.
//!
//! The region is a row of 16-byte units. The first ones hold the top and the heads of the free
//! lists, which go by size. Each block has one unit before it, with its size and its neighbour's.

use std::ops::Range;

use crate::chunk_set::ChunkSet;
use crate::memory::{CHUNK, Chunk};
use crate::{Error, Result};

const UNIT: usize = 16;
const UNIT_WORDS: usize = UNIT / size_of::<u32>();
/// The first block's header. Its bytes then start a chunk.
const FIRST: u32 = 19;
/// What a region needs besides the bytes of one block.
pub const OVERHEAD: usize = (FIRST as usize + 1) * UNIT;
/// A free block has its header and its links.
const SMALLEST: u32 = 2;
const NONE: u32 = 0;

// Words at the start of the region. Each is zero while it is empty.
const USED_UNITS: usize = 0;
const LAST_BLOCK_UNITS: usize = 1;
const LISTS_IN_USE: [usize; 2] = [2, 3];
const HEADS: usize = 4;

/// Words of a block, from its header on.
#[derive(Clone, Copy)]
enum Field {
    Units,
    UnitsBefore,
    /// Bytes beyond those that were asked for.
    Slack,
    /// Tells an allocated block's header from any other bytes.
    Seal,
    Next,
    Previous,
}
use Field::*;

/// Names an allocation. It is a number, so that blocks can hold the names of others. None is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Block(pub u32);

impl Block {
    /// The one whose bytes would start this far into the region.
    pub(crate) fn at(offset: usize) -> Result<Self> {
        let unit = u32::try_from(offset / UNIT).ok();
        let unit = unit.filter(|_| offset.is_multiple_of(UNIT));
        unit.map(Self).ok_or(Error::NoSuchBlock)
    }
}

fn seal(header: u32) -> u32 {
    header.wrapping_mul(0x9E37_79B1) | 1
}

/// There are two lists for each power of two.
fn list_of(units: u32) -> usize {
    let power = units.ilog2();
    (2 * power + (units >> (power - 1) & 1)) as usize
}

#[inline]
fn word(header: u32, field: Field) -> usize {
    header as usize * UNIT_WORDS + field as usize
}

/// The bytes of an allocated block.
#[inline]
pub fn find(region: &[Chunk], block: Block) -> Result<Range<usize>> {
    let words: &[u32] = bytemuck::cast_slice(region);
    let (header, top) = (block.0.wrapping_sub(1), FIRST + words[USED_UNITS]);
    if !(FIRST..top).contains(&header) || words[word(header, Seal)] != seal(header) {
        return Err(Error::NoSuchBlock);
    }
    let end = header as usize + words[word(header, Units)] as usize;
    let bytes =
        block.0 as usize * UNIT..(end * UNIT).wrapping_sub(words[word(header, Slack)] as usize);
    let is_sound = bytes.start <= bytes.end && bytes.end <= top as usize * UNIT;
    is_sound.then_some(bytes).ok_or(Error::NoSuchBlock)
}

pub struct Heap<'a> {
    words: &'a mut [u32],
    /// Told of each write, for trackers that would not see it.
    marks: Option<&'a mut ChunkSet>,
}

impl<'a> Heap<'a> {
    pub fn new(region: &'a mut [Chunk], marks: Option<&'a mut ChunkSet>) -> Self {
        let words = bytemuck::cast_slice_mut(region);
        Self { words, marks }
    }

    fn get(&self, header: u32, field: Field) -> u32 {
        self.words[word(header, field)]
    }

    fn set(&mut self, header: u32, field: Field, value: u32) {
        self.write(word(header, field), value);
    }

    fn write(&mut self, word: usize, value: u32) {
        self.words[word] = value;
        if let Some(marks) = &mut self.marks {
            let chunk = word * size_of::<u32>() / CHUNK;
            marks.insert_range(chunk..chunk + 1);
        }
    }

    fn top(&self) -> u32 {
        FIRST + self.words[USED_UNITS]
    }

    /// Where the last block ends.
    pub fn used_bytes(&self) -> usize {
        self.top() as usize * UNIT
    }

    /// Leaves the block's bytes as they were.
    pub fn alloc(&mut self, bytes: usize) -> Result<Block> {
        let units = u32::try_from(bytes.div_ceil(UNIT).max(1) + 1).ok();
        let header = units.and_then(|units| {
            let roomy = self.head_of_a_list_above(units);
            let reused = roomy.or_else(|| self.fit_in_own_list(units, 4));
            let header = reused.map(|header| self.take(header, units));
            let header = header.or_else(|| self.take_from_top(units));
            header.or_else(|| Some(self.take(self.fit_in_own_list(units, usize::MAX)?, units)))
        });
        let header = header.ok_or(Error::RegionFull(bytes))?;
        let room = (self.get(header, Units) as usize - 1) * UNIT;
        self.set(header, Slack, (room - bytes) as u32);
        self.set(header, Seal, seal(header));
        Ok(Block(header + 1))
    }

    fn head_of_a_list_above(&self, units: u32) -> Option<u32> {
        let [low, high] = LISTS_IN_USE.map(|word| u64::from(self.words[word]));
        let above = (high << 32 | low) & !1 << list_of(units);
        (above != 0).then(|| self.words[HEADS + above.trailing_zeros() as usize])
    }

    fn fit_in_own_list(&self, units: u32, tries: usize) -> Option<u32> {
        let head = Some(self.words[HEADS + list_of(units)]).filter(|&head| head != NONE);
        let next = |&header: &u32| Some(self.get(header, Next)).filter(|&next| next != NONE);
        let mut list = std::iter::successors(head, next).take(tries);
        list.find(|&header| self.get(header, Units) >= units)
    }

    /// Takes a free block, and gives back what is beyond `units`.
    fn take(&mut self, header: u32, units: u32) -> u32 {
        self.unlink(header);
        let rest = self.get(header, Units) - units;
        if rest >= SMALLEST {
            self.resize(header, units);
            self.resize(header + units, rest);
            self.link(header + units);
        }
        header
    }

    fn take_from_top(&mut self, units: u32) -> Option<u32> {
        let header = self.top();
        let fits = |&end: &u32| end as usize * UNIT_WORDS <= self.words.len();
        let end = header.checked_add(units).filter(fits)?;
        self.write(USED_UNITS, end - FIRST);
        self.set(header, UnitsBefore, self.words[LAST_BLOCK_UNITS]);
        self.resize(header, units);
        Some(header)
    }

    /// The block must be allocated. It merges with its free neighbours.
    pub fn free(&mut self, block: Block) {
        let mut header = block.0 - 1;
        let mut end = header + self.get(header, Units);
        self.set(header, Seal, 0);
        if end != self.top() && self.get(end, Seal) == 0 {
            self.unlink(end);
            end += self.get(end, Units);
        }
        let before = header - self.get(header, UnitsBefore);
        if before != header && self.get(before, Seal) == 0 {
            self.unlink(before);
            header = before;
        }
        if end == self.top() {
            self.write(USED_UNITS, header - FIRST);
            self.write(LAST_BLOCK_UNITS, self.get(header, UnitsBefore));
        } else {
            self.resize(header, end - header);
            self.link(header);
        }
    }

    /// Also tells whatever comes after the block.
    fn resize(&mut self, header: u32, units: u32) {
        self.set(header, Units, units);
        if header + units == self.top() {
            self.write(LAST_BLOCK_UNITS, units);
        } else {
            self.set(header + units, UnitsBefore, units);
        }
    }

    fn link(&mut self, header: u32) {
        let list = list_of(self.get(header, Units));
        let next = self.words[HEADS + list];
        self.set(header, Seal, 0);
        self.set(header, Next, next);
        self.set(header, Previous, NONE);
        if next != NONE {
            self.set(next, Previous, header);
        }
        self.set_head(list, header);
    }

    fn unlink(&mut self, header: u32) {
        let (next, previous) = (self.get(header, Next), self.get(header, Previous));
        if next != NONE {
            self.set(next, Previous, previous);
        }
        if previous != NONE {
            self.set(previous, Next, next);
        } else {
            self.set_head(list_of(self.get(header, Units)), next);
        }
    }

    fn set_head(&mut self, list: usize, header: u32) {
        self.write(HEADS + list, header);
        let (word, bit) = (LISTS_IN_USE[list / 32], list % 32);
        let others = self.words[word] & !(1 << bit);
        self.write(word, others | u32::from(header != NONE) << bit);
    }
}
