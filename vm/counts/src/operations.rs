//! The operations that can be counted.

use anyhow::{Context, Result, ensure};
use nix::{
    libc,
    sys::{
        mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap_anonymous},
        signal::{self, SigHandler, Signal},
    },
    unistd::{self, ForkResult},
};
use std::{
    ffi::OsString,
    fs::File,
    io::{self, Read, Write},
    num::NonZeroUsize,
    process::Command,
    ptr::NonNull,
};

const PAGE: usize = 4096;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Operation {
    /// A system call that does next to nothing
    Getppid,
    /// Read one byte from /dev/zero
    Read,
    /// Send a signal to this process, and return from its handler
    Signal,
    /// Write to a new anonymous page
    Fault,
    /// Give a page back to the kernel, and write to it again
    Remap,
    /// Send a byte to another process on the same CPU, and get it back
    Pipe,
    /// The 32-bit getppid, through INT 0x80
    #[cfg(target_arch = "x86_64")]
    Int80,
}

pub type Step = Box<dyn FnMut() -> Result<()>>;

impl Operation {
    /// Sets up a step that can be taken `times` times.
    pub fn prepare(self, times: NonZeroUsize, partner: &[OsString]) -> Result<Step> {
        ensure!(
            partner.is_empty() || matches!(self, Self::Pipe),
            "only `pipe` takes a command"
        );
        match self {
            Self::Getppid => Ok(Box::new(|| {
                unistd::getppid();
                Ok(())
            })),
            Self::Read => {
                let mut zero = File::open("/dev/zero")?;
                Ok(Box::new(move || Ok(zero.read_exact(&mut [0])?)))
            }
            Self::Signal => signal(),
            Self::Fault => fault(times),
            Self::Remap => remap(),
            Self::Pipe => pipe(partner),
            #[cfg(target_arch = "x86_64")]
            Self::Int80 => Ok(Box::new(int80)),
        }
    }
}

fn signal() -> Result<Step> {
    extern "C" fn handler(_: libc::c_int) {}
    // SAFETY: the handler does nothing.
    unsafe { signal::signal(Signal::SIGUSR1, SigHandler::Handler(handler)) }?;
    let pid = unistd::getpid();
    Ok(Box::new(move || Ok(signal::kill(pid, Signal::SIGUSR1)?)))
}

fn new_pages(count: usize) -> Result<&'static mut [u8]> {
    let length = NonZeroUsize::try_from(count * PAGE)?;
    let rights = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
    // SAFETY: the mapping is new, this process's alone, and never unmapped.
    unsafe {
        let start = mmap_anonymous(None, length, rights, MapFlags::MAP_PRIVATE)?;
        madvise(start, length.get(), MmapAdvise::MADV_NOHUGEPAGE)?;
        let start = start.as_ptr().cast();
        Ok(std::slice::from_raw_parts_mut(start, length.get()))
    }
}

fn remap() -> Result<Step> {
    let page = NonNull::from(new_pages(1)?).cast::<u8>();
    Ok(Box::new(move || {
        // SAFETY: the page stays mapped, and nothing else refers to it.
        unsafe {
            madvise(page.cast(), PAGE, MmapAdvise::MADV_DONTNEED)?;
            page.write_volatile(1);
        }
        Ok(())
    }))
}

fn fault(times: NonZeroUsize) -> Result<Step> {
    let memory = new_pages(times.get())?;
    // The kernel hands these frames out again, so the caches hold them whatever ran before.
    memory.fill(1);
    let (start, length) = (NonNull::from(&mut *memory).cast(), memory.len());
    // SAFETY: the pages stay mapped, and their contents are never read.
    unsafe { madvise(start, length, MmapAdvise::MADV_DONTNEED) }?;
    let mut pages = memory.chunks_exact_mut(PAGE);
    Ok(Box::new(move || {
        let page = pages.next().expect("there is a page for each step");
        page[0] = 1;
        std::hint::black_box(page);
        Ok(())
    }))
}

fn pipe(partner: &[OsString]) -> Result<Step> {
    let (mut requests, mut send) = io::pipe()?;
    let (mut receive, mut replies) = io::pipe()?;
    if let [program, arguments @ ..] = partner {
        let mut command = Command::new(program);
        command.args(arguments).stdin(requests).stdout(replies);
        let failed = || format!("cannot run {}", program.display());
        command.spawn().with_context(failed)?;
    // SAFETY: this program has one thread.
    } else if let ForkResult::Child = unsafe { unistd::fork() }? {
        drop((send, receive));
        while requests
            .read_exact(&mut [0])
            .and_then(|()| replies.write_all(&[0]))
            .is_ok()
        {}
        std::process::exit(0);
    }
    Ok(Box::new(move || {
        send.write_all(&[0])?;
        let reply = receive.read_exact(&mut [0]);
        reply.context("the other process did not answer")
    }))
}

#[cfg(target_arch = "x86_64")]
fn int80() -> Result<()> {
    const GETPPID_32: u32 = 64;
    // SAFETY: the call takes no arguments and changes only the registers named.
    unsafe {
        std::arch::asm!(
            "int 0x80",
            inout("eax") GETPPID_32 => _,
            out("r8") _, out("r9") _, out("r10") _, out("r11") _,
            options(nostack),
        );
    }
    Ok(())
}
