//! CPUs run side by side, and slow each other only through what they share. perf takes the figures.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use wary_rig::{Boot, Machine};
use wary_tests::sections::{self, Sections};

use super::perf::perf_counts;

const LOADS: [(&str, &str, u32); 3] = [
    (
        "compute",
        "awk 'BEGIN { for (i = 0; i < 12000; i++) x += i }'",
        2,
    ),
    ("cache", "wary-load chase --megabytes 6 --steps 800000", 2),
    (
        "stream",
        "dd if=/dev/zero of=/dev/null bs=12M count=12 status=none",
        4,
    ),
];

static RUNS: LazyLock<Sections> = LazyLock::new(|| {
    let events = "duration_time,cycles,instructions,power/energy-cores/";
    let mut scripts: Vec<(String, String)> = vec![(
        "clock".into(),
        "cat /sys/devices/system/clocksource/*/current_*".into(),
    )];
    for (name, command, many) in LOADS {
        for copies in [1, many] {
            let start =
                String::from_iter((0..copies).map(|cpu| format!("taskset -c {cpu} {command} & ")));
            scripts.push((
                format!("{name} {copies}"),
                format!("perf stat -a -x, -e {events} sh -c \"{start} wait\""),
            ));
        }
    }
    let boot = Boot::new("stock", Machine::Model)
        .cpus(4)
        .with("perf")
        .with("wary-load");
    sections::run(boot, &scripts).unwrap()
});

fn counts(run: &str) -> BTreeMap<String, f64> {
    println!("{run}:\n{}", RUNS[run]);
    perf_counts(&RUNS[run])
}

fn slowdown(name: &str, copies: u32) -> f64 {
    counts(&format!("{name} {copies}"))["duration_time"]
        / counts(&format!("{name} 1"))["duration_time"]
}

#[test]
fn two_busy_cpus_do_twice_the_work_in_the_same_time_on_one_steady_clock() {
    assert!((0.98..1.05).contains(&slowdown("compute", 2)));
    let pair = counts("compute 2");
    assert!((1.85..2.05).contains(&(pair["cycles"] / pair["duration_time"])));
    // Linux gives up a TSC that ever runs backwards from one CPU to another.
    assert_eq!(RUNS["clock"], "tsc");
}

#[test]
#[ignore = "slow: fills the modelled cache many times"]
fn a_pair_that_overfills_the_cache_is_slow() {
    assert!(slowdown("cache", 2) > 1.5);
}

#[test]
#[ignore = "slow: streams on four modelled CPUs"]
fn four_streams_run_out_of_bandwidth() {
    assert!(slowdown("stream", 4) > 1.3);
}

#[test]
fn perf_reads_the_energy_that_the_cpus_file_prices() {
    let pair = counts("cache 2");
    let priced = (1600.0 * pair["cycles"] + 800.0 * pair["instructions"]) / 1e12;
    assert!(
        priced > 0.3 && (pair["power/energy-cores/"] - priced).abs() < 0.01,
        "{priced}"
    );
}
