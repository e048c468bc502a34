//! Each thread is charged its own counts, however the samples are taken and read.

use std::collections::BTreeMap;

use anyhow::Result;
use wary_tests::{lab, sections, wait};

use super::output::Output;
use super::{HELPERS, INSTRUCTIONS, PERIOD, boot, output};

pub const WAYS: [&str; 7] = [
    "--pmi irq",
    "--pmi nmi --read read",
    "--buffers thread --threads 3 --read text",
    "--buffers system --pmi nmi",
    "--all-cpus",
    "--pmi perf",
    "--pmi perf --all-cpus",
];

pub const SCRIPTS: &[(&str, &str)] = &[
    (
        "kernel",
        "record --period 2^14 --kernel --pmi nmi dd if=/dev/zero of=/dev/null count=999",
    ),
    (
        "user",
        "record --period 2^14 dd if=/dev/zero of=/dev/null count=999",
    ),
    (
        "threads",
        "record stress-ng -q --pthread 1 --pthread-ops 4 --pthread-max 4",
    ),
    ("pid", "sh -c 'sleep 0.2; . /tmp/three' & record --pid $!"),
    (
        "pid perf",
        "sh -c 'sleep 0.2; . /tmp/three' & record --pid $! --pmi perf --period 2^14",
    ),
    (
        "hotplug",
        "cpu=/sys/devices/system/cpu/cpu1/online; echo 0 >$cpu
         record sh -c \"echo 1 >$cpu; taskset 2 sh /tmp/three; echo 0 >$cpu\"; echo 1 >$cpu",
    ),
];

#[test]
fn each_thread_is_charged_its_own_instructions_in_every_way() {
    for way in WAYS.into_iter().filter(|way| *way != "--pmi perf") {
        println!("{way}");
        output(way).assert_exact();
    }
    output("pid").assert_exact();
    output("hotplug").assert_exact();
}

#[test]
fn perf_is_short_by_no_more_than_the_unfinished_periods() {
    for way in ["--pmi perf", "pid perf"] {
        let (output, limits) = (
            output(way),
            INSTRUCTIONS - 2 * PERIOD..INSTRUCTIONS + 10_000,
        );
        let sums = output.instructions_of_known();
        let near = sums.len() == 3 && sums.iter().all(|sum| limits.contains(sum));
        assert!(near, "{way}: {sums:?}\n{}", output.remarks());
    }
}

#[test]
fn a_sample_is_one_period_of_its_thread_and_only_the_followed_appear() {
    let output = output("--pmi irq");
    let mut threads = BTreeMap::<u64, Vec<_>>::new();
    for &[time, _, _, tid, partial, cycles, ..] in &output.rows {
        let expected = if partial == 1 {
            1..PERIOD
        } else {
            PERIOD..PERIOD + 2000
        };
        assert!(expected.contains(&cycles), "{cycles}");
        threads.entry(tid).or_default().push((time, partial));
    }
    assert_eq!(threads.len(), 4, "the shell and its three children");
    let mut without_a_rest = 0;
    for samples in threads.values_mut() {
        samples.sort_unstable();
        match samples.iter().position(|(_, partial)| *partial == 1) {
            Some(first_partial) => assert_eq!(first_partial, samples.len() - 1),
            None => without_a_rest += 1,
        }
    }
    // A period that ends just before the exit leaves nothing over, since its interrupt is late.
    assert!(without_a_rest <= 1, "{without_a_rest}");
    let all = self::output("--all-cpus").rows;
    assert!(Vec::from_iter(all.chunk_by(|a, b| a[3] == b[3])).len() > 4);
}

#[test]
fn threads_are_followed() {
    let rows = output("threads").rows;
    assert!(rows.iter().filter(|row| row[2] != row[3]).count() >= 4);
}

#[test]
fn the_kernel_is_counted_only_when_asked() {
    let sum = |name| output(name).rows.iter().map(|row| row[6]).sum::<u64>();
    assert!(sum("user") > 0 && sum("kernel") > 2 * sum("user"));
}

#[test]
fn cpus_that_race_for_one_buffer_lose_and_mix_up_nothing() -> Result<()> {
    let ways = ["--read mmap", "--read read --pmi nmi"];
    let script =
        |way| format!("record --period 4096 --buffers system --slots 2^16 {way} sh /tmp/three");
    let mut scripts = vec![("helpers", HELPERS.to_owned())];
    scripts.extend(ways.map(|way| (way, script(way))));
    let guest = sections::run(boot("wary-idle")?.cpus(3).parallel(), &scripts)?;
    for way in ways {
        Output::parse(&guest[way]).assert_exact();
    }
    Ok(())
}

#[test]
#[ignore = "slow: suspends the guest"]
fn a_recording_goes_on_after_suspend_with_wary_off() -> Result<()> {
    let script = format!(
        "exec 2>&1; {HELPERS}
        record sh -c '{SUSPEND}; . /tmp/three'",
        SUSPEND = wait::SUSPEND
    );
    let mut guest = lab().start(
        &boot("stock")?
            .append("nmi_watchdog=0")
            .command(["sh", "-c", &script]),
    )?;
    wait::for_suspend_and_wake(&mut guest)?;
    Output::parse(&guest.wait()?.text()?).assert_exact();
    Ok(())
}
