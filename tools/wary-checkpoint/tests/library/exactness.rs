//! Seeded runs of every operation, held against full copies.

use std::thread;

use wary_checkpoint::{Block, Error, Id, Region, Tracker};

use crate::trackers;

/// Each allocated block, with what it must hold.
type Blocks = Vec<(Block, Vec<u8>)>;

struct Run {
    region: Region,
    tracker: Tracker,
    bytes: usize,
    chance: fastrand::Rng,
    blocks: Blocks,
    /// With the whole region, which has the allocator's state too.
    saved: Vec<(Id, Blocks, Vec<u8>)>,
    gone: Vec<Id>,
}

impl Run {
    fn alloc(&mut self) {
        let most = [40, 40, 600, self.bytes / 3][self.chance.usize(..4)];
        let size = self.chance.usize(..most);
        match self.region.alloc(size) {
            Ok(block) => self.blocks.push((block, vec![0; size])),
            Err(error) => assert!(matches!(error, Error::RegionFull(_)), "{error}"),
        }
    }

    /// Goes around the region's API. A third of them write what was there.
    fn write(&mut self, most: usize) {
        let index = self.chance.usize(..self.blocks.len());
        let (block, expected) = &mut self.blocks[index];
        let start = self.chance.usize(..=expected.len());
        let length = self.chance.usize(..=most.min(expected.len() - start));
        let part = &mut expected[start..start + length];
        if self.chance.u8(..3) != 0 {
            part.fill(self.chance.u8(..));
        }
        let place = self.region.as_ptr(*block).unwrap().wrapping_add(start);
        self.region.set_tracing(true);
        unsafe { place.copy_from(part.as_ptr(), length) };
        self.region.set_tracing(false);
        if self.tracker == Tracker::Marked {
            self.region.mark(place, length).unwrap();
        }
    }

    fn write_safely(&mut self) {
        let index = self.chance.usize(..self.blocks.len());
        let (block, expected) = &mut self.blocks[index];
        let end = self.chance.usize(..=expected.len());
        let (part, value) = (end.saturating_sub(100)..end, self.chance.u8(..));
        expected[part.clone()].fill(value);
        self.region.part_mut(*block, part).unwrap().fill(value);
    }

    fn checkpoint(&mut self) {
        let id = self.region.checkpoint().unwrap();
        assert!(self.saved.iter().all(|it| it.0 < id) && !self.gone.contains(&id));
        (self.saved).push((id, self.blocks.clone(), self.region.contents().to_vec()));
    }

    fn restore(&mut self, index: usize) {
        self.gone
            .extend(self.saved.drain(index + 1..).map(|it| it.0));
        let (id, blocks, whole) = &self.saved[index];
        self.region.restore(*id).unwrap();
        let (old, new) = self.region.contents().split_at(whole.len());
        assert!(
            old == whole && new == vec![0; new.len()],
            "it restored something else"
        );
        self.blocks = blocks.clone();
    }

    fn forget(&mut self, index: usize) {
        self.gone.extend(self.saved.drain(..index).map(|it| it.0));
        self.region.forget_before(self.saved[0].0).unwrap();
    }

    fn check_blocks(&self) {
        for (block, expected) in &self.blocks {
            let bytes = self.region.bytes(*block).unwrap();
            assert!(bytes == expected && bytes.as_ptr().addr().is_multiple_of(16));
        }
        assert_eq!(self.region.statistics().checkpoints, self.saved.len());
    }

