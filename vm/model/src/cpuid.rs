//! Makes CPUID describe the modelled caches and clock.

use crate::{LINE_BITS, Spec, spec::Vendor};

/// A cycle is a nanosecond. The core, the TSC and the APIC timer share this rate.
const MHZ: u32 = 1000;
/// Leaf 2's descriptor for "see leaf 4".
const SEE_LEAF_4: u32 = 0xFF01;
const PERFORMANCE_CAPABILITIES: u32 = 1 << 15;
const DEBUG_STORE_64: u32 = 1 << 2;
const DEBUG_STORE: u32 = 1 << 21;
const INCLUSIVE: u32 = 1 << 1;
const L1D_FLUSH: u32 = 1 << 28;
const HYBRID: u32 = 1 << 15;
const EFFICIENCY_CORE: u32 = 0x20 << 24;
const PERFORMANCE_CORE: u32 = 0x40 << 24;

/// Takes the emulator's EAX, EBX, ECX and EDX, and returns the model's.
pub fn amend(spec: &Spec, cpu: usize, leaf: u32, subleaf: u32, given: [u32; 4]) -> [u32; 4] {
    let announced = spec.cpuid.iter();
    let here = announced.filter(|it| it.leaf == leaf && it.subleaf.is_none_or(|it| it == subleaf));
    here.fold(describe(spec, cpu, leaf, subleaf, given), |old, new| {
        std::array::from_fn(|index| new.bits[index] | if new.alone { 0 } else { old[index] })
    })
}

fn describe(spec: &Spec, cpu: usize, leaf: u32, subleaf: u32, given: [u32; 4]) -> [u32; 4] {
    let [eax, ebx, ecx, edx] = given;
    let is_amd = spec.vendor == Vendor::Amd;
    match (leaf, subleaf) {
        (1, _) if is_amd => [eax, ebx, ecx & !PERFORMANCE_CAPABILITIES, edx],
        (1, _) if spec.pmu.pebs.is_some() => [eax, ebx, ecx | DEBUG_STORE_64, edx | DEBUG_STORE],
        (2 | 4 | 0x15 | 0x16, _) if is_amd => [0; 4],
        (0x8000_001D, ..=3) if is_amd => cache(spec, subleaf, eax),
        (2, _) => [SEE_LEAF_4, 0, 0, 0],
        (4, ..=3) => cache(spec, subleaf, eax),
        (7, 0) => {
            let l1d_flush = u32::from(spec.speculation.l1d_flush) * L1D_FLUSH;
            let hybrid = u32::from(spec.first_efficiency_core.is_some()) * HYBRID;
            [eax, ebx, ecx, edx | l1d_flush | hybrid]
        }
        (0x15, _) => [1, 1, MHZ * 1_000_000, 0],
        (0x16, _) => [MHZ, MHZ, MHZ, 0],
        (0x1A, _) => match &spec.first_efficiency_core {
            Some(first) if cpu as u64 >= first.get() => [EFFICIENCY_CORE, 0, 0, 0],
            Some(_) => [PERFORMANCE_CORE, 0, 0, 0],
            None => given,
        },
        _ => given,
    }
}

/// Both vendors' leaves have this layout. The emulator's EAX has the level, and who shares it.
fn cache(spec: &Spec, subleaf: u32, eax: u32) -> [u32; 4] {
    let caches = &spec.caches;
    let cache = [&caches.l1d, &caches.l1i, &caches.l2, &caches.llc][subleaf as usize];
    let (ways, sets) = (cache.ways as u32, (cache.lines() / cache.ways) as u32);
    let flags = if subleaf == 3 { INCLUSIVE } else { 0 };
    [
        eax,
        (ways - 1) << 22 | ((1 << LINE_BITS) - 1),
        sets - 1,
        flags,
    ]
}
