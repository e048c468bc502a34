//! One CPU's TLBs, and the rules that fill and invalidate them (Intel SDM, volume 3, "Paging").
//! Arm's ASIDs take the place of PCIDs.
//!
//! A translation is dropped only when those rules or the lack of room demand it.
//! So an invalidation that the guest forgets shows as a stale hit.

use crate::{
    Access, Count, Counts, Kind, Memory, Spec,
    paging::{self, Mapping},
    pipeline::State,
    spec::Vendor,
    tlb::{Entry, Tlb},
};

const CR0_PAGING: u64 = 1 << 31;
const CR3_PCID: u64 = 0xFFF;
const CR3_NO_FLUSH: u64 = 1 << 63;
const CR4_PAE: u64 = 1 << 5;
const CR4_GLOBAL_PAGES: u64 = 1 << 7;
const CR4_FIVE_LEVELS: u64 = 1 << 12;
const CR4_PCIDS: u64 = 1 << 17;
const CR4_SMEP: u64 = 1 << 20;
const ARM_UPPER_HALF: u64 = 1 << 55;

pub struct Mmu {
    instruction: Tlb,
    data: Tlb,
    second_level: Tlb,
    root: u64,
    /// On Arm, the table for the upper half of the addresses. `root` is for the lower.
    upper_root: Option<u64>,
    pcid: u16,
    cr4: u64,
    second_level_latency: u64,
    pub second_level_stalls: u64,
}

impl Mmu {
    pub fn new(spec: &Spec) -> Self {
        Self {
            instruction: Tlb::new(&spec.tlbs.instruction),
            data: Tlb::new(&spec.tlbs.data),
            second_level: Tlb::new(&spec.tlbs.second_level),
            root: 0,
            upper_root: (spec.vendor == Vendor::Arm).then_some(0),
            pcid: 0,
            cr4: 0,
            second_level_latency: spec.latency.second_level_tlb.get(),
            second_level_stalls: 0,
        }
    }

    #[inline]
    fn first_level(&mut self, kind: Kind) -> &mut Tlb {
        if kind == Kind::Fetch {
            &mut self.instruction
        } else {
            &mut self.data
        }
    }

    /// The physical address of an access. A page walk reads its entries through `read_entry`.
    #[inline]
    pub fn translate(
        &mut self,
        memory: &impl Memory,
        access: Access,
        counts: &mut Counts,
        read_entry: impl FnMut(u64, &mut Counts),
    ) -> Option<u64> {
        let pcid = self.pcid;
        if let Some(&entry) = self.first_level(access.kind).find(access.address, pcid)
            && entry.mapping.allows(access)
            && self.looks_current(memory, &entry)
        {
            return Some(entry.mapping.physical(access.address));
        }
        self.translate_slowly(memory, access, counts, read_entry)
    }

    #[inline(never)]
    fn translate_slowly(
        &mut self,
        memory: &impl Memory,
        access: Access,
        counts: &mut Counts,
        mut read_entry: impl FnMut(u64, &mut Counts),
    ) -> Option<u64> {
        let Access { address, kind, .. } = access;
        let pcid = self.pcid;
        let mut cached = self.first_level(kind).find(address, pcid).copied();
        if cached.is_none() {
            self.ask_second_level(kind, counts);
            cached = self.second_level.find(address, pcid).copied();
            if let Some(entry) = cached {
                self.first_level(kind).insert(entry);
            }
        }
        if let Some(entry) = cached {
            if entry.mapping.allows(access) {
                if self.looks_current(memory, &entry) || self.tables_agree(memory, &entry, access) {
                    return Some(entry.mapping.physical(address));
                }
                counts[Count::StaleTlbHits] += 1;
            }
            self.invlpg(address);
        }

        counts[walks(kind)] += 1;
        let mapping = self.walk(memory, address, |entry| read_entry(entry, counts))?;
        let global =
            mapping.is_global && (self.cr4 & CR4_GLOBAL_PAGES != 0 || self.upper_root.is_some());
        let entry = Entry::new(address, mapping, self.root, pcid, global);
        self.second_level.insert(entry);
        self.first_level(kind).insert(entry);
        Some(mapping.physical(address))
    }

    fn ask_second_level(&mut self, kind: Kind, counts: &mut Counts) {
        counts.stall(State::translating(kind), self.second_level_latency);
        self.second_level_stalls += self.second_level_latency;
    }

    /// The page tables refused an access. A CPU whose TLB allowed it would not have asked them.
    pub fn page_fault(
        &mut self,
        memory: &impl Memory,
        access: Access,
        counts: &mut Counts,
        mut read_entry: impl FnMut(u64, &mut Counts),
    ) {
        let Access { address, kind, .. } = access;
        let pcid = self.pcid;
        let cached = self.first_level(kind).find(address, pcid).copied();
        if let Some(entry) = cached.or_else(|| self.second_level.find(address, pcid).copied()) {
            if entry.mapping.allows(access) && !self.tables_agree(memory, &entry, access) {
                counts[Count::StaleTlbHits] += 1;
            }
            self.invlpg(address);
        } else {
            self.ask_second_level(kind, counts);
            counts[walks(kind)] += 1;
            self.walk(memory, address, |entry| read_entry(entry, counts));
        }
    }

