//! Each core's L1 and L2 caches, under one shared LLC that includes them all.

use crate::{Count, Counts, Kind, Spec};
use crate::{cache::Cache, channel::Channel, pipeline::State, prefetch::Prefetcher, spec::Latency};

struct Core {
    l1i: Cache,
    l1d: Cache,
    l2: Cache,
    prefetcher: Prefetcher,
}

impl Core {
    fn remove(&mut self, line: u64) {
        self.l1i.remove(line);
        self.l1d.remove(line);
        self.l2.remove(line);
    }

    fn fill_l2(&mut self, line: u64, dirty: bool, counts: &mut Counts) {
        if self.l2.fill(line, dirty).is_some_and(|old| old.dirty) {
            counts[Count::L2Writebacks] += 1;
        }
    }

    fn fill_l1(&mut self, line: u64, kind: Kind, counts: &mut Counts) {
        if kind == Kind::Fetch {
            self.l1i.fill(line, false);
        } else if let Some(old) = self.l1d.fill(line, kind == Kind::Store)
            && old.dirty
            && self.l2.touch(old.line, true).is_none()
        {
            self.fill_l2(old.line, true, counts);
        }
    }
}

pub struct Hierarchy {
    cores: Vec<Core>,
    llc: Cache,
    channel: Channel,
    latency: Latency,
    random: fastrand::Rng,
}

impl Hierarchy {
    pub fn new(spec: &Spec, cores: usize, seed: u64) -> Self {
        let core = |_| Core {
            l1i: Cache::new(&spec.caches.l1i),
            l1d: Cache::new(&spec.caches.l1d),
            l2: Cache::new(&spec.caches.l2),
            prefetcher: Prefetcher::new(&spec.prefetcher),
        };
        Self {
            cores: (0..cores).map(core).collect(),
            llc: Cache::new(&spec.caches.llc),
            channel: Channel::new(spec),
            latency: spec.latency.clone(),
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// Makes a demand access, and charges the cycles by which it is slower than an L1 hit.
    /// They go to the state `walking`, if the access is a step of a page walk.
    #[inline]
    pub fn access(
        &mut self,
        core: usize,
        line: u64,
        kind: Kind,
        walking: Option<State>,
        counts: &mut Counts,
    ) {
        let own = &mut self.cores[core];
        let l1 = if kind == Kind::Fetch {
            &mut own.l1i
        } else {
            &mut own.l1d
        };
        match l1.touch(line, kind == Kind::Store) {
            None => self.miss(core, line, kind, walking, counts),
            // A dirty line has no copy in another core.
            Some(false) if kind == Kind::Store => {
                self.snoop(core, line, kind);
                self.llc.soil(line);
            }
            Some(_) => {}
        }
    }

    #[inline(never)]
    fn miss(
        &mut self,
        core: usize,
        line: u64,
        kind: Kind,
        walking: Option<State>,
        counts: &mut Counts,
    ) {
        use Count::*;
        let [l1_miss, l2_miss, llc_miss] = match kind {
            Kind::Load => [L1ReadMisses, L2ReadMisses, LlcReadMisses],
            Kind::Store => [L1WriteMisses, L2WriteMisses, LlcOtherMisses],
            Kind::Fetch => [L1FetchMisses, L2FetchMisses, LlcOtherMisses],
        };
        counts[l1_miss] += 1;
        self.snoop(core, line, kind);
        let lines_before = counts[MemoryLines];
        let (state, latency) = if self.cores[core].l2.touch(line, false).is_some() {
            (State::LoadL2, self.latency.l2.get())
        } else {
            counts[l2_miss] += 1;
            if self.bring_to_l2(core, line, counts) {
                (State::LoadLlc, self.latency.llc.get())
            } else {
                counts[llc_miss] += 1;
                counts[LlcWriteMisses] += u64::from(kind == Kind::Store);
                let jitter = self.latency.memory_jitter.get();
                let latency = self.latency.memory.get() - jitter + self.random.u64(..=2 * jitter);
                (State::LoadMemory, latency)
            }
        };
        self.cores[core].fill_l1(line, kind, counts);
        if kind == Kind::Store {
            self.llc.soil(line);
        }

        for next in self.cores[core].prefetcher.observe(line) {
            if !self.cores[core].l2.contains(next) {
                counts[Prefetches] += 1;
                self.snoop(core, next, Kind::Load);
                counts[LlcOtherMisses] += u64::from(!self.bring_to_l2(core, next, counts));
            }
        }

        // The access also waits until there is room for the prefetches that it set off.
        let queued = self
            .channel
            .carry(counts.now(), counts[MemoryLines] - lines_before);
        let charged = |state: State| walking.unwrap_or(state.of(kind));
        counts.stall(charged(State::LoadQueue), queued);
        counts.stall(charged(state), latency - self.latency.l1.get());
    }

    /// Says whether the LLC had the line.
    fn bring_to_l2(&mut self, core: usize, line: u64, counts: &mut Counts) -> bool {
        let hit = self.llc.touch(line, false).is_some();
        counts[Count::MemoryLines] += u64::from(!hit);
        if !hit && let Some(old) = self.llc.fill(line, false) {
            counts[Count::MemoryLines] += u64::from(old.dirty);
            self.cores.iter_mut().for_each(|core| core.remove(old.line));
        }
        self.cores[core].fill_l2(line, false, counts);
        hit
    }

    fn snoop(&mut self, core: usize, line: u64, kind: Kind) {
        for (_, other) in self
            .cores
            .iter_mut()
            .enumerate()
            .filter(|(index, _)| *index != core)
        {
            if kind == Kind::Store {
                other.remove(line);
            } else {
                other.l1d.clean(line);
                other.l2.clean(line);
            }
        }
    }

    /// Says whether any cache had the line.
    pub fn flush_line(&mut self, line: u64) -> bool {
        self.cores.iter_mut().for_each(|core| core.remove(line));
        self.llc.remove(line)
    }

    pub fn flush_l1d(&mut self, core: usize) {
        self.cores[core].l1d.clear();
    }

    /// Emptying an inclusive LLC empties every core's caches.
    pub fn flush_all(&mut self) {
        self.llc.clear();
        for core in &mut self.cores {
            core.l1i.clear();
            core.l1d.clear();
            core.l2.clear();
        }
    }
}
