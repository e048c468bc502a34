//! Whether the process may have pinned pages, as io_uring's fixed buffers and RDMA do.
//!
//! The kernel and devices write to those without a fault. Pinning a page counts as a write, so it
//! stays in view for as long as nothing is protected again.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

const CAP_IPC_LOCK: u64 = 1 << 14;

/// It has /proc/self/status.
pub struct Pins(pub File);

fn field<'a>(status: &'a [u8], name: &str) -> Option<&'a str> {
    let rest = &status[memchr::memmem::find(status, name.as_bytes())? + name.len()..];
    Some(
        str::from_utf8(&rest[..memchr::memchr(b'\n', rest)?])
            .ok()?
            .trim(),
    )
}

impl Pins {
    /// Any doubt counts as a pin. `descriptors` is set to the number that had to be looked at.
    pub fn may_exist(&self, descriptors: &mut usize) -> bool {
        let mut status = [0; 4096];
        let length = self.0.read_at(&mut status, 0).unwrap_or(0);
        let status = &status[..length];
        let permitted = field(status, "\nCapPrm:").and_then(|it| u64::from_str_radix(it, 16).ok());
        // Newer kernels do not count io_uring's pins for a process that may lock any amount.
        field(status, "\nVmPin:") != Some("0 kB")
            || permitted.is_none_or(|it| it & CAP_IPC_LOCK != 0) && has_a_ring(descriptors)
    }
}

fn has_a_ring(descriptors: &mut usize) -> bool {
    let Ok(entries) = fs::read_dir("/proc/self/fd") else {
        return true;
    };
    *descriptors = 0;
    let targets = entries
        .flatten()
        .filter_map(|entry| fs::read_link(entry.path()).ok());
    (targets.inspect(|_| *descriptors += 1)).any(|it| it == Path::new("anon_inode:[io_uring]"))
}
