//! The whole machine: what an emulator calls.

mod arm;
mod precise;

pub use arm::ArmOperation;

use crate::{
    Access, Branch, BranchKind, Cost, Count, Counts, Fault, Kind, LINE_BITS, Memory, PAGE_BITS,
    Spec,
    amu::Amu,
    branch_monitor::BranchMonitor,
    cpuid, energy,
    hierarchy::Hierarchy,
    mmu::Mmu,
    pipeline::State,
    pmu::Pmu,
    predictor::Predictor,
    query,
    speculation::{Effect, Speculation},
};

/// Something that a CPU did, which has a cost or an effect of its own.
#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Syscall,
    Sysret,
    Iret,
    Verw,
    Lfence,
    Mfence,
    Rdtsc,
    Wbinvd,
    ReadCr3,
    WriteCr {
        register: u8,
        value: u64,
    },
    Invlpg {
        address: u64,
    },
    Invpcid {
        kind: u8,
        pcid: u16,
        address: u64,
    },
    Clflush(Access),
    /// The access that faulted. The delivery is an `Exception`.
    PageFault(Access),
    Interrupt,
    Exception,
    /// The CPU starts at the firmware's first instruction.
    Reset,
    /// A fast string move or store. Its accesses are reported apart.
    String {
        bytes: u64,
    },
}

/// CPUs with consecutive numbers are the threads of a core, and share its caches.
#[derive(Clone, Copy, Debug)]
pub struct Topology {
    pub cpus: usize,
    pub threads_per_core: usize,
}

struct Cpu {
    core: usize,
    counts: Counts,
    latched: Counts,
    spent: [u64; Cost::ALL.len()],
    device_stalls: u64,
    /// The cycles that the emulator knows of.
    cycles_reported: u64,
    mmu: Mmu,
    pmu: Pmu,
    amu: Amu,
    branch_monitor: Option<BranchMonitor>,
    /// A counter has asked for the next interrupt.
    overflowed: bool,
    speculation: Speculation,
    stretch: precise::Stretch,
}

pub struct Machine<M> {
    pub memory: M,
    spec: Spec,
    caches: Hierarchy,
    predictor: Option<Predictor>,
    cpus: Vec<Cpu>,
}

impl<M: Memory> Machine<M> {
    pub fn new(spec: &Spec, memory: M, topology: Topology, seed: u64) -> Self {
        let Topology {
            cpus,
            threads_per_core,
        } = topology;
        let cpu = |number| Cpu {
            core: number / threads_per_core,
            counts: Counts::default(),
            latched: Counts::default(),
            spent: [0; Cost::ALL.len()],
            device_stalls: 0,
            cycles_reported: 0,
            mmu: Mmu::new(spec),
            pmu: Pmu::new(spec, threads_per_core > 1),
            amu: Amu::default(),
            branch_monitor: spec.pmu.branch_monitoring.then(BranchMonitor::default),
            overflowed: false,
            speculation: Speculation::default(),
            stretch: precise::Stretch::default(),
        };
        Self {
            memory,
            spec: spec.clone(),
            caches: Hierarchy::new(spec, cpus.div_ceil(threads_per_core), seed),
            predictor: (spec.predictor.as_ref())
                .map(|it| Predictor::new(it, cpus, threads_per_core)),
            cpus: (0..cpus).map(cpu).collect(),
        }
    }

    pub fn counts(&self, cpu: usize) -> &Counts {
        &self.cpus[cpu].counts
    }

    /// Whether a counter is set to count, in the kernel, an event that only memory accesses cause.
    pub fn counts_kernel_accesses(&self, cpu: usize) -> bool {
        self.cpus[cpu].pmu.counts_kernel_accesses()
    }

    /// Empties the caches and TLBs, at no cost.
    pub fn forget_memory(&mut self) {
        self.caches.flush_all();
        self.cpus.iter_mut().for_each(|cpu| cpu.mmu.flush_all());
    }

    /// The CPU has worked for `cycles`, stalls aside, in the mode that it was last given.
    #[inline]
    pub fn retire(&mut self, cpu: usize, cycles: u64, instructions: u64, branches: u64) {
        let Cpu {
            counts,
            cycles_reported,
            pmu,
            ..
        } = &mut self.cpus[cpu];
        let in_mode = if pmu.counters.in_user_mode() {
            Count::UserInstructions
        } else {
            Count::KernelInstructions
        };
        *cycles_reported += cycles;
        counts.spend(State::Running, cycles);
        counts[Count::Instructions] += instructions;
        counts[in_mode] += instructions;
        counts[Count::Branches] += branches;
        if let Some(monitor) = self.cpus[cpu].monitoring() {
            monitor.retire(instructions);
        }
    }

