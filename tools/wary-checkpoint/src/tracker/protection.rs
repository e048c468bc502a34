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
use crate::memory::{ForkWitness, Zeroed};
use crate::{Error, Result};

nix::ioctl_readwrite!(agree, UFFD_API, _UFFDIO_API, uffdio_api);
nix::ioctl_readwrite!(register, UFFD_API, _UFFDIO_REGISTER, uffdio_register);
nix::ioctl_readwrite!(pagemap_scan, b'f', 16, pm_scan_arg);

/// Runs of pages for each call. The kernel allocates as many, and must be asked again if it has more.
const RUNS: usize = 128;
/// Categories, and those of them that a page must lack. For exactly these, the kernel is quick.
const WRITTEN: (u32, u32) = (PAGE_IS_WRITTEN, 0);
/// A protected page that is not in memory has a marker, which counts as swapped.
const ABSENT: (u32, u32) = (
    PAGE_IS_PRESENT | PAGE_IS_SWAPPED,
    PAGE_IS_PRESENT | PAGE_IS_SWAPPED,
);

pub struct Protection {
    _registration: OwnedFd,
    pagemap: File,
    pub pins: Pins,
    pub witness: ForkWitness,
    pub region: Range<usize>,
    page_size: usize,
    /// On older kernels, pages without a page table never count as written. MADV_DONTNEED can
    /// leave them so.
    hides_holes: bool,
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
        let mut protection = Self {
            _registration: registered(region.start, length).map_err(Error::lacks(need))?,
            pagemap: open("/proc/self/pagemap")?,
            pins: Pins(open("/proc/self/status")?),
            witness: ForkWitness::new()?,
            region,
            page_size,
            hides_holes: false,
        };
        protection.hides_holes = protection.try_a_hole()?;
        Ok(protection)
    }

    /// Whether it goes unreported.
    fn try_a_hole(&self) -> Result<bool> {
        let table = self.page_size * self.page_size / size_of::<u64>();
        let untouched = Zeroed::<u8>::new(2 * table)?;
        let start = untouched.as_ptr().addr().next_multiple_of(table);
        let lacks = Error::lacks::<io::Error>("`pages` needs PAGEMAP_SCAN, of Linux 6.7");
        let _registration = registered(start, table).map_err(|it| lacks(it.into()))?;
        let mut is_hidden = true;
        (self.search(start..start + table, WRITTEN, 0, |_| is_hidden = false)).map_err(lacks)?;
        Ok(is_hidden)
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
        let base = self.region.start;
        let addresses = base + bytes.start..(base + bytes.end).next_multiple_of(self.page_size);
        let mut each = |run: Range<usize>| each(run.start - base..run.end - base);
        if self.hides_holes {
            self.search(addresses.clone(), ABSENT, 0, &mut each)?;
        }
        self.search(
            addresses,
            WRITTEN,
            u32::from(protect) * PM_SCAN_WP_MATCHING,
            each,
        )
    }

    fn search(
        &self,
        addresses: Range<usize>,
        (mask, inverted): (u32, u32),
        flags: u32,
        mut each: impl FnMut(Range<usize>),
    ) -> io::Result<()> {
        let mut runs = [const { std::mem::MaybeUninit::<page_region>::uninit() }; RUNS];
        let mut request = pm_scan_arg {
            size: size_of::<pm_scan_arg>() as u64,
            flags: (PM_SCAN_CHECK_WPASYNC | flags).into(),
            start: addresses.start as u64,
            end: addresses.end as u64,
            walk_end: 0,
            vec: runs.as_mut_ptr() as u64,
            vec_len: RUNS as u64,
            max_pages: 0,
            category_inverted: inverted.into(),
            category_mask: mask.into(),
            category_anyof_mask: 0,
            return_mask: mask.into(),
        };
        while request.start < request.end {
            // SAFETY: the request says how many runs its buffer has room for.
            let found = unsafe { pagemap_scan(self.pagemap.as_raw_fd(), &mut request) }?;
            for run in &runs[..found as usize] {
                // SAFETY: the kernel has filled that many.
                let run = unsafe { run.assume_init_ref() };
                each(run.start as usize..run.end as usize);
            }
            request.start = request.walk_end;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No kernel that the tests run on hides holes, so this checks only what the second search finds.
    #[test]
    fn the_search_for_holes_finds_pages_that_were_given_back_and_no_protected_one() {
        let mut memory = Zeroed::<u8>::new(8 << 20).unwrap();
        let (start, end) = (
            memory.as_ptr().addr(),
            memory.as_ptr().addr() + memory.len(),
        );
        let Ok(protection) = Protection::new(start..end) else {
            return wary_tests::skip("the kernel has no PAGEMAP_SCAN").unwrap();
        };
        memory[..6 << 20].fill(1);
        protection.scan(0..end - start, true, drop).unwrap();
        // SAFETY: the range is inside the mapping, of which nothing is borrowed.
        unsafe {
            libc::madvise(
                memory.as_mut_ptr().add(1 << 20).cast(),
                4 << 20,
                libc::MADV_DONTNEED,
            )
        };
        let mut holes = Vec::new();
        (protection.search(start..start + (6 << 20), ABSENT, 0, |run| holes.push(run))).unwrap();
        assert_eq!(
            holes,
            [(); 1].map(|()| start + (1 << 20)..start + (5 << 20))
        );
    }
}
