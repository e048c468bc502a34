//! A thread that empties perf's ring while the traced one runs on.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::signal::{SigSet, SigmaskHow};
use perf_event::Sampler;

use super::Store;

/// A trace holds no more records than this. Later ones are only counted.
pub const MOST_RECORDS: usize = 1 << 22;
const SAMPLE: u32 = 9;

struct Ring {
    sampler: Sampler,
    stores: Vec<Store>,
}

struct Shared {
    ring: Mutex<Ring>,
    stop: EventFd,
}

pub struct Drain {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl Shared {
    fn emptied(&self) -> MutexGuard<'_, Ring> {
        let mut ring = self.ring.lock().unwrap_or_else(PoisonError::into_inner);
        let Ring { sampler, stores } = &mut *ring;
        while let Some(record) = sampler.next_record() {
            if record.ty() != SAMPLE {
                continue;
            }
            let [instruction, address]: [usize; 2] =
                bytemuck::pod_read_unaligned(&record.to_contiguous());
            // A record can skid into the kernel, whose addresses have the top bit.
            let is_users = (instruction | address) as isize >= 0;
            if is_users && stores.len() < MOST_RECORDS && stores.try_reserve(1).is_ok() {
                stores.push(Store {
                    instruction,
                    address,
                    size: None,
                });
            }
        }
        ring
    }

    fn serve(&self) {
        let descriptor = self.emptied().sampler.as_raw_fd();
        // SAFETY: the sampler lives as long as `self`.
        let ring = unsafe { BorrowedFd::borrow_raw(descriptor) };
        let mut waits = [ring, self.stop.as_fd()].map(|it| PollFd::new(it, PollFlags::POLLIN));
        while let Ok(_) | Err(Errno::EINTR) = poll(&mut waits, PollTimeout::NONE) {
            drop(self.emptied());
            let [ring, stop] = waits
                .each_ref()
                .map(|it| it.revents().unwrap_or(PollFlags::empty()));
            // The ring hangs up when the traced thread ends.
            if ring.contains(PollFlags::POLLHUP) || !stop.is_empty() {
                return;
            }
        }
    }
}

impl Drain {
    pub fn start(sampler: Sampler) -> io::Result<Self> {
        let stores = Vec::new();
        let shared = Arc::new(Shared {
            ring: Mutex::new(Ring { sampler, stores }),
            stop: EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?,
        });
        // The program's signals are for its own threads.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        let served = shared.clone();
        let thread =
            (thread::Builder::new().name("wary-stores".into())).spawn(move || served.serve());
        mask.thread_set_mask()?;
        let thread = Some(thread?);
        Ok(Self { shared, thread })
    }

    pub fn take(&self) -> Vec<Store> {
        std::mem::take(&mut self.shared.emptied().stores)
    }
}

impl Drop for Drain {
    fn drop(&mut self) {
        if let (Ok(_), Some(thread)) = (self.shared.stop.write(1), self.thread.take()) {
            let _ = thread.join();
        }
    }
}