    /// Tells the time to a CPU that may have been halted.
    pub fn wake(&mut self, cpu: usize, clock: u64) {
        let counts = &mut self.cpus[cpu].counts;
        counts[Count::HaltedCycles] += clock.saturating_sub(counts.now());
    }

    #[inline]
    pub fn set_user_mode(&mut self, cpu: usize, user: bool) {
        let cpu = &mut self.cpus[cpu];
        cpu.pmu.counters.set_user_mode(user, &cpu.counts);
    }

    /// The cycles lost since the last call, which the emulator adds to its clock.
    #[inline]
    pub fn take_stall(&mut self, cpu: usize) -> u64 {
        let cpu = &mut self.cpus[cpu];
        let now = cpu.counts[Count::Cycles];
        now - std::mem::replace(&mut cpu.cycles_reported, now)
    }

    /// Whether a counter has asked for an interrupt since the last call.
    #[inline]
    pub fn take_interrupt(&mut self, cpu: usize) -> bool {
        let cpu = &mut self.cpus[cpu];
        let tripped =
            (cpu.branch_monitor.as_mut()).is_some_and(|it| std::mem::take(&mut it.interrupt_due));
        let due = cpu.pmu.counters.take_interrupt(&cpu.counts) | tripped;
        cpu.overflowed |= due;
        due
    }

    /// A branch has gone to `target`.
    #[inline]
    pub fn branch(&mut self, cpu: usize, branch: Branch, target: u64) {
        use BranchKind::*;
        let (counts, kind) = (&mut self.cpus[cpu].counts, branch.kind);
        counts[Count::Returns] += u64::from(kind == Return);
        counts[Count::Calls] += u64::from(matches!(kind, Call | IndirectCall));
        counts[Count::IndirectBranches] += u64::from(matches!(kind, IndirectJump | IndirectCall));
        counts[Count::FarBranches] += u64::from(kind == Far);
        let was_missed =
            (self.predictor.as_mut()).is_some_and(|it| !it.foresaw(cpu, branch, target));
        if was_missed {
            counts[match kind {
                Conditional => Count::DirectionMisses,
                Return => Count::ReturnMisses,
                _ => Count::TargetMisses,
            }] += 1;
            self.spend(cpu, Cost::Mispredict, 1);
        }
        if let Some(monitor) = self.cpus[cpu].monitoring() {
            monitor.branch(kind, was_missed);
        }
    }

    /// Counts an instruction that loads or stores, however many accesses it makes.
    #[inline]
    pub fn retire_access(&mut self, cpu: usize, access: Access) {
        let (cpu, stores) = (&mut self.cpus[cpu], access.kind == Kind::Store);
        cpu.counts[if stores { Count::Stores } else { Count::Loads }] += 1;
        cpu.stretch.addresses[usize::from(stores)] = access.address;
    }

    /// An access that the page tables allowed.
    #[inline]
    pub fn access(&mut self, cpu: usize, access: Access, bytes: u64) {
        let offset = access.address % (1 << LINE_BITS);
        if offset + bytes <= 1 << LINE_BITS {
            self.access_lines(cpu, access, 1);
        } else {
            self.access_span(cpu, access, (offset + bytes).div_ceil(1 << LINE_BITS));
        }
    }

    #[inline(never)]
    fn access_span(&mut self, cpu: usize, mut access: Access, mut lines: u64) {
        const LINES_PER_PAGE: u64 = 1 << (PAGE_BITS - LINE_BITS);
        while lines > 0 {
            let here = lines.min(LINES_PER_PAGE - (access.address >> LINE_BITS) % LINES_PER_PAGE);
            self.access_lines(cpu, access, here);
            access.address = access.address.wrapping_add(here << LINE_BITS);
            lines -= here;
        }
    }

    /// Consecutive lines of one page.
    #[inline(always)]
    fn access_lines(&mut self, cpu: usize, access: Access, lines: u64) {
        let Some(physical) = self.translate(cpu, access) else {
            return;
        };
        let Cpu { core, counts, .. } = &mut self.cpus[cpu];
        if self.memory.is_ram(physical) {
            let first = physical >> LINE_BITS;
            for line in first..first + lines {
                self.caches.access(*core, line, access.kind, None, counts);
            }
        } else {
            let stall = self.spec.latency.device.get() - self.spec.latency.l1.get();
            counts.stall(State::LoadMemory.of(access.kind), stall);
            self.cpus[cpu].device_stalls += stall;
        }
    }

