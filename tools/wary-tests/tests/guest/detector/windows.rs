//! A window lasts through switches and migration, and grows while nothing is seen.

use anyhow::Result;
use wary_core::detector::rule::LLC_MISS;
use wary_core::detector::trace::{Counts, Reader, Record};
use wary_rig::{Boot, Machine};
use wary_tests::lab;

fn traced(boot: Boot, script: &str) -> Result<Vec<Record>> {
    let text = lab().run(&boot.with("wary-load").script(script))?.text()?;
    Ok(Reader::open(text.as_bytes())?.1.collect::<Result<_, _>>()?)
}

fn windows(records: &[Record]) -> impl Iterator<Item = &Counts> {
    records.iter().filter_map(|record| match record {
        Record::Window(counts) if counts.command == "wary-load" => Some(counts),
        _ => None,
    })
}

#[test]
fn a_probe_that_idles_its_window_up_is_caught_one_long_window_late() -> Result<()> {
    let script =
        "wary trace -o - su user -c 'wary-load flush-reload --idle-ms 70 --bytes 240 >/dev/null'";
    let boot = Boot::new("wary-adaptive", Machine::Model);
    let records = traced(boot.clone(), script)?;
    let guard = records.iter().position(|it| matches!(it, Record::Guard(_)));
    let is_probing = |it: &&Counts| it.window.events[LLC_MISS] > 1000;
    assert_eq!(
        windows(&records[..guard.unwrap()])
            .filter(is_probing)
            .count(),
        1
    );
    assert!(records.iter().any(|it| matches!(it, Record::Verdict(_))));

    let records = traced(boot.append("wary.rule=surplus"), script)?;
    let verdict = records
        .iter()
        .position(|it| matches!(it, Record::Verdict(_)))
        .unwrap();
    let before = Vec::from_iter(windows(&records[..verdict]));
    let length = |counts: &&Counts| (counts.window.cycles + (1 << 19)) >> 20;
    let lengths = Vec::from_iter(before.iter().map(length));
    let first_longest = lengths.iter().position(|&it| it == 16).unwrap();
    assert!(
        lengths[..=first_longest].ends_with(&[2, 4, 8, 16]),
        "{lengths:?}"
    );
    let scored = Vec::from_iter(
        before[first_longest..]
            .iter()
            .filter(|it| it.score > Some(0))
            .map(length),
    );
    assert!(
        matches!(scored[..], [15 | 16, 1, 1, 1, 1, 1]),
        "{lengths:?}"
    );
    Ok(())
}

#[test]
fn a_window_is_kept_across_switches_and_migration() -> Result<()> {
    // No stay on a CPU is as long as a window.
    let hop = "wary-load spectre-receiver --bytes 128 --cover sleep >/dev/null & \
               while taskset -p 1 $! && sleep 0.0005 && taskset -p 2 $!; do sleep 0.0005; done >/dev/null 2>&1";
    let script = format!("wary trace -o - su user -c '{hop}'");
    let records = traced(Boot::new("wary", Machine::Model).cpus(2), &script)?;
    let lengths = Vec::from_iter(windows(&records).map(|counts| counts.window.cycles));
    assert!(
        lengths.len() > 20 && lengths.iter().all(|it| (15 << 16..20 << 16).contains(it)),
        "{lengths:?}"
    );
    assert!(records.iter().any(|it| matches!(it, Record::Verdict(_))));
    Ok(())
}
