//! The functions that QEMU calls as a vCPU runs.

use crate::{
    SETTINGS,
    abi::{self, Flags, Progress, Reply},
    ram::Ram,
};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{cell::Cell, mem::MaybeUninit};
use wary_model::{Branch, Fault, Machine, Registers, Topology, query};

/// Where an x86 CPU starts after a reset, of which QEMU says nothing else.
const RESET_VECTOR: u64 = 0xFFFF_FFF0;

pub static OPS: abi::Ops = abi::Ops {
    version: abi::VERSION,
    attach,
    block,
    take_stall,
    access,
    event,
    cpuid,
    rdmsr,
    wrmsr,
    rdpmc,
    query,
    read_amu,
};

/// The guest has asked for memory to be modelled, which then lasts.
static STARTED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The vCPUs of one thread share a machine. So vCPUs that take turns share the LLC,
    /// and vCPUs that run in parallel share nothing and need no lock.
    static MACHINE: Cell<Option<*mut Machine<Ram>>> = const { Cell::new(None) };
}

pub struct Cpu {
    machine: *mut Machine<Ram>,
    /// Within `machine`.
    index: usize,
    progress: *mut Progress,
    /// The one that ends the running block.
    branch: Option<Branch>,
    read_registers: Option<extern "C" fn(&mut Registers)>,
}

impl Cpu {
    #[inline]
    fn machine(&mut self) -> (&mut Machine<Ram>, usize) {
        // SAFETY: the machine is never freed, only its own thread reaches it, and hooks do not nest.
        (unsafe { &mut *self.machine }, self.index)
    }

    /// Tells the machine that the CPU has left its block and is now at `pc`. Returns whether it
    /// wants to hear of each instruction.
    #[inline]
    fn arrived(&mut self, pc: u64) -> bool {
        // SAFETY: it is part of the vCPU's state, and the vCPU is in this call.
        let reached_the_branch = unsafe { (*self.progress).branches } != 0;
        let branch = self.branch.take().filter(|_| reached_the_branch);
        let read_registers = self.read_registers;
        let (machine, cpu) = self.caught_up();
        if let Some(branch) = branch {
            machine.branch(cpu, branch, pc);
        }
        machine.boundary(cpu, pc, || {
            let mut registers = Registers::default();
            read_registers.inspect(|read| read(&mut registers));
            registers
        })
    }

    /// The machine, once it has been told what ran.
    #[inline]
    fn caught_up(&mut self) -> (&mut Machine<Ram>, usize) {
        // SAFETY: it is part of the vCPU's state, and the vCPU is in this call.
        let Progress {
            steps,
            repeats,
            branches,
        } = std::mem::take(unsafe { &mut *self.progress });
        let (machine, cpu) = self.machine();
        machine.retire(
            cpu,
            steps.into(),
            steps.saturating_sub(repeats).into(),
            branches.into(),
        );
        (machine, cpu)
    }
}

extern "C" fn attach(host: &abi::Machine, index: u32, progress: *mut Progress) -> Box<Cpu> {
    let (cpus, index) = if host.parallel != 0 {
        (1, 0)
    } else {
        (host.max_cpus, index)
    };
    let machine = MACHINE.get().unwrap_or_else(|| {
        let settings = SETTINGS.get().expect("set before the hooks are installed");
        let topology = Topology {
            cpus: cpus as usize,
            threads_per_core: settings.threads.get(),
        };
        let machine = Machine::new(&settings.spec, Ram::new(host), topology, settings.seed);
        Box::into_raw(Box::new(machine))
    });
    MACHINE.set(Some(machine));
    Box::new(Cpu {
        machine,
        index: index as usize,
        progress,
        branch: None,
        read_registers: host.read_registers,
    })
}

extern "C" fn block(cpu: &mut Cpu, pc: u64, flags: Flags) -> u64 {
    let step = u64::from(cpu.arrived(pc)) * abi::STEP;
    cpu.branch = flags.branch(pc);
    let (machine, cpu) = cpu.machine();
    let fetch = wary_model::Access {
        kind: wary_model::Kind::Fetch,
        ..flags.at(pc)
    };
    machine.set_user_mode(cpu, fetch.user);
    if pc == RESET_VECTOR && !fetch.user {
        machine.perform(cpu, wary_model::Operation::Reset);
    }
    if flags.bytes() != 0 {
        machine.access(cpu, fetch, flags.bytes());
    }
    machine.take_stall(cpu) | (u64::from(machine.take_interrupt(cpu)) * abi::PMI) | step
}

