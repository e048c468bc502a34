//! The kernel's soft-dirty bits, which are read from `pagemap` and cleared for the whole process.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;

use anyhow::Result;
use memmap2::MmapMut;

use super::{Method, PAGE, backup};

const SOFT_DIRTY: u64 = 1 << 55;

pub struct SoftDirty {
    live: MmapMut,
    saved: MmapMut,
    entries: Vec<u64>,
    pagemap: File,
    clear_refs: File,
}

impl SoftDirty {
    pub fn new(bytes: usize) -> Result<Option<Self>> {
        let Ok(clear_refs) = File::options().write(true).open("/proc/self/clear_refs") else {
            return Ok(None);
        };
        let mut method = Self {
            live: MmapMut::map_anon(bytes)?,
            saved: backup(bytes)?,
            entries: vec![0; bytes.div_ceil(PAGE)],
            pagemap: File::open("/proc/self/pagemap")?,
            clear_refs,
        };
        // A kernel without them takes the same requests, and never sets the bit.
        method.live[0] = 1;
        method.checkpoint()?;
        Ok((method.saved[0] == 1).then_some(method))
    }

    fn each_page(&mut self, copy: impl Fn(&mut [u8], &mut [u8])) -> Result<()> {
        let first = self.live.as_ptr().addr() / PAGE * size_of::<u64>();
        (self.pagemap).read_exact_at(bytemuck::cast_slice_mut(&mut self.entries), first as u64)?;
        let pages = self.live.chunks_mut(PAGE).zip(self.saved.chunks_mut(PAGE));
        for ((live, saved), entry) in pages.zip(&self.entries) {
            if entry & SOFT_DIRTY != 0 {
                copy(live, saved);
            }
        }
        Ok(self.clear_refs.write_all(b"4")?)
    }
}

impl Method for SoftDirty {
    fn start(&mut self) -> *mut u8 {
        self.live.as_mut_ptr()
    }

    fn checkpoint(&mut self) -> Result<()> {
        self.each_page(|live, saved| saved.copy_from_slice(live))
    }

    fn restore(&mut self) -> Result<()> {
        self.each_page(|live, saved| live.copy_from_slice(saved))
    }
}
