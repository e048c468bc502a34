//! Asynchronous write protection by userfaultfd, and `PAGEMAP_SCAN`.
//!
//! The kernel resolves each fault itself and only notes the page, so system calls can write too.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use linux_raw_sys::general::*;
use nix::errno::Errno;
use nix::libc;
use nix::unistd::{SysconfVar, sysconf};

use super::pins::Pins;
use crate::memory::ForkWitness;
use crate::{Error, Result};

nix::ioctl_readwrite!(agree, UFFD_API, _UFFDIO_API, uffdio_api);
nix::ioctl_readwrite!(register, UFFD_API, _UFFDIO_REGISTER, uffdio_register);
nix::ioctl_readwrite!(pagemap_scan, b'f', 16, pm_scan_arg);

/// Runs of pages for each call. The kernel allocates as many, and must be asked again if it has more.
const RUNS: usize = 128;

pub struct Protection {
    _registration: OwnedFd,
    pagemap: File,
    pub pins: Pins,
    pub witness: ForkWitness,
    pub region: Range<usize>,
    page_size: usize,
}

fn registered(start: usize, length: usize) -> nix::Result<OwnedFd> {
    // That flag is what lets any user open one. It does not limit asynchronous faults.
    let flags = libc::O_CLOEXEC | UFFD_USER_MODE_ONLY as libc::c_int;
    let mut api = uffdio_api {
        api: UFFD_API.into(),
        features: (UFFD_FEATURE_WP_ASYNC | UFFD_FEATURE_WP_UNPOPULATED).into(),
        ioctls: 0,
    };
    let mut range = uffdio_register {
        range: uffdio_range {
            start: start as u64,
            len: length as u64,
        },
        mode: UFFDIO_REGISTER_MODE_WP.into(),
        ioctls: 0,
    };
    // SAFETY: the descriptor is new, and each request has the structure that it names.
    unsafe {
        let descriptor = Errno::result(libc::syscall(libc::SYS_userfaultfd, flags))?;
        let descriptor = OwnedFd::from_raw_fd(descriptor as i32);
        agree(descriptor.as_raw_fd(), &mut api)?;
        register(descriptor.as_raw_fd(), &mut range)?;
        Ok(descriptor)
    }
}

impl Protection {
    /// At first no page is protected, so all count as written.
    pub fn new(region: Range<usize>) -> Result<Self> {
        let need = "`pages` needs asynchronous userfaultfd, of Linux 6.7";
        let page_size = sysconf(SysconfVar::PAGE_SIZE).map_err(Error::lacks(need))?;
        let page_size = page_size.unwrap_or(4096) as usize;
        let length = region.len().next_multiple_of(page_size);
        let open = |path| File::open(path).map_err(Error::lacks("`pages` needs /proc/self"));
        let protection = Self {
            _registration: registered(region.start, length).map_err(Error::lacks(need))?,
            pagemap: open("/proc/self/pagemap")?,
            pins: Pins(open("/proc/self/status")?),
            witness: ForkWitness::new()?,
            region,
            page_size,
        };
        let tried = protection.scan(0..1, false, drop);
        tried.map_err(Error::lacks("`pages` needs PAGEMAP_SCAN, of Linux 6.7"))?;
        Ok(protection)
    }

    /// The whole pages among these bytes of the region.
    pub fn inside(&self, bytes: Range<usize>) -> Range<usize> {
        bytes.start.next_multiple_of(self.page_size)..bytes.end - bytes.end % self.page_size
    }

    /// Gives each run of bytes that was written since it was last protected, and perhaps protects it.
    pub fn scan(
        &self,
        bytes: Range<usize>,
        protect: bool,
        mut each: impl FnMut(Range<usize>),
    ) -> io::Result<()> {
        let mut runs = [const { std::mem::MaybeUninit::<page_region>::uninit() }; RUNS];
        let base = self.region.start;
        let mut request = pm_scan_arg {
            size: size_of::<pm_scan_arg>() as u64,
            flags: (PM_SCAN_CHECK_WPASYNC | (u32::from(protect) * PM_SCAN_WP_MATCHING)).into(),
            start: (base + bytes.start) as u64,
            end: (base + bytes.end).next_multiple_of(self.page_size) as u64,
            walk_end: 0,
            vec: runs.as_mut_ptr() as u64,
            vec_len: RUNS as u64,
            max_pages: 0,
            // With exactly these masks, the kernel takes a quick path.
            category_inverted: 0,
            category_mask: PAGE_IS_WRITTEN.into(),
            category_anyof_mask: 0,
            return_mask: PAGE_IS_WRITTEN.into(),
        };
        while request.start < request.end {
            // SAFETY: the request says how many runs its buffer has room for.
            let found = unsafe { pagemap_scan(self.pagemap.as_raw_fd(), &mut request) }?;
            for run in &runs[..found as usize] {
                // SAFETY: the kernel has filled that many.
                let run = unsafe { run.assume_init_ref() };
                each(run.start as usize - base..run.end as usize - base);
            }
            request.start = request.walk_end;
        }
        Ok(())
    }
}
