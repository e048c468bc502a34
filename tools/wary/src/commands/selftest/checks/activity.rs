//! Each of Arm's architected activity monitors counts, if the kernel says that it is usable.

use std::hint::black_box;

use anyhow::Result;
use nix::unistd::gettid;
use serde_json::Map;
use wary_pmu::amu::{self, Amu};
use wary_pmu::meter::{self, Meter, Subject};

use crate::commands::selftest::report::Finding;

/// Beyond most last-level caches, so that filling it waits for memory.
const BYTES: usize = 128 << 20;
/// A stride that no prefetcher follows.
const STRIDE: usize = 4096 * 9 + 64;

pub fn count() -> Result<Finding> {
    let Some(amu) = Amu::find() else {
        return Ok(Finding::skip("there are no activity monitors"));
    };
    let (own, mut meters) = ([gettid().as_raw()], Vec::new());
    for name in [
        amu::CORE_CYCLES,
        amu::CONST_CYCLES,
        amu::INSTRUCTIONS,
        amu::MEMORY_STALLS,
    ] {
        match amu.usable(name) {
            Err(meter::Error::Forbidden) => {
                return Ok(Finding::skip("this user lacks CAP_PERFMON"));
            }
            event => meters.extend(
                event?.map(|it| (name, Meter::open(Subject::Threads(&own), it, true, true))),
            ),
        }
    }
    let memory = vec![1_u8; BYTES];
    black_box((0..BYTES / 4096).fold(0, |sum, page| {
        sum ^ black_box(&memory)[page * STRIDE % BYTES]
    }));

    let (mut counts, mut dead) = (Map::new(), Vec::new());
    for (name, meter) in meters {
        let reading = meter?.gain()?;
        if reading.running != 0 {
            counts.insert(name.into(), reading.count.into());
            dead.extend((reading.count == 0).then(|| format!("{name} is on, but stays at zero")));
        }
    }
    if counts.is_empty() {
        return Ok(Finding::skip("no activity monitor is usable on this CPU"));
    }
    let held = format!(
        "{} of the 4 architected activity monitors are usable, and count",
        counts.len()
    );
    Ok(Finding::unless(&dead, held).with("counts", counts))
}