extern "C" fn take_stall(cpu: &mut Cpu) -> u64 {
    let (machine, cpu) = cpu.machine();
    machine.take_stall(cpu)
}

extern "C" fn access(cpu: &mut Cpu, address: u64, flags: Flags) {
    let (machine, cpu) = cpu.machine();
    let access = flags.at(address);
    if flags.is_first_of_its_instruction() {
        machine.retire_access(cpu, access);
    }
    machine.access(cpu, access, flags.bytes());
}

extern "C" fn event(cpu: &mut Cpu, event: u32, a: u64, b: u64) {
    use wary_model::Operation::{Exception, Interrupt};
    if let Some(operation) = abi::arm_operation(event, a, b) {
        let (machine, cpu) = cpu.machine();
        return machine.perform_arm(cpu, operation);
    }
    let operation = abi::operation(event, a, b);
    // Only these change the mode. Others come in an instruction that may yet fault.
    if matches!(operation, Interrupt | Exception) {
        cpu.arrived(a);
    }
    let (machine, cpu) = cpu.machine();
    if matches!(operation, Interrupt) {
        machine.wake(cpu, b);
    }
    machine.perform(cpu, operation);
}

extern "C" fn cpuid(cpu: &mut Cpu, leaf: u32, subleaf: u32, registers: &mut [u32; 4]) -> Reply {
    let (machine, cpu) = cpu.caught_up();
    *registers = machine.cpuid(cpu, leaf, subleaf, *registers);
    if (leaf, subleaf) == (query::LEAF, query::START) {
        STARTED.store(true, Relaxed);
        Reply::Start
    } else {
        Reply::Done
    }
}

extern "C" fn rdmsr(cpu: &mut Cpu, msr: u32, value: &mut MaybeUninit<u64>) -> Reply {
    let (machine, cpu) = cpu.caught_up();
    reply(
        machine
            .read_msr(cpu, msr)
            .map(|read| read.map(|read| value.write(read))),
    )
}

extern "C" fn wrmsr(cpu: &mut Cpu, msr: u32, value: u64) -> Reply {
    let (machine, cpu) = cpu.caught_up();
    if STARTED.load(Relaxed) {
        return reply(machine.write_msr(cpu, msr, value));
    }

    // A boot is not modelled, apart from while the kernel counts its own memory accesses.
    let before = machine.counts_kernel_accesses(cpu);
    let written = machine.write_msr(cpu, msr, value);
    match (before, machine.counts_kernel_accesses(cpu)) {
        (false, true) => Reply::Start,
        (true, false) => {
            machine.forget_memory();
            Reply::Stop
        }
        _ => reply(written),
    }
}

extern "C" fn rdpmc(cpu: &mut Cpu, index: u32, value: &mut MaybeUninit<u64>) -> Reply {
    let (machine, cpu) = cpu.caught_up();
    reply(Some(
        machine.rdpmc(cpu, index).map(|read| value.write(read)),
    ))
}

extern "C" fn query(cpu: &mut Cpu, request: u32, value: &mut u64) -> Reply {
    let (machine, cpu) = cpu.caught_up();
    let Some(answer) = machine.query(cpu, request) else {
        return Reply::Pass;
    };
    *value = answer;
    match request {
        query::START => Reply::Start,
        _ => Reply::Done,
    }
}

extern "C" fn read_amu(cpu: &mut Cpu, register: u32, value: &mut MaybeUninit<u64>) -> Reply {
    let (machine, cpu) = cpu.caught_up();
    reply(Some(
        machine
            .read_amu(cpu, register)
            .map(|read| value.write(read)),
    ))
}

fn reply<T>(result: Option<Result<T, Fault>>) -> Reply {
    match result {
        None => Reply::Pass,
        Some(Ok(_)) => Reply::Done,
        Some(Err(Fault)) => Reply::Fault,
    }
}
