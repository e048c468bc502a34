//! Finds the chunks in which two images differ, with the widest vectors that the CPU has.

use std::ops::Range;
use std::sync::LazyLock;

use crate::chunk_set::{ChunkSet, Group, PAGE_CHUNKS};
use crate::memory::Chunk;

/// Chunks are first compared this many at once, as most are equal. Images have whole batches.
pub const BATCH: usize = 8;

/// The region now, and as it was at its latest checkpoint.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub live: &'a [Chunk],
    pub saved: &'a [Chunk],
}

type Search = unsafe fn(Pair<'_>, Range<usize>, &mut ChunkSet) -> usize;

impl Pair<'_> {
    pub fn pages(self) -> usize {
        self.live.len().div_ceil(PAGE_CHUNKS)
    }

    /// Adds what differs in these pages to `dirty`, and returns how many of the pages do.
    #[inline]
    pub fn compare(self, pages: Range<usize>, dirty: &mut ChunkSet) -> usize {
        static BEST: LazyLock<Search> = LazyLock::new(|| available().next().unwrap_or(portable));
        // SAFETY: the CPU has its instructions.
        unsafe { BEST(self, pages, dirty) }
    }

    pub fn compare_all(self, dirty: &mut ChunkSet) -> usize {
        self.compare(0..self.pages(), dirty)
    }
}

/// The best first.
fn available() -> impl Iterator<Item = Search> {
    #[cfg(target_arch = "x86_64")]
    let vectors: [(bool, Search); 2] = [
        (is_x86_feature_detected!("avx512f"), x86::avx512),
        (is_x86_feature_detected!("avx2"), x86::avx2),
    ];
    #[cfg(target_arch = "x86_64")]
    let vectors =
        vectors.map(|(has, it)| (has && is_x86_feature_detected!("popcnt")).then_some(it));
    #[cfg(not(target_arch = "x86_64"))]
    let vectors: [Option<Search>; 0] = [];
    vectors.into_iter().flatten().chain([portable as Search])
}

#[inline(always)]
fn search(
    pair: Pair<'_>,
    pages: Range<usize>,
    dirty: &mut ChunkSet,
    differ: impl Fn(&[Chunk], &[Chunk]) -> bool,
) -> usize {
    let mut changed = 0;
    for page in pages {
        let chunks = page * PAGE_CHUNKS..pair.live.len().min((page + 1) * PAGE_CHUNKS);
        let (live, _) = pair.live[chunks.clone()].as_chunks::<BATCH>();
        let (saved, _) = pair.saved[chunks].as_chunks::<BATCH>();
        let mut mask = 0;
        for (batch, (live, saved)) in live.iter().zip(saved).enumerate() {
            if differ(live, saved) {
                let mut bits = 0;
                for bit in 0..BATCH {
                    bits |= u64::from(differ(&live[bit..=bit], &saved[bit..=bit])) << bit;
                }
                mask |= bits << (batch * BATCH);
            }
        }
        if mask != 0 {
            dirty.insert(Group { page, mask });
            changed += 1;
        }
    }
    changed
}

/// The compiler gives it the vectors that every CPU of the architecture has.
fn portable(pair: Pair<'_>, pages: Range<usize>, dirty: &mut ChunkSet) -> usize {
    search(pair, pages, dirty, |live, saved| {
        let [live, saved] = [live, saved].map(bytemuck::cast_slice::<_, u64>);
        live.iter().zip(saved).fold(0, |sum, (a, b)| sum | a ^ b) != 0
    })
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::cast_slice;

    use super::{ChunkSet, Pair, Range, search};

    #[target_feature(enable = "avx512f,popcnt")]
    pub fn avx512(pair: Pair<'_>, pages: Range<usize>, dirty: &mut ChunkSet) -> usize {
        search(pair, pages, dirty, |live, saved| {
            let mut sum = _mm512_setzero_si512();
            for (&a, &b) in cast_slice(live).iter().zip(cast_slice(saved)) {
                sum = _mm512_or_si512(sum, _mm512_xor_si512(a, b));
            }
            _mm512_test_epi64_mask(sum, sum) != 0
        })
    }

    #[target_feature(enable = "avx2,popcnt")]
    pub fn avx2(pair: Pair<'_>, pages: Range<usize>, dirty: &mut ChunkSet) -> usize {
        search(pair, pages, dirty, |live, saved| {
            let mut sum = _mm256_setzero_si256();
            for (&a, &b) in cast_slice(live).iter().zip(cast_slice(saved)) {
                sum = _mm256_or_si256(sum, _mm256_xor_si256(a, b));
            }
            _mm256_testz_si256(sum, sum) == 0
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_vector_finds_any_one_bit_and_nothing_else() {
        let saved = vec![Chunk([0; 8]); PAGE_CHUNKS + BATCH];
        for search in available() {
            for byte in 0..size_of_val(&saved[..]) {
                let mut live = saved.clone();
                bytemuck::cast_slice_mut::<_, u8>(&mut live)[byte] = 1 << (byte % 8);
                let (live, saved) = (&live[..], &saved[..]);
                let mut dirty = ChunkSet::new(live.len()).unwrap();
                // SAFETY: the CPU has its instructions.
                assert_eq!(unsafe { search(Pair { live, saved }, 0..2, &mut dirty) }, 1);
                let found = Vec::from_iter(dirty.groups().flat_map(Group::chunks));
                assert_eq!(found, [byte / 64]);
            }
        }
    }
}
