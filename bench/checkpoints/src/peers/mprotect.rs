//! Pages are read-only until a handler of SIGSEGV notes the first write to each.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

use anyhow::Result;
use memmap2::MmapMut;
use nix::errno::Errno;
use nix::libc::{self, PROT_READ, PROT_WRITE};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

use super::{Method, PAGE, backup};

/// The handler finds it through `WATCHED`, so there can be only one at a time.
struct Watched {
    live: MmapMut,
    /// It has room for every page, so the handler never allocates.
    written: Vec<usize>,
}

static WATCHED: AtomicPtr<Watched> = AtomicPtr::new(null_mut());

impl Watched {
    fn allow(&mut self, first: usize, pages: usize, access: c_int) -> nix::Result<()> {
        let start = self.live.as_mut_ptr().wrapping_add(first * PAGE);
        // SAFETY: the pages are the mapping's own.
        Errno::result(unsafe { libc::mprotect(start.cast(), pages * PAGE, access) }).map(drop)
    }

    fn open_all(&mut self) -> nix::Result<()> {
        let pages = self.live.len().div_ceil(PAGE);
        self.written.clear();
        self.written.extend(0..pages);
        self.allow(0, pages, PROT_READ | PROT_WRITE)
    }
}

extern "C" fn on_fault(_: c_int, information: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the only thread is in a write to the pages, and holds no reference to this.
    let (watched, address) = unsafe { (&mut *WATCHED.load(SeqCst), (*information).si_addr()) };
    let offset = address.addr().wrapping_sub(watched.live.as_ptr().addr());
    if offset >= watched.live.len() {
        std::process::abort();
    }
    watched.written.push(offset / PAGE);
    // It fails once there are too many mappings.
    let opened = watched.allow(offset / PAGE, 1, PROT_READ | PROT_WRITE);
    if opened.or_else(|_| watched.open_all()).is_err() {
        std::process::abort();
    }
}

pub struct Mprotect {
    saved: MmapMut,
    earlier_action: SigAction,
}

impl Mprotect {
    pub fn new(bytes: usize) -> Result<Self> {
        let mut watched = Box::new(Watched {
            live: MmapMut::map_anon(bytes)?,
            written: Vec::new(),
        });
        watched.open_all()?;
        WATCHED.store(Box::into_raw(watched), SeqCst);
        let action = SigAction::new(
            SigHandler::SigAction(on_fault),
            SaFlags::empty(),
            SigSet::empty(),
        );
        Ok(Self {
            saved: backup(bytes)?,
            // SAFETY: the handler makes only system calls.
            earlier_action: unsafe { sigaction(Signal::SIGSEGV, &action) }?,
        })
    }

    /// Gives `copy` each run of written pages and its backup, and protects it again.
    fn each_run(&mut self, copy: impl Fn(&mut [u8], &mut [u8])) -> Result<()> {
        // SAFETY: only written pages are written here, so the handler does not run.
        let watched = unsafe { &mut *WATCHED.load(SeqCst) };
        let mut written = std::mem::take(&mut watched.written);
        for run in written.chunk_by(|&page, &next| next == page + 1) {
            let bytes = run[0] * PAGE..self.saved.len().min((run[0] + run.len()) * PAGE);
            copy(&mut watched.live[bytes.clone()], &mut self.saved[bytes]);
            watched.allow(run[0], run.len(), PROT_READ)?;
        }
        written.clear();
        watched.written = written;
        Ok(())
    }
}

impl Method for Mprotect {
    fn start(&mut self) -> *mut u8 {
        // SAFETY: it lives as long as `self`.
        unsafe { (*WATCHED.load(SeqCst)).live.as_mut_ptr() }
    }

    fn checkpoint(&mut self) -> Result<()> {
        self.each_run(|live, saved| saved.copy_from_slice(live))
    }

    fn restore(&mut self) -> Result<()> {
        self.each_run(|live, saved| live.copy_from_slice(saved))
    }
}

impl Drop for Mprotect {
    fn drop(&mut self) {
        // SAFETY: the action was in place before, and the box came from `new`.
        unsafe {
            let _ = sigaction(Signal::SIGSEGV, &self.earlier_action);
            drop(Box::from_raw(WATCHED.swap(null_mut(), SeqCst)));
        }
    }
}
