//! Errors leave a region and its checkpoints whole.

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use wary_checkpoint::{Block, Error, MOST_BYTES, Region, Tracker};

use crate::{in_a_child, process_bytes, trackers};

/// Runs `work` with a lower limit.
fn limited<T>(resource: Resource, limit: u64, work: impl FnOnce() -> T) -> T {
    let (soft, hard) = getrlimit(resource).unwrap();
    setrlimit(resource, limit, hard).unwrap();
    let result = work();
    setrlimit(resource, soft, hard).unwrap();
    result
}

#[test]
fn a_checkpoint_without_memory_loses_nothing() {
    const BYTES: usize = 16 << 20;
    // One needs an incremental log, and the other a full one.
    for (tracker, written) in trackers()
        .into_iter()
        .flat_map(|it| [(it, BYTES / 5), (it, BYTES)])
    {
        in_a_child(|| {
            let mut region = Region::new(BYTES, tracker).unwrap();
            region.set_tracing(false);
            let block = region.alloc(BYTES).unwrap();
            let first = region.checkpoint().unwrap();
            let holds = |region: &Region, value: u8| {
                region.bytes(block).unwrap()[..written] == vec![value; written]
            };
            region.part_mut(block, 0..written).unwrap().fill(1);

            // This also refuses what the allocator has mapped but not yet used.
            let without_memory = |work: &mut dyn FnMut()| {
                limited(
                    Resource::RLIMIT_DATA,
                    process_bytes("VmData") as u64,
                    || {
                        let mut ballast = Vec::<Vec<u8>>::with_capacity(1000);
                        let mut take = Vec::new();
                        while ballast.len() < 1000 && take.try_reserve(1 << 20).is_ok() {
                            ballast.push(std::mem::take(&mut take));
                        }
                        work();
                    },
                );
            };
            without_memory(&mut || {
                assert!(
                    matches!(region.checkpoint(), Err(Error::OutOfMemory)),
                    "{tracker}"
                );
                assert!(matches!(
                    Region::new(BYTES, tracker),
                    Err(Error::OutOfMemory)
                ));
            });
            assert!(holds(&region, 1) && region.statistics().checkpoints == 1);

            let second = region.checkpoint().unwrap();
            region.part_mut(block, 0..written).unwrap().fill(2);
            without_memory(&mut || region.restore(second).unwrap());
            assert!(holds(&region, 1), "{tracker}");
            without_memory(&mut || region.restore(first).unwrap());
            assert!(holds(&region, 0), "{tracker}");
        });
    }
}

#[test]
fn the_default_works_where_the_kernel_refuses_pages() {
    in_a_child(|| {
        limited(Resource::RLIMIT_NOFILE, 0, || {
            let refusal = Region::new(4 << 20, Tracker::Pages).err().unwrap();
            assert!(refusal.to_string().contains("userfaultfd"), "{refusal}");
            let mut region = Region::new(4 << 20, Tracker::Default).unwrap();
            let (block, id) = (region.alloc(4 << 20).unwrap(), region.checkpoint().unwrap());
            region.bytes_mut(block).unwrap()[3 << 20] = 1;
            region.restore(id).unwrap();
            assert_eq!(region.bytes(block).unwrap()[3 << 20], 0);
        });
    });
}

#[test]
fn bad_sizes_blocks_and_ranges_are_refused() {
    for bytes in [0, MOST_BYTES + 1, usize::MAX] {
        assert!(matches!(
            Region::new(bytes, Tracker::Default),
            Err(Error::Size(_))
        ));
    }
    let mut region = Region::new(1000, Tracker::Marked).unwrap();
    let (block, freed, last) = [100; 3].map(|size| region.alloc(size).unwrap()).into();
    region.free(freed).unwrap();
    let before = region.contents().to_vec();
    for bytes in [2000, usize::MAX - 3, usize::MAX] {
        assert!(matches!(region.alloc(bytes), Err(Error::RegionFull(_))));
    }
    for bad in [
        freed,
        Block(0),
        Block(block.0 + 1),
        Block(last.0 + 8),
        Block(u32::MAX),
    ] {
        assert!(matches!(region.free(bad), Err(Error::NoSuchBlock)));
        assert!(matches!(region.bytes_mut(bad), Err(Error::NoSuchBlock)));
    }
    assert!(matches!(
        region.part_mut(block, 1..101),
        Err(Error::OutOfBounds)
    ));
    let start = region.as_ptr(block).unwrap().cast_const();
    for (place, bytes) in [(start, 1 << 20), (start, usize::MAX), (before.as_ptr(), 1)] {
        assert!(matches!(region.mark(place, bytes), Err(Error::OutOfBounds)));
    }
    assert_eq!(region.contents(), before);
}