    #[inline(always)]
    fn translate(&mut self, cpu: usize, access: Access) -> Option<u64> {
        let Cpu {
            core, mmu, counts, ..
        } = &mut self.cpus[cpu];
        mmu.translate(
            &self.memory,
            access,
            counts,
            walker(&mut self.caches, &self.spec, *core, access.kind),
        )
    }

    pub fn perform(&mut self, cpu: usize, operation: Operation) {
        use Operation::*;
        let flushed = match operation {
            Clflush(access) => self
                .translate(cpu, access)
                .is_some_and(|physical| self.caches.flush_line(physical >> LINE_BITS)),
            _ => false,
        };
        let Cpu {
            core,
            mmu,
            pmu,
            counts,
            branch_monitor,
            ..
        } = &mut self.cpus[cpu];
        match operation {
            Wbinvd => self.caches.flush_all(),
            WriteCr { register: 0, value } => mmu.write_cr0(value),
            WriteCr { register: 3, value } => mmu.write_cr3(value),
            WriteCr { register: 4, value } => mmu.write_cr4(value),
            Invlpg { address } => mmu.invlpg(address),
            Invpcid {
                kind,
                pcid,
                address,
            } => mmu.invpcid(kind, pcid, address),
            PageFault(access) => {
                let walker = walker(&mut self.caches, &self.spec, *core, access.kind);
                mmu.page_fault(&self.memory, access, counts, walker);
            }
            Interrupt | Exception => pmu.counters.set_user_mode(false, counts),
            Reset => {
                pmu.reset();
                branch_monitor
                    .iter_mut()
                    .for_each(|it| *it = BranchMonitor::default());
            }
            _ => {}
        }

        let (count, cost) = match operation {
            Syscall => (Some(Count::Syscalls), Cost::Syscall),
            Sysret => (None, Cost::Sysret),
            Iret => (None, Cost::Iret),
            Verw => (Some(Count::Verw), Cost::Verw),
            Lfence => (Some(Count::Lfence), Cost::Lfence),
            Mfence => (None, Cost::Mfence),
            Rdtsc => (None, Cost::Rdtsc),
            Wbinvd => (Some(Count::Wbinvd), Cost::Wbinvd),
            ReadCr3 => (Some(Count::Cr3Reads), Cost::Cr3Read),
            WriteCr { register: 3, .. } => (Some(Count::Cr3Writes), Cost::Cr3Write),
            WriteCr { .. } => (None, Cost::ControlRegisterWrite),
            Invlpg { .. } => (Some(Count::Invlpg), Cost::Invlpg),
            Invpcid { .. } => (Some(Count::Invpcid), Cost::Invpcid),
            Clflush(_) if flushed => (Some(Count::Clflush), Cost::ClflushCached),
            Clflush(_) => (Some(Count::Clflush), Cost::ClflushAbsent),
            PageFault(_) | Reset => return,
            Interrupt => (Some(Count::Interrupts), Cost::Interrupt),
            Exception => (Some(Count::Exceptions), Cost::Interrupt),
            String { .. } => (None, Cost::StringStart),
        };
        if let Some(count) = count {
            counts[count] += 1;
        }
        self.spend(cpu, cost, 1);
        match operation {
            String { bytes } => self.spend(cpu, Cost::StringLine, bytes.div_ceil(1 << LINE_BITS)),
            // One for the host to take it, and one when the handler unmasks it.
            Interrupt if std::mem::take(&mut self.cpus[cpu].overflowed) => self.exit(cpu, 2),
            _ => {}
        }
    }

    /// Does nothing on bare metal.
    fn exit(&mut self, cpu: usize, times: u64) {
        if self.spec.costs.of(Cost::Exit) != 0 {
            self.cpus[cpu].counts[Count::Exits] += times;
            self.spend(cpu, Cost::Exit, times);
        }
    }

    #[inline]
    fn spend(&mut self, cpu: usize, cost: Cost, times: u64) {
        let (cpu, cycles) = (&mut self.cpus[cpu], self.spec.costs.of(cost) * times);
        let state = if cost == Cost::Mispredict {
            State::Recovering
        } else {
            State::Slow
        };
        cpu.counts.spend(state, cycles);
        cpu.spent[cost as usize] += cycles;
    }

    /// Takes the emulator's EAX, EBX, ECX and EDX, and returns what the guest sees.
    pub fn cpuid(&mut self, number: usize, leaf: u32, subleaf: u32, given: [u32; 4]) -> [u32; 4] {
        self.spend(number, Cost::Cpuid, 1);
        let cpu = &mut self.cpus[number];
        match leaf {
            0xA => cpu.pmu.cpuid(),
            query::LEAF => match cpu.answer(subleaf) {
                Some(value) => [value as u32, query::LEAF, 0, (value >> 32) as u32],
                None => [0; 4],
            },
            _ => cpuid::amend(&self.spec, number, leaf, subleaf, given),
        }
    }

