//! The Rust side of `include/exec/timing-model.h` in the QEMU series.

use crate::hooks::Cpu;
use wary_model::{Access, ArmOperation, Branch, BranchKind, Kind, Operation, Registers};

pub const VERSION: u32 = 6;
pub const PMI: u64 = 1 << 63;
pub const STEP: u64 = 1 << 62;

#[repr(u32)]
pub enum Reply {
    Pass,
    Done,
    Fault,
    Start,
    Stop,
}

#[repr(C)]
#[derive(Default)]
pub struct Progress {
    pub steps: u32,
    pub repeats: u32,
    pub branches: u32,
}

#[repr(C)]
pub struct Machine {
    pub ram: *mut u8,
    pub low_size: u64,
    pub high_start: u64,
    pub high_size: u64,
    pub max_cpus: u32,
    pub parallel: u32,
    pub read_registers: Option<extern "C" fn(&mut Registers)>,
}

#[repr(C)]
pub struct Ops {
    pub version: u32,
    pub attach: extern "C" fn(&Machine, u32, *mut Progress) -> Box<Cpu>,
    pub block: extern "C" fn(&mut Cpu, u64, Flags) -> u64,
    pub take_stall: extern "C" fn(&mut Cpu) -> u64,
    pub access: extern "C" fn(&mut Cpu, u64, Flags),
    pub event: extern "C" fn(&mut Cpu, u32, u64, u64),
    pub cpuid: extern "C" fn(&mut Cpu, u32, u32, &mut [u32; 4]) -> Reply,
    pub rdmsr: extern "C" fn(&mut Cpu, u32, &mut std::mem::MaybeUninit<u64>) -> Reply,
    pub wrmsr: extern "C" fn(&mut Cpu, u32, u64) -> Reply,
    pub rdpmc: extern "C" fn(&mut Cpu, u32, &mut std::mem::MaybeUninit<u64>) -> Reply,
    pub query: extern "C" fn(&mut Cpu, u32, &mut u64) -> Reply,
    pub read_amu: extern "C" fn(&mut Cpu, u32, &mut std::mem::MaybeUninit<u64>) -> Reply,
}

unsafe extern "C" {
    pub fn qemu_plugin_timing_model(ops: *const std::ffi::c_void) -> bool;
}

/// Describes an access, or a block.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Flags(u32);

impl Flags {
    const STORE: u32 = 1;
    const FETCH: u32 = 2;
    const USER: u32 = 4;
    const FIRST: u32 = 8;
    const BRANCH_SHIFT: u32 = 4;
    const SIZE_SHIFT: u32 = 8;

    fn has(self, flag: u32) -> bool {
        self.0 & flag != 0
    }

    pub fn is_first_of_its_instruction(self) -> bool {
        self.has(Self::FIRST)
    }

    pub fn bytes(self) -> u64 {
        (self.0 >> Self::SIZE_SHIFT).into()
    }

    /// The branch that ends the block at `start`.
    pub fn branch(self, start: u64) -> Option<Branch> {
        let kind = match self.0 >> Self::BRANCH_SHIFT & 0xF {
            1 => BranchKind::Conditional,
            2 => BranchKind::Jump,
            3 => BranchKind::Call,
            4 => BranchKind::IndirectJump,
            5 => BranchKind::IndirectCall,
            6 => BranchKind::Return,
            7 => BranchKind::Far,
            _ => return None,
        };
        let next = start.wrapping_add(self.bytes());
        Some(Branch { kind, next })
    }

    pub fn at(self, address: u64) -> Access {
        let kind = match (self.has(Self::STORE), self.has(Self::FETCH)) {
            (true, _) => Kind::Store,
            (_, true) => Kind::Fetch,
            _ => Kind::Load,
        };
        Access {
            address,
            kind,
            user: self.has(Self::USER),
        }
    }
}

/// Decodes a `ModelEvent` and its operands, if it is Arm's alone.
pub fn arm_operation(event: u32, a: u64, b: u64) -> Option<ArmOperation> {
    Some(match event {
        17 => ArmOperation::Eret,
        18 => ArmOperation::Isb,
        19 => ArmOperation::Dsb,
        20 => ArmOperation::ReadCounter,
        21 => ArmOperation::Tables([a, b]),
        22 => ArmOperation::Tlbi {
            op1: (a >> 7) as u8,
            crm: (a >> 3 & 0xF) as u8,
            op2: (a & 7) as u8,
            operand: b,
        },
        23 => ArmOperation::PowerUp {
            enabled: a as u32,
            restores: b != 0,
        },
        _ => return None,
    })
}

/// Decodes any other.
pub fn operation(event: u32, a: u64, b: u64) -> Operation {
    match event {
        0 => Operation::Syscall,
        1 => Operation::Sysret,
        2 => Operation::Iret,
        3 => Operation::Verw,
        4 => Operation::Lfence,
        5 => Operation::Mfence,
        6 => Operation::Rdtsc,
        7 => Operation::Wbinvd,
        8 => Operation::ReadCr3,
        9 => Operation::WriteCr {
            register: a as u8,
            value: b,
        },
        10 => Operation::Invlpg { address: a },
        11 => Operation::Invpcid {
            kind: (b >> 12) as u8,
            pcid: b as u16 & 0xFFF,
            address: a,
        },
        12 => Operation::Clflush(Flags(b as u32).at(a)),
        13 => Operation::PageFault(Flags(b as u32).at(a)),
        14 => Operation::Interrupt,
        15 => Operation::Exception,
        16 => Operation::String { bytes: a },
        _ => unreachable!("event {event} is not in version {VERSION} of the hooks"),
    }
}
