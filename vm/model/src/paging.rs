//! The page tables of long mode, with four or five levels, and Arm's for 4K pages and 48 bits.

use crate::{PAGE_BITS, spec::PageSize};

const PRESENT: u64 = 1;
const WRITABLE: u64 = 1 << 1;
const USER: u64 = 1 << 2;
const ACCESSED_OR_DIRTY: u64 = 3 << 5;
const LARGE: u64 = 1 << 7;
const GLOBAL: u64 = 1 << 8;
const NO_EXECUTE: u64 = 1 << 63;
const ARM_TABLE_OR_PAGE: u64 = 1 << 1;
const ARM_USER: u64 = 1 << 6;
const ARM_READ_ONLY: u64 = 1 << 7;
const ARM_NOT_GLOBAL: u64 = 1 << 11;
const ARM_KERNEL_CANNOT_RUN: u64 = 1 << 53;
const ARM_USER_CANNOT_RUN: u64 = 1 << 54;
pub const ARM_FRAME: u64 = 0x0000_FFFF_FFFF_F000;
pub const FRAME: u64 = 0x000F_FFFF_FFFF_F000;

/// The guest's physical memory.
pub trait Memory {
    fn is_ram(&self, address: u64) -> bool;
    /// The eight bytes at an aligned address, or zero outside RAM.
    fn read(&self, address: u64) -> u64;
    /// The same for writing. Nothing happens outside RAM.
    fn write(&mut self, address: u64, word: u64);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Load,
    Store,
    Fetch,
}

#[derive(Clone, Copy, Debug)]
pub struct Access {
    /// Linear.
    pub address: u64,
    pub kind: Kind,
    pub user: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Mapping {
    frame: u64,
    /// WRITABLE, USER and NO_EXECUTE, each set if some level forbids that use.
    forbidden: u64,
    leaf: u64,
    leaf_address: u64,
    pub size: PageSize,
    pub is_global: bool,
}

impl Mapping {
    #[inline]
    pub fn physical(&self, address: u64) -> u64 {
        self.frame | address & ((1 << self.size.bits()) - 1)
    }

    #[inline]
    pub fn allows(&self, access: Access) -> bool {
        let needed = match access.kind {
            Kind::Load => 0,
            Kind::Store => WRITABLE,
            Kind::Fetch => NO_EXECUTE,
        };
        self.forbidden & (needed | (u64::from(access.user) * USER)) == 0
    }

    #[inline]
    pub fn leaf_is_unchanged(&self, memory: &impl Memory) -> bool {
        (memory.read(self.leaf_address) ^ self.leaf) & !ACCESSED_OR_DIRTY == 0
    }
}

/// Calls `visit` with the physical address of each entry that it reads.
pub fn walk(
    memory: &impl Memory,
    root: u64,
    levels: u32,
    address: u64,
    mut visit: impl FnMut(u64),
) -> Option<Mapping> {
    let (mut table, mut forbidden) = (root, 0);
    for level in (0..levels).rev() {
        let shift = PAGE_BITS + 9 * level;
        let entry_address = table + (address >> shift & 511) * 8;
        visit(entry_address);
        let entry = memory.read(entry_address);
        if entry & PRESENT == 0 {
            break;
        }
        forbidden |= !entry & (WRITABLE | USER) | entry & NO_EXECUTE;
        table = entry & FRAME;
        if level == 0 || entry & LARGE != 0 {
            return Some(Mapping {
                frame: table >> shift << shift,
                forbidden,
                leaf: entry,
                leaf_address: entry_address,
                is_global: entry & GLOBAL != 0,
                size: *PageSize::ALL.get(level as usize)?,
            });
        }
    }
    None
}

/// As [`walk`]. Only a leaf's permissions count: Linux forbids nothing more above it.
pub fn walk_arm(
    memory: &impl Memory,
    root: u64,
    address: u64,
    mut visit: impl FnMut(u64),
) -> Option<Mapping> {
    let mut table = root;
    for level in (0..4).rev() {
        let shift = PAGE_BITS + 9 * level;
        let leaf_address = table + (address >> shift & 511) * 8;
        visit(leaf_address);
        let entry = memory.read(leaf_address);
        let has = |bit: u64| entry & bit != 0;
        if !has(PRESENT) {
            break;
        }
        table = entry & ARM_FRAME;
        if level == 0 || !has(ARM_TABLE_OR_PAGE) {
            let cannot_run = match has(ARM_USER) {
                true => ARM_USER_CANNOT_RUN,
                false => ARM_KERNEL_CANNOT_RUN,
            };
            return Some(Mapping {
                frame: table >> shift << shift,
                forbidden: (u64::from(has(ARM_READ_ONLY)) * WRITABLE)
                    | (u64::from(!has(ARM_USER)) * USER)
                    | (u64::from(has(cannot_run)) * NO_EXECUTE),
                leaf: entry,
                leaf_address,
                is_global: !has(ARM_NOT_GLOBAL),
                size: *PageSize::ALL.get(level as usize)?,
            });
        }
    }
    None
}
