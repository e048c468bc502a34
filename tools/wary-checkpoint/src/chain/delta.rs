//! An incremental log: the chunks that changed between two checkpoints, as they were at the second.

use crate::Result;
use crate::chunk_set::{ChunkSet, Group, PAGE_CHUNKS};
use crate::memory::Chunk;

#[derive(Default)]
pub struct Delta {
    pub groups: Vec<Group>,
    /// In the order of the groups.
    chunks: Vec<Chunk>,
}

/// Empties `vector`, and gives it room for `length` items and not much more.
#[inline]
fn refit<T>(vector: &mut Vec<T>, length: usize) -> Result<()> {
    vector.clear();
    if !(length..=2 * length + 4).contains(&vector.capacity()) {
        *vector = Vec::new();
        vector.try_reserve_exact(length + length / 8)?;
    }
    Ok(())
}

impl Delta {
    #[inline]
    pub fn make_room_for(&mut self, dirty: &ChunkSet) -> Result<()> {
        refit(&mut self.groups, dirty.pages())?;
        refit(&mut self.chunks, dirty.chunks())
    }

    /// Copies the dirty chunks, also to `shadow`, while they are in the cache.
    #[inline]
    pub fn fill(&mut self, dirty: &ChunkSet, live: &[Chunk], mut shadow: Option<&mut [Chunk]>) {
        for group in dirty.groups() {
            self.groups.push(group);
            for index in group.chunks() {
                self.chunks.push(live[index]);
                if let Some(shadow) = &mut shadow {
                    shadow[index] = live[index];
                }
            }
        }
    }

    pub fn bytes(&self) -> usize {
        self.groups.capacity() * size_of::<Group>() + self.chunks.capacity() * size_of::<Chunk>()
    }

    #[inline]
    pub fn apply(&self, image: &mut [Chunk]) {
        let mut chunks = self.chunks.iter();
        for group in &self.groups {
            for (index, chunk) in group.chunks().zip(&mut chunks) {
                image[index] = *chunk;
            }
        }
    }

    /// Gives `put` each chunk that it has of those `needed`, which then no longer are.
    #[inline]
    pub fn supply(&self, needed: &mut ChunkSet, mut put: impl FnMut(usize, &Chunk)) {
        let mut first = 0;
        for &group in &self.groups {
            for index in needed.take(group).chunks() {
                let before = group.mask & ((1 << (index % PAGE_CHUNKS)) - 1);
                put(index, &self.chunks[first + before.count_ones() as usize]);
            }
            first += group.mask.count_ones() as usize;
        }
    }
}
