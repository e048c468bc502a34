//! The guest's RAM, as QEMU has mapped it.

use crate::abi;
use std::sync::atomic::{AtomicU64, Ordering};
use wary_model::Memory;

pub struct Ram {
    start: *mut u8,
    low_size: u64,
    high_start: u64,
    high_size: u64,
}

impl Ram {
    pub fn new(machine: &abi::Machine) -> Self {
        let abi::Machine {
            ram: start,
            low_size,
            high_start,
            high_size,
            ..
        } = *machine;
        Self {
            start,
            low_size,
            high_start,
            high_size,
        }
    }

    #[inline]
    fn offset(&self, address: u64) -> Option<u64> {
        if address < self.low_size {
            return Some(address);
        }
        let above = address.checked_sub(self.high_start)?;
        (above < self.high_size).then(|| self.low_size + above)
    }

    #[inline]
    fn word(&self, address: u64) -> Option<&AtomicU64> {
        let offset = self.offset(address & !7)? as usize;
        // SAFETY: the word is aligned and inside RAM, which is never unmapped.
        Some(unsafe { AtomicU64::from_ptr(self.start.add(offset).cast()) })
    }
}

impl Memory for Ram {
    #[inline]
    fn is_ram(&self, address: u64) -> bool {
        self.offset(address).is_some()
    }

    #[inline]
    fn read(&self, address: u64) -> u64 {
        (self.word(address)).map_or(0, |word| u64::from_le(word.load(Ordering::Relaxed)))
    }

    fn write(&mut self, address: u64, value: u64) {
        if let Some(word) = self.word(address) {
            word.store(value.to_le(), Ordering::Relaxed);
        }
    }
}
