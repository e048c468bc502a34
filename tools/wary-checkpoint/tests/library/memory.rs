//! Memory follows what has changed.

use wary_checkpoint::{Region, Tracker};

use crate::{in_a_child, process_bytes, trackers};

const MB: usize = 1 << 20;

/// What the process grows by, over checkpoints that each follow `writes` scattered writes.
fn growth(tracker: Tracker, bytes: usize, rounds: usize, writes: usize, forgets: bool) -> usize {
    let mut region = Region::new(bytes, tracker).unwrap();
    let (block, mut chance) = (region.alloc(bytes).unwrap(), fastrand::Rng::with_seed(1));
    for value in 1..4 {
        region.bytes_mut(block).unwrap().fill(value);
        region.checkpoint().unwrap();
    }
    let before = process_bytes("RssAnon");
    for round in 0..rounds {
        for at in (0..writes).map(|_| chance.usize(..bytes)) {
            region.part_mut(block, at..at + 1).unwrap()[0] = round as u8;
        }
        let id = region.checkpoint().unwrap();
        if forgets {
            region.forget_before(id).unwrap();
        }
    }
    process_bytes("RssAnon").saturating_sub(before)
}

fn incremental() -> impl Iterator<Item = Tracker> {
    trackers().into_iter().filter(|&it| it != Tracker::Full)
}

#[test]
fn checkpoints_take_about_what_was_written() {
    for tracker in incremental() {
        // Full copies would take 200 MB, 32 MB and 200 MB.
        for (bytes, rounds, writes, most) in
            [(MB, 200, 10, 6), (MB / 64, 2000, 2, 3), (MB, 200, 800, 30)]
        {
            in_a_child(|| {
                let grown = growth(tracker, bytes, rounds, writes, false);
                assert!(
                    grown < most * MB,
                    "{tracker}: {grown} after {writes} writes a round"
                );
            });
        }
    }
}

#[test]
fn forgetting_keeps_it_level() {
    for tracker in trackers() {
        in_a_child(|| {
            let grown = growth(tracker, MB / 16, 3000, 40, true);
            assert!(grown < MB, "{tracker}: {grown}");
        });
    }
}

#[test]
fn what_is_never_written_takes_nothing() {
    // `compare` would read it all, which is only slow.
    for tracker in incremental().filter(|&it| it != Tracker::Compare) {
        in_a_child(|| {
            let before = process_bytes("RssAnon");
            let mut region = Region::new(256 * MB, tracker).unwrap();
            let (block, first) = (
                region.alloc(256 * MB).unwrap(),
                region.checkpoint().unwrap(),
            );
            region.part_mut(block, 99 * MB..99 * MB + 1).unwrap()[0] = 1;
            region.checkpoint().unwrap();
            region.restore(first).unwrap();
            let grown = process_bytes("RssAnon") - before;
            // Where the kernel gives huge pages unasked, each write takes one.
            assert!(grown < 24 * MB, "{tracker}: {grown}");
        });
    }
}

#[test]
fn a_region_that_is_mostly_unused_has_small_logs_and_reuse_writes_nothing() {
    for tracker in trackers() {
        in_a_child(|| {
            let mut region = Region::new(1024 * MB, tracker).unwrap();
            let block = region.alloc(1000).unwrap();
            let [mapped, resident] = ["VmSize", "RssAnon"].map(process_bytes);
            for value in 0..200 {
                region.bytes_mut(block).unwrap().fill(value);
                region.checkpoint().unwrap();
            }
            assert!(process_bytes("VmSize") - mapped < 8 * MB, "{tracker}");
            for _ in 0..2 {
                let large = region.alloc(64 * MB).unwrap();
                region.free(large).unwrap();
            }
            assert!(process_bytes("RssAnon") - resident < 16 * MB, "{tracker}");
        });
    }
}

#[test]
fn the_default_leaves_the_program_half_of_its_descriptors() {
    in_a_child(|| {
        nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE, 200, 200)
            .unwrap();
        let regions = Vec::from_iter((0..100).map(|_| Region::new(MB, Tracker::Default).unwrap()));
        let files = Vec::from_iter((0..90).map(|_| std::fs::File::open("/dev/null")));
        assert!(files.iter().all(Result::is_ok) && regions.len() == 100);
    });
}
