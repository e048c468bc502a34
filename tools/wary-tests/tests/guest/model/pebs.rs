//! The model's PEBS, through Linux's own driver and unmodified `perf record -d`.

use std::time::Duration;

use anyhow::Result;
use wary_rig::{Boot, Machine};
use wary_tests::assembly::{self, FIRST_STORED_WORD, STORE_INSTRUCTION};
use wary_tests::lab;
use wary_tests::shell::Shell;

/// Enough to fill Linux's buffer several times.
const STORES: u64 = 3000;
const RECORD: &str = "perf record -q -o perf.data -N --no-bpf-event";
const EVENT: &str = "-e cpu/event=0xd0,umask=0x82/upp";

/// For each record: the number of the word that was stored to, the instruction, and any registers.
fn records(shell: &mut Shell, options: &str, program: &str) -> Result<Vec<Vec<u64>>> {
    let registers = if options.contains("-I") { ",iregs" } else { "" };
    let text = shell.succeeds(&format!(
        "{RECORD} -d {EVENT} {options} {program} && perf script -i perf.data -F addr,ip{registers}"
    ))?;
    let number = |word: &str| u64::from_str_radix(word.rsplit(":0x").next()?, 16).ok();
    let record = |line: &str| {
        let mut fields = Vec::from_iter(line.split_whitespace().filter_map(number));
        fields[0] = (fields[0] - FIRST_STORED_WORD) / 8;
        fields
    };
    Ok(text.lines().map(record).collect())
}

fn commonest_step(records: &[Vec<u64>]) -> u64 {
    let mut steps = Vec::from_iter(records.windows(2).map(|pair| pair[1][0] - pair[0][0]));
    steps.sort();
    steps[steps.len() / 2]
}

fn check(cpu: &str, format: &str) -> Result<()> {
    let boot = Boot::new("stock", Machine::Model).cpu(cpu).with("perf");
    let boot = boot
        .file("/bin/spaced", assembly::known_stores(STORES, 20)?)
        .file("/bin/close", assembly::known_stores(STORES, 0)?)
        .file("/bin/known_work", assembly::known_work(500)?);
    let mut shell = Shell::start(boot.deadline(Duration::from_secs(600)))?;
    let banner = shell.succeeds("dmesg | grep 'Performance Events'")?;
    assert!(banner.contains(format), "{banner}");

    // A record is of the event after the overflow, or of a later one if they come close together.
    for (period, program, step) in [(1, "spaced", 2), (9, "spaced", 10), (1, "close", 3)] {
        let records = records(&mut shell, &format!("-c {period}"), program)?;
        assert_eq!(commonest_step(&records), step, "{program} at {period}");
        assert!(records.len() as u64 <= STORES / 2);
        assert!(records.len() as u64 * step > STORES * 95 / 100);
        for record in records {
            assert!(record[0] < STORES && record[1] == STORE_INSTRUCTION);
        }
    }

    let with_registers = records(&mut shell, "-c 99 -Ibx,cx,si", "spaced")?;
    assert!(with_registers.len() >= 29, "{with_registers:?}");
    for record in with_registers {
        let word = record[0];
        let registers = [0x1234, STORES - word, FIRST_STORED_WORD + 8 * word];
        assert_eq!(record[2..], registers);
    }

    // perf's default event is precise wherever it can be.
    let samples = shell.succeeds(&format!(
        "{RECORD} -c 100000 known_work && perf evlist -v -i perf.data | grep -q 'precise_ip: 3' &&
         perf script -i perf.data -F ip | grep -c ' 4010'"
    ))?;
    assert!(
        (100..140).contains(&samples.parse::<u32>()?),
        "{samples} samples"
    );
    shell.finish()
}

#[test]
#[ignore = "slow: runs perf on the model"]
fn skylakes_records_name_the_store_and_miss_at_least_every_other_one() -> Result<()> {
    check("skylake", "PEBS fmt3+")
}

#[test]
#[ignore = "slow: runs perf on the model"]
fn so_do_ice_lakes_adaptive_records() -> Result<()> {
    check("icelake", "PEBS fmt4+-baseline")
}

#[test]
fn a_kvm_guest_has_no_pebs() -> Result<()> {
    let boot = Boot::new("stock", Machine::Model).cpu("skylake-vm");
    let boot = boot.script("cat /sys/devices/cpu/caps/max_precise");
    assert_eq!(lab().run(&boot)?.text()?.trim(), "0");
    Ok(())
}
