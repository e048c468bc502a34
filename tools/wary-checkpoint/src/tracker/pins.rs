//! Whether the process may have pinned pages, as io_uring's fixed buffers and RDMA do.
//!
//! The kernel and devices write to those without a fault. Pinning a page counts as a write, so it
//! stays in view for as long as nothing is protected again.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use nix::dir::Dir;
use nix::fcntl::OFlag;
use nix::libc;
use nix::sys::stat::Mode;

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

/// It must not abort when memory has run out, as `std::fs` would.
fn has_a_ring(descriptors: &mut usize) -> bool {
    let flags = OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
    let Ok(mut folder) = Dir::open(c"/proc/self/fd", flags, Mode::empty()) else {
        return true;
    };
    let (base, mut target) = (folder.as_raw_fd(), [0_u8; 32]);
    *descriptors = 0;
    folder.iter().flatten().any(|entry| {
        *descriptors += 1;
        let name = entry.file_name().as_ptr();
        // SAFETY: the name is a C string, and the buffer is that long.
        let length =
            unsafe { libc::readlinkat(base, name, target.as_mut_ptr().cast(), target.len()) };
        target.get(..length as usize) == Some(b"anon_inode:[io_uring]")
    })
}
