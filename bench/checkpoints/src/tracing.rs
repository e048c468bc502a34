//! What PEBS costs a thread, and how many of its stores it catches.

use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};
use wary_checkpoint::stores::Tracer;

const SWITCHES: u32 = 200;
const STORES: usize = 20_000;

/// Microseconds.
fn time(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64() * 1e6)
}

/// Each store follows `gap` dependent multiplications.
fn store_all(words: &mut [u64], gap: u32) {
    let mut value = std::hint::black_box(1_u64);
    for word in words {
        for _ in 0..gap {
            value = value.wrapping_mul(value) ^ 0x55;
        }
        // SAFETY: it is a reference.
        unsafe { std::ptr::write_volatile(word, value) };
    }
}

pub fn run() -> Result<Value> {
    // At this period, the switch's own stores make no record.
    let mut tracer = Tracer::new(1 << 30)?;
    let switches = time(|| {
        let mut both = (0..SWITCHES).flat_map(|_| [true, false]);
        Ok(both.try_for_each(|on| tracer.set_on(on))?)
    })?;
    let (mut tracer, mut words) = (Tracer::new(1)?, vec![1; STORES]);
    let mut loops = Vec::new();
    for (name, gap) in [("back to back", 0), ("far apart", 16)] {
        let plain = time(|| {
            store_all(&mut words, gap);
            Ok(())
        })?;
        let mut trace = None;
        let traced = time(|| {
            tracer.set_on(true)?;
            store_all(&mut words, gap);
            tracer.set_on(false)?;
            trace = Some(tracer.take()?);
            Ok(())
        })?;
        let (range, trace) = (words.as_ptr_range(), trace.unwrap_or_default());
        let caught = trace
            .stores
            .iter()
            .filter(|it| range.contains(&(it.address as *const u64)));
        loops.push(json!({
            "name": name,
            "stores": STORES,
            "records": caught.count(),
            "record_us": (traced - plain) / trace.stores.len().max(1) as f64,
        }));
    }
    Ok(json!({ "switch_us": switches / f64::from(SWITCHES), "loops": loops }))
}
