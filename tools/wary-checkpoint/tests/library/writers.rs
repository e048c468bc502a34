//! Writes that a tracker could miss.

use std::io::Write;
use std::os::fd::AsRawFd;
use std::thread;

use io_uring::{IoUring, opcode, types};
use nix::libc;
use wary_checkpoint::{Id, Region, Tracker};

use crate::{in_a_child, skip, trackers};

/// With a whole huge page in it, wherever it starts.
const BYTES: usize = 5 << 20;
const PAGE: usize = 4096;

struct Subject {
    region: Region,
    tracker: Tracker,
    /// The first whole page of its block.
    page: *mut u8,
}

impl Subject {
    fn new(tracker: Tracker) -> Self {
        let mut region = Region::new(BYTES, tracker).unwrap();
        region.set_tracing(false);
        let block = region.alloc(BYTES).unwrap();
        region.bytes_mut(block).unwrap().fill(7);
        let start = region.as_ptr(block).unwrap();
        let page = start.wrapping_add(start.align_offset(PAGE));
        region.set_tracing(true);
        Self {
            region,
            tracker,
            page,
        }
    }

    /// By the last of these, every page is protected that is going to be.
    fn settle(&mut self) -> Id {
        (0..6)
            .map(|_| self.region.checkpoint().unwrap())
            .last()
            .unwrap()
    }

    /// `write` must be undone by a restore.
    fn check(&mut self, name: &str, write: impl Fn(*mut u8)) {
        let tracker = self.tracker;
        let (first, before) = (self.settle(), self.region.contents().to_vec());
        write(self.page);
        assert!(self.region.contents() != before, "{name} wrote nothing");
        self.region.restore(first).unwrap();
        assert!(
            self.region.contents() == before,
            "{tracker} did not undo {name}"
        );
    }
}

fn subjects(excused: &[Tracker]) -> impl Iterator<Item = Subject> {
    let trackers = trackers().into_iter();
    trackers
        .filter(|it| !excused.contains(it))
        .map(Subject::new)
}

#[test]
fn any_instruction_is_undone() {
    for mut subject in subjects(&[Tracker::Marked]) {
        subject.check("a store across a page's end", |page| unsafe {
            page.add(3 * PAGE - 3)
                .cast::<u64>()
                .write_unaligned(u64::MAX);
        });
        subject.check("memset", |page| unsafe {
            libc::memset(page.add(100).cast(), 1, 3 * PAGE);
        });
        #[cfg(target_arch = "x86_64")]
        subject.check("a string instruction that runs backwards", |page| unsafe {
            std::arch::asm!("std", "rep stosb", "cld",
                inout("rdi") page.add(PAGE + 99) => _, inout("rcx") 200 => _, in("al") 2_u8);
        });
        #[cfg(target_arch = "x86_64")]
        subject.check("a store that passes the caches", |page| unsafe {
            std::arch::x86_64::_mm_stream_si64(page.add(64).cast(), -1);
            std::arch::x86_64::_mm_sfence();
        });
    }
}

#[test]
fn the_kernel_and_other_threads_are_undone() {
    for mut subject in subjects(&[Tracker::Marked, Tracker::Pebs]) {
        subject.check("read", |page| {
            let (reader, mut writer) = std::io::pipe().unwrap();
            writer.write_all(&[3; 100]).unwrap();
            let place = page.wrapping_add(PAGE - 50).cast();
            assert_eq!(unsafe { libc::read(reader.as_raw_fd(), place, 100) }, 100);
        });
        subject.check("a write through /proc", |page| {
            use std::os::unix::fs::FileExt;
            let memory = std::fs::File::options().write(true).open("/proc/self/mem");
            memory
                .unwrap()
                .write_all_at(&[4; 8], page.addr() as u64)
                .unwrap();
        });
        subject.check("another thread", |page| {
            let address = page.expose_provenance();
            let write =
                move || unsafe { *std::ptr::with_exposed_provenance_mut::<u8>(address) = 5 };
            thread::spawn(write).join().unwrap();
        });
        // The second empties a whole page table, which the kernel may then free.
        for bytes in [PAGE, 4 << 20] {
            subject.check("MADV_DONTNEED", |page| {
                assert_eq!(
                    unsafe { libc::madvise(page.cast(), bytes, libc::MADV_DONTNEED) },
                    0
                );
            });
        }
    }
}

#[test]
fn a_read_into_a_pinned_buffer_is_undone() {
    if let Err(error) = IoUring::new(1) {
        return skip(&format!("io_uring: {error}"));
    }
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(&[9; PAGE]).unwrap();
    let exact = trackers()
        .into_iter()
        .filter(|it| ![Tracker::Marked, Tracker::Pebs].contains(it));
    for (tracker, sheds_root) in exact.flat_map(|it| [(it, false), (it, true)]) {
        in_a_child(|| {
            // The kernel tells of root's pins and of other users' in different ways.
            if sheds_root && unsafe { libc::setuid(65534) } == 0 {
                unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 1) };
            }
            let (mut subject, ring) = (Subject::new(tracker), IoUring::new(1).unwrap());
            let buffer = libc::iovec {
                iov_base: subject.page.cast(),
                iov_len: PAGE,
            };
            unsafe { ring.submitter().register_buffers(&[buffer]) }.unwrap();
            subject.check("io_uring", |page| unsafe {
                let read =
                    opcode::ReadFixed::new(types::Fd(file.as_raw_fd()), page, PAGE as u32, 0);
                ring.submission_shared().push(&read.build()).unwrap();
                ring.submit_and_wait(1).unwrap();
                assert_eq!(
                    ring.completion_shared().next().unwrap().result(),
                    PAGE as i32
                );
            });
        });
    }
}

#[test]
fn a_forked_child_and_its_parent_each_restore_their_own() {
    for mut subject in subjects(&[Tracker::Marked]) {
        let id = subject.settle();
        unsafe { *subject.page = 1 };
        in_a_child(|| {
            unsafe { *subject.page.add(PAGE) = 2 };
            subject.region.restore(id).unwrap();
            assert_eq!(unsafe { (*subject.page, *subject.page.add(PAGE)) }, (7, 7));
            subject.check("a child's store", |page| unsafe { *page = 3 });
        });
        subject.region.restore(id).unwrap();
        assert_eq!(unsafe { *subject.page }, 7, "{}", subject.tracker);
    }
}

#[test]
fn a_region_can_move_to_another_thread() {
    for tracker in trackers() {
        let mut region = Region::new(100, tracker).unwrap();
        region.set_tracing(false);
        let (block, id) = (region.alloc(100).unwrap(), region.checkpoint().unwrap());
        let elsewhere = move || {
            region.set_tracing(true);
            region.bytes_mut(block).unwrap()[0] = 1;
            region.restore(id).unwrap();
            region.bytes(block).unwrap()[0]
        };
        assert_eq!(thread::spawn(elsewhere).join().unwrap(), 0, "{tracker}");
    }
}