    pub fn rdpmc(&mut self, cpu: usize, index: u32) -> Result<u64, Fault> {
        self.spend(cpu, Cost::Rdpmc, 1);
        self.exit(cpu, 1);
        let Cpu { pmu, counts, .. } = &mut self.cpus[cpu];
        pmu.rdpmc(index, counts)
    }

    /// Charges any read. `None` if the register is the emulator's.
    pub fn read_msr(&mut self, cpu: usize, msr: u32) -> Option<Result<u64, Fault>> {
        self.spend(cpu, Cost::MsrRead, 1);
        let monitor = self.cpus[cpu].branch_monitor.as_ref();
        if let Some(value) = monitor.and_then(|monitor| monitor.read_msr(msr)) {
            return Some(Ok(value));
        }
        let all = self.cpus.iter().map(|cpu| &cpu.counts);
        let rapl = self.spec.energy.as_ref();
        if let Some(value) = rapl.and_then(|rapl| energy::read_msr(rapl, msr, all)) {
            return Some(Ok(value));
        }
        let Cpu {
            pmu,
            counts,
            speculation,
            ..
        } = &mut self.cpus[cpu];
        if let Some(read) = speculation.read_msr(&self.spec.speculation, msr) {
            return Some(read);
        }
        pmu.read_msr(msr, counts).inspect(|_| self.exit(cpu, 1))
    }

    /// Charges any write. `None` if the register is the emulator's.
    pub fn write_msr(&mut self, cpu: usize, msr: u32, value: u64) -> Option<Result<(), Fault>> {
        let Cpu {
            counts,
            speculation,
            core,
            ..
        } = &mut self.cpus[cpu];
        let effect = speculation.write_msr(&self.spec.speculation, msr, value);
        let cost = match effect {
            Some(Ok(Effect::SpecCtrl)) => {
                counts[Count::SpecCtrlWrites] += 1;
                Cost::SpecCtrlWrite
            }
            Some(Ok(Effect::Ibpb)) => {
                counts[Count::Ibpb] += 1;
                self.predictor.iter_mut().for_each(|it| it.barrier(cpu));
                Cost::Ibpb
            }
            Some(Ok(Effect::L1dFlush)) => {
                counts[Count::L1dFlushes] += 1;
                self.caches.flush_l1d(*core);
                Cost::L1dFlush
            }
            _ => Cost::MsrWrite,
        };
        counts[Count::MsrWrites] += 1;
        self.spend(cpu, cost, 1);
        let Cpu { pmu, counts, .. } = &mut self.cpus[cpu];
        match effect {
            Some(effect) => Some(effect.map(drop)),
            None => pmu
                .write_msr(msr, value, counts)
                .inspect(|_| self.exit(cpu, 1))
                .or_else(|| {
                    self.cpus[cpu]
                        .branch_monitor
                        .as_mut()?
                        .write_msr(msr, value)
                })
                .or_else(|| self.spec.energy.as_ref().and(energy::write_msr(msr))),
        }
    }
}

impl Cpu {
    /// The branch monitor, if it is counting now.
    #[inline]
    fn monitoring(&mut self) -> Option<&mut BranchMonitor> {
        (self.branch_monitor.as_mut())
            .filter(|it| it.is_counting() && self.pmu.counters.in_user_mode())
    }

    fn answer(&mut self, request: u32) -> Option<u64> {
        match request {
            query::START => Some(0),
            query::LATCH => {
                self.latched = self.counts;
                Some(0)
            }
            query::INTERVAL => {
                self.latched = self.counts - self.latched;
                Some(0)
            }
            query::SPEC_CTRL => Some(self.speculation.spec_ctrl),
            query::TLB_STALLS => Some(self.mmu.second_level_stalls),
            query::DEVICE_STALLS => Some(self.device_stalls),
            query::SPENT.. => self.spent.get((request - query::SPENT) as usize).copied(),
            _ => Some(self.latched[*Count::ALL.get(request.checked_sub(query::READ)? as usize)?]),
        }
    }
}

/// Reads a page-table entry through the caches. Each step of a walk waits for the last,
/// so even an L1 hit takes time.
#[inline]
fn walker(
    caches: &mut Hierarchy,
    spec: &Spec,
    core: usize,
    kind: Kind,
) -> impl FnMut(u64, &mut Counts) {
    move |address, counts| {
        let state = State::translating(kind);
        counts.stall(state, spec.latency.l1.get());
        caches.access(core, address >> LINE_BITS, Kind::Load, Some(state), counts);
    }
}
