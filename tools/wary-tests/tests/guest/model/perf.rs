//! The modelled machine, checked against things written elsewhere: Linux's perf
//! driver and `perf`. wary is off in all of these.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::Result;
use wary_rig::{Boot, Machine};
use wary_tests::counts::Survey;
use wary_tests::{assembly, lab};

const ROUNDS: f64 = 4000.0;
const LINES: f64 = 64.0;
const PERIOD: f64 = 1e6;

fn boot() -> Boot {
    Boot::new("stock", Machine::Model)
}

/// The counts in the output of `perf stat -x,`, by event.
pub fn perf_counts(text: &str) -> BTreeMap<String, f64> {
    let row = |line: &str| {
        let fields: Vec<_> = line.split(',').collect();
        Some((fields.get(2)?.to_string(), fields[0].parse().ok()?))
    };
    text.lines().filter_map(row).collect()
}

#[track_caller]
fn assert_near(name: &str, found: f64, expected: f64, share: f64) {
    println!("{name}: {found} against {expected}");
    let near = (found - expected).abs() <= share * expected;
    assert!(near, "{name} is {found}, not {expected}");
}

static PERF: LazyLock<String> = LazyLock::new(|| {
    let script = "dmesg | grep 'Performance Events'
        perf stat -x, -e task-clock,cycles,cycles:u,instructions:u,branches:u \
            -e rE124:u,r2124:u,r10B0:u,r40F0:u,r1FF1:u,r0108:u known_work 2>&1
        perf record -o perf.data -N --no-bpf-event -e cycles:u -c 1000000 known_work 2>&1 |
            sed -n 's/.*(\\([0-9]*\\) samples).*/\\1,,samples/p'";
    let work = assembly::known_work(ROUNDS as u64).unwrap();
    let boot = boot().with("perf").file("/bin/known_work", work);
    // The events need every counter, or perf would take turns and estimate.
    let boot = boot.append("nmi_watchdog=0");
    lab().run(&boot.script(script)).unwrap().text().unwrap()
});

#[test]
fn linuxs_own_driver_binds_and_perf_stat_counts_exactly() {
    assert!(PERF.contains("Skylake events"), "{}", *PERF);
    assert!(PERF.contains("Intel PMU driver"), "{}", *PERF);
    let counts = perf_counts(&PERF);
    let expected = ROUNDS * (5.0 * LINES + 4.0) + 4.0;
    assert_near("instructions", counts["instructions:u"], expected, 0.0);
    let expected = ROUNDS * (LINES + 1.0) + 1.0;
    assert_near("branches", counts["branches:u"], expected, 0.0);
}

#[test]
fn amds_driver_binds_on_zen_3_and_counts_and_samples_as_exactly() -> Result<()> {
    let script = "dmesg | grep 'Performance Events'
        perf stat -x, -e cycles:u,instructions:u,branches:u,r4843:u known_work 2>&1
        perf record -o perf.data -N --no-bpf-event -e cycles:u -c 1000000 known_work 2>&1 |
            sed -n 's/.*(\\([0-9]*\\) samples).*/\\1,,samples/p'";
    let work = assembly::known_work(ROUNDS as u64)?;
    let boot = boot()
        .cpu("zen3")
        .with("perf")
        .file("/bin/known_work", work);
    let text = lab().run(&boot.script(script))?.text()?;
    assert!(text.contains("AMD PMU driver"), "{text}");
    let counts = perf_counts(&text);
    for (event, expected, share) in [
        ("instructions:u", ROUNDS * (5.0 * LINES + 4.0) + 4.0, 0.0),
        ("branches:u", ROUNDS * (LINES + 1.0) + 1.0, 0.0),
        ("r4843:u", ROUNDS * LINES, 0.01),
        ("samples", counts["cycles:u"] / PERIOD, 0.03),
    ] {
        assert_near(event, counts[event], expected, share);
    }
    Ok(())
}

#[test]
fn perf_sees_flushed_lines_miss_every_cache_and_no_tlb() {
    let counts = perf_counts(&PERF);
    for event in ["rE124:u", "r2124:u", "r10B0:u", "r1FF1:u"] {
        assert_near(event, counts[event], ROUNDS * LINES, 0.01);
    }
    for event in ["r40F0:u", "r0108:u"] {
        assert!(counts[event] < ROUNDS * LINES / 100.0, "{counts:?}");
    }
}

#[test]
fn the_guests_clock_follows_the_modelled_cycles() {
    let counts = perf_counts(&PERF);
    let nanoseconds = counts["task-clock"] * 1e6;
    assert_near("nanoseconds", nanoseconds, counts["cycles"], 0.005);
    assert!(counts["cycles"] > 10.0 * counts["instructions:u"]);
}

#[test]
fn perf_record_takes_a_sample_in_each_period() {
    let counts = perf_counts(&PERF);
    let expected = counts["cycles:u"] / PERIOD;
    assert_near("samples", counts["samples"], expected, 0.03);
}

#[test]
#[ignore = "slow: runs perf on the model"]
fn the_same_seed_gives_the_same_counts_on_two_cpus_and_another_does_not() -> Result<()> {
    let work = "seq 300 | sort -r | md5sum >/dev/null; wary-counts total";
    let run = |seed| Survey::take(boot().cpus(2).seed(seed), &[("total", work)]);
    let first = run(1)?.counts("total");
    assert_eq!(first, run(1)?.counts("total"));
    assert_ne!(first["cycles"], run(2)?.counts("total")["cycles"]);
    Ok(())
}
