//! The two probes, and the clock that they read.

use std::arch::x86_64::{_mm_clflush, _mm_lfence, _mm_mfence, _rdtsc};
use std::hint::black_box;
use std::num::NonZeroUsize;

use anyhow::{Context, Result};
use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous};

use super::LARGE;

const LINE: usize = 64;
const PAGE: usize = 4096;

pub fn reload() -> Result<Box<dyn FnMut()>> {
    let pages = vec![1_u8; 48 * (PAGE + LINE)];
    Ok(Box::new(move || {
        for line in pages.iter().step_by(PAGE + LINE) {
            // SAFETY: every x86-64 CPU has the instruction, and the line is ours.
            unsafe { _mm_clflush(line) };
            time_load(line);
        }
    }))
}

pub fn walk() -> Result<Box<dyn FnMut()>> {
    let (zeros, pages) = (zeros()?, LARGE / PAGE);
    Ok(Box::new(move || {
        (0..pages).for_each(|n| time_load(&zeros[n * 9 % pages * PAGE]))
    }))
}

/// The time-stamp counter.
pub fn ticks() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe { _rdtsc() }
}

fn zeros() -> Result<&'static [u8]> {
    let length = NonZeroUsize::new(LARGE).context("no memory was asked for")?;
    // SAFETY: the kernel chooses the address, and the mapping is never changed or removed.
    unsafe {
        let start = mmap_anonymous(None, length, ProtFlags::PROT_READ, MapFlags::MAP_PRIVATE)?;
        Ok(std::slice::from_raw_parts(start.as_ptr().cast(), LARGE))
    }
}

fn time_load(byte: &u8) {
    // SAFETY: every x86-64 CPU has these instructions, and the byte is ours.
    unsafe {
        _mm_mfence();
        let start = _rdtsc();
        _mm_lfence();
        std::ptr::read_volatile(byte);
        _mm_lfence();
        black_box(_rdtsc() - start);
    }
}
