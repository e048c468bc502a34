//! What an emulator calls for an Arm CPU alone.

use super::Machine;
use crate::{Cost, Count, Fault, Memory, PAGE_BITS};

#[derive(Clone, Copy, Debug)]
pub enum ArmOperation {
    Eret,
    Isb,
    Dsb,
    /// Of the generic timer.
    ReadCounter,
    /// One of TTBR0 and TTBR1 was written, and these are both.
    Tables([u64; 2]),
    Tlbi {
        op1: u8,
        crm: u8,
        op2: u8,
        operand: u64,
    },
    /// The CPU was off. The firmware enables these activity monitors, and may restore them.
    PowerUp {
        enabled: u32,
        restores: bool,
    },
}

/// The CRm of the invalidations that reach only their own CPU.
const LOCAL: u8 = 7;
const INNER_SHAREABLE: u8 = 3;

impl<M: Memory> Machine<M> {
    pub fn perform_arm(&mut self, cpu: usize, operation: ArmOperation) {
        use ArmOperation::*;
        let cost = match operation {
            Eret => Cost::Eret,
            Isb => Cost::Isb,
            Dsb => Cost::Dsb,
            ReadCounter => Cost::CounterRead,
            Tables(registers) => {
                self.cpus[cpu].mmu.write_ttbrs(registers);
                Cost::TtbrWrite
            }
            Tlbi {
                op1,
                crm,
                op2,
                operand,
            } => {
                // A hypervisor's forms, and those for a range, drop everything.
                let is_known = op1 == 0 && [LOCAL, INNER_SHAREABLE].contains(&crm);
                let address = ((operand << 20) as i64 >> (20 - PAGE_BITS)) as u64;
                let address = (is_known && op2 & 1 != 0).then_some(address);
                let asid = (is_known && [1, 2, 5].contains(&op2)).then_some((operand >> 48) as u16);
                let reached = if crm == LOCAL {
                    cpu..cpu + 1
                } else {
                    0..self.cpus.len()
                };
                for other in &mut self.cpus[reached] {
                    other.mmu.tlbi(address, asid);
                }
                self.cpus[cpu].counts[Count::Invlpg] += 1;
                Cost::Tlbi
            }
            PowerUp { enabled, restores } => {
                let cpu = &mut self.cpus[cpu];
                cpu.amu.power_up(enabled, restores, &cpu.counts);
                return cpu.mmu.flush_all();
            }
        };
        self.spend(cpu, cost, 1);
    }

    /// `register` is CRm << 3 | op2.
    pub fn read_amu(&mut self, cpu: usize, register: u32) -> Result<u64, Fault> {
        self.spend(cpu, Cost::CounterRead, 1);
        let cpu = &self.cpus[cpu];
        (cpu.amu).read(self.spec.amu.as_ref().ok_or(Fault)?, register, &cpu.counts)
    }

    /// Answers one of [`crate::query`]'s requests.
    pub fn query(&mut self, cpu: usize, request: u32) -> Option<u64> {
        self.cpus[cpu].answer(request)
    }
}
