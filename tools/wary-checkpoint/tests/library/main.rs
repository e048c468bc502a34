//! The library, as a program uses it. `guests` runs this same program on the model, where
//! `pebs` works too.

mod c_api;
mod exactness;
mod failures;
mod guests;
mod memory;
mod tracing;
mod writers;

use std::{env, fs};

use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};
use strum::VariantArray;
use wary_checkpoint::{Error, Region, Tracker};

/// In a guest, nothing may be missing.
fn skip(reason: &str) {
    assert!(env::var_os("WARY_TRACKERS").is_none(), "{reason}");
    wary_tests::skip(reason).unwrap();
}

/// Those that `WARY_TRACKERS` names. Without it, those that work here, but for `pebs`, which is slow.
fn trackers() -> Vec<Tracker> {
    if let Ok(names) = env::var("WARY_TRACKERS") {
        return names.split(',').map(|name| name.parse().unwrap()).collect();
    }
    let works = |&tracker: &Tracker| match Region::new(1, tracker) {
        Err(lack @ Error::Unavailable { .. }) => {
            skip(&lack.to_string());
            false
        }
        region => region.is_ok(),
    };
    let all = Tracker::VARIANTS.iter().copied();
    all.filter(|&it| it != Tracker::Pebs)
        .filter(works)
        .collect()
}

/// Where limits, pins and the size of the process affect no other test.
fn in_a_child(work: impl FnOnce()) {
    match unsafe { fork() }.unwrap() {
        ForkResult::Child => {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            if let Some(message) = outcome
                .as_ref()
                .err()
                .and_then(|it| it.downcast_ref::<String>())
            {
                let _ = nix::unistd::write(std::io::stderr(), format!("{message}\n").as_bytes());
            }
            unsafe { nix::libc::_exit(outcome.is_err().into()) }
        }
        ForkResult::Parent { child } => {
            assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)))
        }
    }
}

/// A field of /proc/self/status, in bytes.
fn process_bytes(field: &str) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace()
        .nth(1)
        .unwrap()
        .parse::<usize>()
        .unwrap()
        * 1024
}
