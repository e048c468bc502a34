//! Arm's sequences.

use std::arch::{asm, is_aarch64_feature_detected};

/// Runs the instructions for so many turns, with `rounds` in x1. They may change x2.
macro_rules! repeat {
    ($turns:expr, $rounds:expr, [$($turn:literal),*]) => {
        // SAFETY: they touch no memory, and only the registers that are named here.
        unsafe {
            asm!(
                ".balign 64", "2:", $($turn,)* "subs x0, x0, #1", "b.ne 2b",
                inout("x0") $turns => _,
                in("x1") $rounds,
                out("x2") _,
                options(nomem, nostack),
            )
        }
    };
}

/// `rounds` are those of this core's loop against Spectre-BHB, if it has one.
pub fn all(rounds: Option<u64>) -> super::Named {
    let mut all: super::Named = vec![
        ("nothing", Box::new(|turns| repeat!(turns, 0, []))),
        (
            "chain",
            Box::new(|turns| repeat!(turns, 1, [".rept 1000", "add x2, x2, x1", ".endr"])),
        ),
    ];
    if let Some(rounds) = rounds {
        all.push(("bhb_loop", Box::new(move |turns| bhb_loop(turns, rounds))));
    }
    all
}

/// As the kernel's, which ends in SB where the core has that.
fn bhb_loop(turns: u64, rounds: u64) {
    macro_rules! ending_in {
        ($barrier:literal) => {
            repeat!(
                turns,
                rounds,
                [
                    "mov x2, x1",
                    "3: b 4f",
                    "4: subs x2, x2, #1",
                    "b.ne 3b",
                    $barrier
                ]
            )
        };
    }
    match is_aarch64_feature_detected!("sb") {
        true => ending_in!(".inst 0xd50330ff"),
        false => ending_in!("dsb nsh; isb"),
    }
}