    /// `kept` and `reach` change now and then, so that the default goes through all its ways.
    fn step(&mut self, kept: usize, reach: usize) {
        let any_saved = self.chance.usize(..self.saved.len());
        match self.chance.u8(..20) {
            _ if self.blocks.is_empty() => self.alloc(),
            0..2 => self.alloc(),
            2 => {
                let index = self.chance.usize(..self.blocks.len());
                self.region.free(self.blocks.swap_remove(index).0).unwrap();
            }
            3 => self.write_safely(),
            4 => self.restore(any_saved),
            5 => self.restore(self.saved.len() - 1),
            6 => self.forget(any_saved),
            7 => {
                let id = self.chance.choice(&self.gone).copied().unwrap_or(Id(0));
                assert!(matches!(
                    self.region.restore(id),
                    Err(Error::NoSuchCheckpoint(_))
                ));
                assert!(matches!(
                    self.region.forget_before(id),
                    Err(Error::NoSuchCheckpoint(_))
                ));
                self.check_blocks();
            }
            _ => {
                (0..self.chance.usize(..8)).for_each(|_| self.write(reach));
                self.forget(self.saved.len().saturating_sub(kept));
                self.checkpoint();
                self.write(reach);
            }
        }
    }
}

fn run(tracker: Tracker, seed: u64, bytes: usize, steps: usize) {
    println!("{tracker}, seed {seed}, {bytes} bytes");
    let mut run = Run {
        region: Region::new(bytes, tracker).unwrap(),
        tracker,
        bytes,
        chance: fastrand::Rng::with_seed(seed),
        blocks: Vec::new(),
        saved: Vec::new(),
        gone: Vec::new(),
    };
    run.region.set_tracing(false);
    run.checkpoint();
    for _ in 0..steps / 50 {
        let (kept, reach) = (
            run.chance.choice([1, 1, 30]),
            run.chance.choice([8, 5000, bytes]),
        );
        (0..50).for_each(|_| run.step(kept.unwrap(), reach.unwrap()));
        run.check_blocks();
    }
    (0..run.saved.len())
        .rev()
        .for_each(|index| run.restore(index));
    run.check_blocks();

    // All that is freed merges again.
    (run.blocks.iter()).for_each(|(block, _)| run.region.free(*block).unwrap());
    run.region.alloc(bytes).unwrap();
}

#[test]
fn small_regions_restore_exactly_on_threads_of_their_own() {
    let seeds = if std::env::var_os("WARY_TRACKERS").is_some() {
        1
    } else {
        8
    };
    thread::scope(|scope| {
        for tracker in trackers() {
            scope.spawn(move || (0..seeds).for_each(|seed| run(tracker, seed, 20_000, 500)));
        }
    });
}

#[test]
fn large_regions_restore_exactly() {
    for tracker in trackers() {
        (0..2).for_each(|seed| run(tracker, seed, 1 << 20, 600));
    }
}

#[test]
fn a_long_chain_restores_across_its_full_logs() {
    for tracker in trackers() {
        let mut region = Region::new(4096, tracker).unwrap();
        let block = region.alloc(4096).unwrap();
        let mut save = |count: usize| {
            region.part_mut(block, count * 7..count * 7 + 1).unwrap()[0] = 1;
            region.checkpoint().unwrap()
        };
        let ids = Vec::from_iter((0..500).map(&mut save));
        for (count, &id) in ids.iter().enumerate().rev().step_by(3) {
            region.restore(id).unwrap();
            let ones = region.bytes(block).unwrap().iter().filter(|&&it| it == 1);
            assert_eq!(ones.count(), count + 1, "{tracker}");
        }
    }
}

#[test]
fn the_allocator_gives_the_same_blocks_after_a_restore() {
    for tracker in trackers() {
        let mut region = Region::new(1 << 16, tracker).unwrap();
        let first = [10, 200, 30, 4000].map(|size| region.alloc(size).unwrap());
        region.free(first[1]).unwrap();
        let id = region.checkpoint().unwrap();
        let again = |region: &mut Region| [100, 50, 9000].map(|size| region.alloc(size).unwrap());
        let blocks = again(&mut region);
        region.free(first[3]).unwrap();
        region.restore(id).unwrap();
        assert!(matches!(region.bytes(blocks[2]), Err(Error::NoSuchBlock)));
        assert_eq!(region.bytes(first[3]).unwrap().len(), 4000);
        assert_eq!(again(&mut region), blocks, "{tracker}");
        assert_eq!(blocks[0], first[1]);
    }
}
