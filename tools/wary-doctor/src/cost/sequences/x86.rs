//! x86's sequences.

use std::arch::asm;

pub fn all(_rounds: Option<u64>) -> super::Named {
    vec![
        ("nothing", Box::new(nothing)),
        ("chain", Box::new(chain)),
        ("plain_ret", Box::new(plain_ret)),
        ("safe_ret", Box::new(safe_ret)),
        ("plain_call", Box::new(plain_call)),
        ("retpoline", Box::new(retpoline)),
        ("lfence", Box::new(lfence)),
        ("verw", Box::new(verw)),
        ("bhb_loop", Box::new(bhb_loop)),
        ("rsb_fill", Box::new(rsb_fill)),
        ("mfence", Box::new(mfence)),
        ("rdtsc", Box::new(rdtsc)),
        ("clear", Box::new(clear)),
        ("cpuid", Box::new(cpuid)),
    ]
}

/// `routines` lies outside the loop, for `turn` to call. The label 2 is taken.
macro_rules! sequence {
    ($(#[$doc:meta])* $name:ident, turn [$($turn:literal),*] $(, routines [$($routine:literal),*])?) => {
        $(#[$doc])*
        pub fn $name(turns: u64) {
            assert!(turns > 0);
            // SAFETY: each sequence leaves the stack as it was, and writes only below it and to
            // the registers that are named here.
            unsafe {
                asm!(
                    "push rbx",
                    "mov eax, ss",
                    "push rax",
                    "jmp 2f",
                    $(".balign 64", $($routine,)*)?
                    ".balign 64",
                    "2:",
                    $($turn,)*
                    "dec rdi",
                    "jnz 2b",
                    "pop rax",
                    "pop rbx",
                    inout("rdi") turns => _,
                    out("rax") _,
                    out("rcx") _,
                    out("rdx") _,
                );
            }
        }
    };
}

sequence!(nothing, turn []);
sequence! {
    /// Each addition waits for the last, and so takes one core cycle. It adds a register, because
    /// some CPUs fold additions of constants away.
    chain, turn [".rept 1000", "add rax, rdi", ".endr"]
}
sequence!(lfence, turn["lfence"]);
sequence!(mfence, turn["mfence"]);
sequence!(rdtsc, turn["rdtsc"]);
sequence!(cpuid, turn ["xor eax, eax", "cpuid"]);
sequence! {
    /// The caller must have leave to read the counters.
    rdpmc, turn ["xor ecx, ecx", "rdpmc"]
}
sequence! {
    /// The plain form of the two that clear a register first.
    clear, turn ["xor eax, eax"]
}
sequence! {
    /// Only the form with a memory operand clears buffers, given a writable data segment.
    verw, turn ["verw word ptr [rsp]"]
}

sequence!(plain_ret, turn["call 4b"], routines ["4:", "ret"]);
sequence! {
    /// The function jumps to a thunk whose return is always mispredicted, into a trap.
    safe_ret, turn ["call 4b"], routines [
        "4:", "jmp 5f",
        ".balign 64", "5:", "call 6f", "ud2",
        ".balign 64", "6:", "lea rsp, [rsp + 8]", "ret", "int3"
    ]
}

sequence! {
    plain_call, turn ["lea rax, [rip + 4b]", "call rax"], routines ["4:", "ret"]
}
sequence! {
    retpoline, turn ["lea rax, [rip + 4b]", "call 5b"], routines [
        "4:", "ret",
        ".balign 64", "5:", "call 6f", "int3",
        "6:", "mov [rsp], rax", "ret", "int3"
    ]
}

sequence! {
    /// As clear_bhb_loop: five nested calls, with five pairs of taken jumps in each, and a fence.
    bhb_loop, turn ["call 4b"], routines [
        "4:", "push rbp", "mov rbp, rsp", "mov ecx, 5", "call 5f", "jmp 9f",
        ".balign 64", ".skip 27, 0xcc", "5:", "call 6f", "ret",
        ".balign 64", ".skip 14, 0xcc", "6:", "mov eax, 5",
        "7:", "jmp 8f", "nop",
        "8:", "sub eax, 1", "jnz 7b", "sub ecx, 1", "jnz 5b", "ret",
        "9:", "lfence", "pop rbp", "ret"
    ]
}
sequence! {
    /// Thirty-two calls that never return, and a fence.
    rsb_fill, turn [
        "mov ecx, 16",
        "4:", "call 5f", "int3", "5:", "call 6f", "int3",
        "6:", "add rsp, 16", "dec ecx", "jnz 4b", "lfence"
    ]
}
