//! How a guest talks to the model. Other machines ignore the question.
//!
//! On x86 it runs CPUID with EAX = [`LEAF`] and a request in ECX. The reply is in EDX:EAX, with
//! [`LEAF`] in EBX. On Arm it runs HINT #127 with a request in X0. The reply is in X0, with all
//! bits of X1 set.

pub const LEAF: u32 = 0x4D4F_444C;

/// Asks the emulator to report memory accesses from now on.
pub const START: u32 = 0;
/// Keeps a copy of the calling CPU's counts.
pub const LATCH: u32 = 1;
/// Reads the calling CPU's IA32_SPEC_CTRL.
pub const SPEC_CTRL: u32 = 2;
/// Turns the latched copy into the counts since it was taken.
pub const INTERVAL: u32 = 3;
/// Reads the stall cycles that the calling CPU has spent asking its second-level TLB.
pub const TLB_STALLS: u32 = 4;
/// The same for devices.
pub const DEVICE_STALLS: u32 = 5;
/// Plus a [`Count`](crate::Count)'s number: reads it from the latched copy.
pub const READ: u32 = 0x100;
/// Plus a [`Cost`](crate::Cost)'s number: reads the cycles that the calling CPU has spent on it.
pub const SPENT: u32 = 0x200;

/// For a guest's programs. There is no reply on any other machine.
#[cfg(target_arch = "x86_64")]
#[inline]
pub fn ask(request: u32) -> Option<u64> {
    let reply = raw_cpuid::cpuid!(LEAF, request);
    (reply.ebx == LEAF).then_some(u64::from(reply.edx) << 32 | u64::from(reply.eax))
}

/// For a guest's programs. There is no reply on any other machine.
#[cfg(target_arch = "aarch64")]
#[inline]
pub fn ask(request: u32) -> Option<u64> {
    let (mut value, mut replied) = (u64::from(request), 0_u64);
    // SAFETY: the hint changes these two registers, or nothing.
    unsafe {
        std::arch::asm!("hint #127", inout("x0") value, inout("x1") replied, options(nostack));
    }
    (replied != 0).then_some(value)
}
