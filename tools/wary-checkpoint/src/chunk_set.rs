//! A bitmap of a region's chunks, whose cost follows what is in it and not the region's size.

use std::ops::Range;

use crate::Result;
use crate::memory::Zeroed;

/// The chunks that one word of the bitmap covers. They make up 4 KiB.
pub const PAGE_CHUNKS: usize = 64;

/// Some chunks of one page.
#[derive(Clone, Copy)]
pub struct Group {
    pub page: usize,
    pub mask: u64,
}

impl Group {
    #[inline]
    pub fn chunks(self) -> impl Iterator<Item = usize> {
        let mut rest = self.mask;
        std::iter::from_fn(move || {
            let bit = (rest != 0).then(|| rest.trailing_zeros() as usize)?;
            rest &= rest - 1;
            Some(self.page * PAGE_CHUNKS + bit)
        })
    }
}

/// All its room is mapped at the start, so that nothing about a restore can fail.
pub struct ChunkSet {
    masks: Zeroed<u64>,
    /// The first `listed` are the pages whose mask has been set.
    pages: Zeroed<u32>,
    listed: usize,
    chunks: usize,
}

impl ChunkSet {
    pub fn new(chunks: usize) -> Result<Self> {
        let pages = chunks.div_ceil(PAGE_CHUNKS);
        Ok(Self {
            masks: Zeroed::new(pages)?,
            pages: Zeroed::new(pages)?,
            listed: 0,
            chunks: 0,
        })
    }

    pub fn chunks(&self) -> usize {
        self.chunks
    }

    pub fn pages(&self) -> usize {
        self.listed
    }

    #[inline]
    pub fn insert(&mut self, Group { page, mask }: Group) {
        let old = self.masks[page];
        if old == 0 && mask != 0 {
            self.pages[self.listed] = page as u32;
            self.listed += 1;
        }
        self.masks[page] = old | mask;
        self.chunks += (mask & !old).count_ones() as usize;
    }

    #[inline]
    pub fn insert_range(&mut self, chunks: Range<usize>) {
        let mut first = chunks.start;
        while first < chunks.end {
            let (page, bit) = (first / PAGE_CHUNKS, first % PAGE_CHUNKS);
            let count = (chunks.end - first).min(PAGE_CHUNKS - bit);
            let mask = u64::MAX >> (PAGE_CHUNKS - count) << bit;
            self.insert(Group { page, mask });
            first += count;
        }
    }

    /// Removes those of these chunks that it has, and returns them. Until the set is cleared,
    /// nothing may be inserted again.
    #[inline]
    pub fn take(&mut self, Group { page, mask }: Group) -> Group {
        let mask = self.masks[page] & mask;
        self.masks[page] &= !mask;
        self.chunks -= mask.count_ones() as usize;
        Group { page, mask }
    }

    #[inline]
    pub fn groups(&self) -> impl Iterator<Item = Group> {
        let masks = &self.masks[..];
        self.pages[..self.listed].iter().map(move |&page| Group {
            page: page as usize,
            mask: masks[page as usize],
        })
    }

    #[inline]
    pub fn clear(&mut self) {
        let masks = &mut self.masks[..];
        for &page in &self.pages[..self.listed] {
            masks[page as usize] = 0;
        }
        (self.listed, self.chunks) = (0, 0);
    }
}
