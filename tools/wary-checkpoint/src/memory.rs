//! Memory straight from the kernel, which takes no room until it is written.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::slice;

use bytemuck::{Pod, Zeroable};
use memmap2::{Advice, MmapMut, MmapOptions, RemapOptions};

use crate::{Error, Result};

/// What is tracked and saved as one: a cache line.
#[repr(C, align(64))]
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
pub struct Chunk(pub [u64; 8]);

pub const CHUNK: usize = size_of::<Chunk>();

/// A region, or a whole copy of one.
pub type Image = Zeroed<Chunk>;

pub struct Zeroed<T>(MmapMut, PhantomData<T>);

impl<T: Pod> Zeroed<T> {
    pub fn new(length: usize) -> Result<Self> {
        // Reserved, a large region's mappings could add up to more than a fork is allowed.
        let map = MmapOptions::new()
            .len(length * size_of::<T>())
            .no_reserve_swap()
            .map_anon();
        Ok(Self(map.or(Err(Error::OutOfMemory))?, PhantomData))
    }

    /// It may move.
    pub fn grow(&mut self, length: usize) -> Result<()> {
        let bytes = self.0.len().max(length * size_of::<T>());
        // SAFETY: the mapping is anonymous, so what it gains is zeros.
        unsafe { self.0.remap(bytes, RemapOptions::new().may_move(true)) }
            .or(Err(Error::OutOfMemory))
    }

    /// For what is about to be written whole. It is only a hint.
    pub fn prefer_huge_pages(&self) {
        const WORTHWHILE: usize = 4 << 20;
        if self.0.len() >= WORTHWHILE {
            let _ = self.0.advise(Advice::HugePage);
        }
    }
}

impl<T: Pod> Deref for Zeroed<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: it starts on a page, and any bytes are a `T`. A checked cast would show in a profile.
        unsafe { slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / size_of::<T>()) }
    }
}

impl<T: Pod> DerefMut for Zeroed<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above.
        unsafe {
            slice::from_raw_parts_mut(self.0.as_mut_ptr().cast(), self.0.len() / size_of::<T>())
        }
    }
}

/// Tells a forked child that the descriptors which it inherited still watch its parent.
pub struct ForkWitness(MmapMut);

impl ForkWitness {
    pub fn new() -> Result<Self> {
        let mut page = MmapMut::map_anon(1).or(Err(Error::OutOfMemory))?;
        // SAFETY: the page is this mapping's own, and the advice changes it only in a child.
        let advised =
            unsafe { nix::libc::madvise(page.as_mut_ptr().cast(), 1, nix::libc::MADV_WIPEONFORK) };
        nix::errno::Errno::result(advised).map_err(Error::lacks("MADV_WIPEONFORK is needed"))?;
        page[0] = 1;
        Ok(Self(page))
    }

    pub fn is_in_a_child(&self) -> bool {
        // SAFETY: the mapping has this byte.
        unsafe { self.0.as_ptr().read_volatile() == 0 }
    }
}
