//! The tracer. These need PEBS, so the guest tests run them on the model.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::{fs, thread};

use wary_checkpoint::stores::{Store, Trace, Tracer};
use wary_checkpoint::{Region, Tracker};

use crate::skip;

fn store_all<T: Copy>(items: &mut [T], value: T) {
    (items.iter_mut()).for_each(|item| unsafe { std::ptr::write_volatile(item, value) });
}

fn inside<'a, T>(trace: &'a Trace, items: &[T]) -> Vec<&'a Store> {
    let range = items.as_ptr_range();
    let stores = trace.stores.iter();
    stores
        .filter(|it| range.contains(&(it.address as *const T)))
        .collect()
}

fn traced(tracer: &mut Tracer, work: impl FnOnce()) -> Trace {
    tracer.set_on(true).unwrap();
    work();
    tracer.set_on(false).unwrap();
    tracer.take().unwrap()
}

fn tracer() -> Option<Tracer> {
    let tracer = Tracer::new(1);
    tracer
        .map_err(|lack| skip(&format!("{lack} (a guest runs this test)")))
        .ok()
}

#[test]
fn ranges_have_the_stores_addresses_and_sizes_and_a_trace_knows_that_it_lacks_some() {
    let Some(mut tracer) = tracer() else { return };
    let (mut halves, mut words, mut untraced) = ([0_u16; 300], [0_u64; 300], [0_u64; 300]);
    store_all(&mut untraced, 1);
    let trace = traced(&mut tracer, || {
        store_all(&mut halves, 1);
        store_all(&mut words, 1);
    });
    for (stores, size) in [(inside(&trace, &halves), 2), (inside(&trace, &words), 8)] {
        assert!(stores.len() > 10, "{}", stores.len());
        assert!(
            stores
                .iter()
                .all(|it| it.size == Some(size) && it.address % size == 0)
        );
        assert!(stores.is_sorted_by_key(|it| it.address));
    }
    assert!(inside(&trace, &untraced).is_empty());
    assert!(trace.counted.unwrap() >= 2 * trace.stores.len() as u64 && !trace.is_complete());

    store_all(&mut untraced, 2);
    let idle = tracer.take().unwrap();
    assert!(idle.stores.is_empty() && idle.is_complete());
}

#[test]
fn more_records_than_the_ring_holds_are_drained_on_the_way() {
    const RING_RECORDS: usize = (128 << 10) / 24;
    let Some(mut tracer) = tracer() else { return };
    let mut words = vec![1_u64; 60_000];
    let trace = traced(&mut tracer, || store_all(&mut words, 2));
    assert!(
        trace.stores.len() > 2 * RING_RECORDS,
        "{}",
        trace.stores.len()
    );
    let stores = inside(&trace, &words);
    let longest_gap = stores
        .windows(2)
        .map(|it| it[1].address - it[0].address)
        .max();
    assert!(longest_gap.unwrap() / 8 < 1000, "{longest_gap:?}");
}

#[test]
fn a_thread_sees_neither_the_kernels_stores_nor_another_threads() {
    let Some(mut tracer) = tracer() else { return };
    let (theirs, stop) = ([AtomicU64::new(0)], AtomicBool::new(false));
    let (mut kernels, mut own) = ([1_u8; 4096], [0_u64; 100]);
    let trace = thread::scope(|scope| {
        let trace = traced(&mut tracer, || {
            scope.spawn(|| {
                while !stop.load(Relaxed) {
                    theirs[0].store(theirs[0].load(Relaxed) + 1, Relaxed);
                    thread::yield_now();
                }
            });
            while theirs[0].load(Relaxed) < 20 {
                unsafe { nix::libc::getrandom(kernels.as_mut_ptr().cast(), kernels.len(), 0) };
                store_all(&mut own, 1);
                thread::yield_now();
            }
        });
        stop.store(true, Relaxed);
        trace
    });
    assert!(inside(&trace, &own).len() > 10 && kernels != [1; 4096]);
    assert!(inside(&trace, &theirs).is_empty() && inside(&trace, &kernels).is_empty());
}

fn level() -> Option<String> {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with("Wary:"))?;
    Some(line.split_whitespace().nth(1)?.into())
}

/// Under PTI, the CPU writes its records through the user's page tables.
#[test]
fn records_keep_coming_across_a_rise() {
    let Some(mut tracer) = tracer() else { return };
    let (mut before, mut after) = (vec![1_u64; 2000], vec![1_u64; 2000]);
    if level().as_deref() != Some("trusted") {
        return skip("this process is not trusted (a guest runs this test)");
    }
    let trace = traced(&mut tracer, || {
        store_all(&mut before, 2);
        fs::write("/proc/self/wary_level", "isolated").unwrap();
        store_all(&mut after, 2);
    });
    assert_eq!(level().unwrap(), "isolated");
    let [before, after] = [&before, &after].map(|it| inside(&trace, it).len());
    assert!(before > 100 && after > 100, "{before} and {after}");
}

#[test]
fn the_tracker_falls_back_only_after_stores() {
    let Some(_) = tracer() else { return };
    let mut region = Region::new(1000, Tracker::Pebs).unwrap();
    let block = region.alloc(1000).unwrap();
    region.set_tracing(false);
    region.checkpoint().unwrap();
    region.bytes_mut(block).unwrap()[0] = 1;
    region.checkpoint().unwrap();
    let statistics = region.statistics();
    assert_eq!((statistics.traces, statistics.fallbacks), (2, 1));
}