    fn walk(&self, memory: &impl Memory, address: u64, visit: impl FnMut(u64)) -> Option<Mapping> {
        if let Some(upper) = self.upper_root {
            let root = if address & ARM_UPPER_HALF != 0 {
                upper
            } else {
                self.root
            };
            return paging::walk_arm(memory, root, address, visit);
        }
        let levels = if self.cr4 & CR4_FIVE_LEVELS != 0 {
            5
        } else {
            4
        };
        paging::walk(memory, self.root, levels, address, visit)
    }

    /// A quick test, made on every hit. It overlooks a change to an upper level alone.
    #[inline]
    fn looks_current(&self, memory: &impl Memory, entry: &Entry) -> bool {
        (entry.global || entry.root == self.root) && entry.mapping.leaf_is_unchanged(memory)
    }

    fn tables_agree(&self, memory: &impl Memory, entry: &Entry, access: Access) -> bool {
        let physical = entry.mapping.physical(access.address);
        self.walk(memory, access.address, |_| {})
            .is_some_and(|now| now.allows(access) && now.physical(access.address) == physical)
    }

    pub fn write_cr0(&mut self, value: u64) {
        if value & CR0_PAGING == 0 {
            self.remove_all(|_| true);
        }
    }

    pub fn write_cr3(&mut self, value: u64) {
        let tagged = self.cr4 & CR4_PCIDS != 0;
        self.root = value & paging::FRAME;
        self.pcid = if tagged { (value & CR3_PCID) as u16 } else { 0 };
        if !tagged || value & CR3_NO_FLUSH == 0 {
            let pcid = self.pcid;
            self.remove_all(|entry| !entry.global && entry.pcid == pcid);
        }
    }

    pub fn write_cr4(&mut self, value: u64) {
        let changed = self.cr4 ^ value;
        self.cr4 = value;
        if value & CR4_PCIDS == 0 {
            self.pcid = 0;
        }
        if changed & (CR4_GLOBAL_PAGES | CR4_PCIDS & !value) != 0 {
            self.remove_all(|_| true);
        } else if changed & (CR4_PAE | CR4_SMEP & value) != 0 {
            let pcid = self.pcid;
            self.remove_all(|entry| entry.pcid == pcid);
        }
    }

    pub fn invlpg(&mut self, address: u64) {
        let pcid = self.pcid;
        self.remove_page(address, |entry| entry.serves(pcid));
    }

    pub fn invpcid(&mut self, kind: u8, pcid: u16, address: u64) {
        let of_that_pcid = |entry: &Entry| !entry.global && entry.pcid == pcid;
        match kind {
            0 => self.remove_page(address, of_that_pcid),
            1 => self.remove_all(of_that_pcid),
            2 => self.remove_all(|_| true),
            _ => self.remove_all(|entry| !entry.global),
        }
    }

    /// The ASID is TTBR1's, as Linux asks.
    pub fn write_ttbrs(&mut self, [lower, upper]: [u64; 2]) {
        self.root = lower & paging::ARM_FRAME;
        self.upper_root = Some(upper & paging::ARM_FRAME);
        self.pcid = (upper >> 48) as u16;
    }

    /// For one address or all, of one ASID or all.
    pub fn tlbi(&mut self, address: Option<u64>, asid: Option<u16>) {
        match address {
            Some(address) => {
                self.remove_page(address, |entry| asid.is_none_or(|asid| entry.serves(asid)))
            }
            None => {
                self.remove_all(|entry| asid.is_none_or(|asid| !entry.global && entry.pcid == asid))
            }
        }
    }

    pub fn flush_all(&mut self) {
        self.remove_all(|_| true);
    }

    fn remove_page(&mut self, address: u64, wanted: impl Fn(&Entry) -> bool) {
        for tlb in [
            &mut self.instruction,
            &mut self.data,
            &mut self.second_level,
        ] {
            tlb.remove_page(address, &wanted);
        }
    }

    fn remove_all(&mut self, wanted: impl Fn(&Entry) -> bool) {
        for tlb in [
            &mut self.instruction,
            &mut self.data,
            &mut self.second_level,
        ] {
            tlb.remove_all(&wanted);
        }
    }
}

fn walks(kind: Kind) -> Count {
    match kind {
        Kind::Load => Count::LoadWalks,
        Kind::Store => Count::StoreWalks,
        Kind::Fetch => Count::FetchWalks,
    }
}
