//! Whether the process may have pinned pages, as io_uring, RDMA, VFIO and AF_XDP do.
//!
//! The kernel and devices write to those without a fault. Pinning a page counts as a write, so it
//! stays in view for as long as nothing is protected again.

use std::ffi::CStr;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use nix::dir::Dir;
use nix::fcntl::OFlag;
use nix::libc;
use nix::sys::stat::Mode;

/// The links of descriptors whose pins VmPin may leave out. For io_uring that is so on newer
/// kernels, in a process that may lock any amount.
const UNCOUNTED: [&[u8]; 3] = [
    b"anon_inode:[io_uring]",
    b"anon_inode:[vfio-device]",
    b"/dev/vfio/",
];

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
        field(&status[..length], "\nVmPin:") != Some("0 kB") || has_a_pinner(descriptors)
    }
}

fn is_xdp(descriptor: &CStr) -> bool {
    let Some(socket) = descriptor.to_str().ok().and_then(|it| it.parse().ok()) else {
        return false;
    };
    let (mut domain, mut length) = (0, size_of::<libc::c_int>() as libc::socklen_t);
    let value = (&raw mut domain).cast();
    // SAFETY: the value is that long. A descriptor that was closed meanwhile is only an error.
    unsafe {
        libc::getsockopt(
            socket,
            libc::SOL_SOCKET,
            libc::SO_DOMAIN,
            value,
            &mut length,
        )
    };
    libc::AF_XDP == domain
}

/// It must not abort when memory has run out, as `std::fs` would.
fn has_a_pinner(descriptors: &mut usize) -> bool {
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
        let target = target.get(..length as usize).unwrap_or_default();
        UNCOUNTED.iter().any(|it| target.starts_with(it))
            || target.starts_with(b"socket:") && is_xdp(entry.file_name())
    })
}

#[cfg(test)]
mod tests {
    use std::os::fd::{FromRawFd, OwnedFd};
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn an_xdp_socket_counts_and_another_does_not() {
        let pins = Pins(File::open("/proc/self/status").unwrap());
        let _others = UnixStream::pair().unwrap();
        assert!(!pins.may_exist(&mut 0));
        // SAFETY: it takes no pointer.
        let socket = unsafe { libc::socket(libc::AF_XDP, libc::SOCK_RAW, 0) };
        if socket < 0 {
            return wary_tests::skip("this process cannot open an AF_XDP socket").unwrap();
        }
        // SAFETY: the descriptor is new.
        let _socket = unsafe { OwnedFd::from_raw_fd(socket) };
        assert!(pins.may_exist(&mut 0));
    }
}
