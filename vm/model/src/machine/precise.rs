//! Writes PEBS records to the buffer that the DS area names.
//!
//! Both are reached through the page tables in use, which under PTI are the user's.

use super::{Cpu, Machine};
use crate::pmu::pebs::{self, Registers, Sample};
use crate::{Access, Cost, Count, Kind, LINE_BITS, Memory};

/// What is known of the code that has run since the last boundary.
#[derive(Default)]
pub struct Stretch {
    start: u64,
    instructions_before: u64,
    write_misses_before: u64,
    /// Of its latest load and its latest store.
    pub addresses: [u64; 2],
}

impl<M: Memory> Machine<M> {
    /// The CPU is between two instructions, and the next is at `pc`. Returns whether the emulator
    /// should call this after every instruction, since a record or a trip is near.
    #[inline]
    pub fn boundary(&mut self, cpu: usize, pc: u64, registers: impl FnOnce() -> Registers) -> bool {
        let Cpu {
            pmu,
            branch_monitor,
            ..
        } = &self.cpus[cpu];
        let may_trip = branch_monitor
            .as_ref()
            .is_some_and(|it| it.needs_each_instruction());
        let is_precise = pmu.pebs.as_ref().is_some_and(|pebs| pebs.precise() != 0);
        (is_precise && self.sample(cpu, pc, registers)) || may_trip
    }

    #[inline(never)]
    fn sample(&mut self, number: usize, pc: u64, registers: impl FnOnce() -> Registers) -> bool {
        let cpu = &mut self.cpus[number];
        let (counts, stretch) = (&cpu.counts, &cpu.stretch);
        let is_single = counts[Count::Instructions] - stretch.instructions_before <= 1;
        let due = cpu.pmu.take_due_records(counts, is_single);
        if due != 0 {
            let [load, store] = stretch.addresses;
            let of_stores = cpu.pmu.counters.counting(Count::Stores) & due != 0;
            let of_loads = cpu.pmu.counters.counting(Count::Loads) & due != 0;
            let sample = Sample {
                counters: due,
                eventing_ip: stretch.start,
                next_ip: pc,
                address: match (of_stores, of_loads) {
                    (true, _) => store,
                    (_, true) => load,
                    _ => 0,
                },
                store_hit_l1: of_stores
                    && counts[Count::L1WriteMisses] == stretch.write_misses_before,
                tsc: counts.now(),
                registers: registers(),
            };
            self.assist(number, &sample);
        }
        let cpu = &mut self.cpus[number];
        cpu.stretch = Stretch {
            start: pc,
            instructions_before: cpu.counts[Count::Instructions],
            write_misses_before: cpu.counts[Count::L1WriteMisses],
            addresses: [0; 2],
        };
        let pebs = cpu.pmu.pebs.as_ref();
        pebs.is_some_and(|pebs| pebs.is_near(&cpu.pmu.counters))
    }

    fn assist(&mut self, cpu: usize, sample: &Sample) {
        let Some(pebs) = &self.cpus[cpu].pmu.pebs else {
            return;
        };
        let (area, record) = (pebs.area, pebs.record(sample));
        self.spend(cpu, Cost::PebsRecord, 1);
        let at_threshold = self.append(cpu, area, &record);
        self.cpus[cpu].counts[match at_threshold {
            Some(_) => Count::PebsRecords,
            None => Count::PebsDropped,
        }] += 1;
        for number in crate::pmu::bits(sample.counters) {
            let reload = self.read_word(cpu, area.wrapping_add(pebs::reload_offset(number)));
            let cpu = &mut self.cpus[cpu];
            cpu.pmu.counters.reload(number, reload, &cpu.counts);
        }
        if at_threshold == Some(true) {
            self.cpus[cpu].pmu.signal_threshold();
        }
    }

    /// Whether the buffer has reached its threshold. `None` if it is full, or not mapped.
    fn append(&mut self, cpu: usize, area: u64, record: &[u64]) -> Option<bool> {
        let fields = [pebs::INDEX, pebs::MAXIMUM, pebs::THRESHOLD];
        let [index, maximum, threshold] =
            fields.map(|field| self.read_word(cpu, area.wrapping_add(field)));
        let (index, length) = (index?, 8 * record.len() as u64);
        let end = index
            .checked_add(length)
            .filter(|&end| Some(end) <= maximum)?;
        for (address, &word) in (index..end).step_by(8).zip(record) {
            self.write_word(cpu, address, word)?;
        }
        self.write_word(cpu, area.wrapping_add(pebs::INDEX), end)?;
        Some(end >= threshold?)
    }

    fn read_word(&mut self, cpu: usize, address: u64) -> Option<u64> {
        let physical = self.reach(cpu, address, Kind::Load)?;
        Some(self.memory.read(physical))
    }

    fn write_word(&mut self, cpu: usize, address: u64, word: u64) -> Option<()> {
        let physical = self.reach(cpu, address, Kind::Store)?;
        self.memory.write(physical, word);
        Some(())
    }

    /// Records go through the caches, and push the program's lines out.
    fn reach(&mut self, cpu: usize, address: u64, kind: Kind) -> Option<u64> {
        let access = Access {
            address,
            kind,
            user: false,
        };
        let physical = self.translate(cpu, access)?;
        let cpu = &mut self.cpus[cpu];
        let line = physical >> LINE_BITS;
        self.memory.is_ram(physical).then(|| {
            self.caches
                .access(cpu.core, line, kind, None, &mut cpu.counts);
            physical
        })
    }
}
