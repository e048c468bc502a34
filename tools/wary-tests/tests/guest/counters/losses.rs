//! A sample is either kept or counted as lost.

use super::{GUEST, PERIOD, output};

pub const SCRIPTS: &[(&str, &str)] = &[
    ("alone", "record --period 4096 known_work"),
    // With a CPU of its own, the reader would keep up.
    (
        "lossy",
        "taskset 1 /usr/bin/chrt -f 1 wary record -e instructions -o - --period 4096 --slots 16 known_work",
    ),
    (
        "lossy perf",
        "record --period 2^14 --slots 16 --pmi perf \
             sh -c 'kill -STOP $PPID; known_work; kill -CONT $PPID'",
    ),
    (
        "endings",
        "wary record -o /tmp/piped sh -c 'sleep 0.1; exec known_work' 2>/dev/null | true
         [ $(wc -l </tmp/piped) -gt 9 ] && echo whole
         wary record -o /dev/null sh -c 'kill $PPID; sleep 0.05; kill $$' 2>/dev/null; echo $?
         mkdir /tmp/small; mount -t tmpfs -o size=8k none /tmp/small
         wary record --period 4096 -o /tmp/small/out known_work; cat /tmp/small/.tmp* | wc -c",
    ),
];

#[test]
fn every_lost_sample_is_counted() {
    let (whole, lossy) = (output("alone").rows.len() as u64, output("lossy"));
    let made = lossy.rows.len() as u64 + lossy.lost();
    assert!(lossy.lost() > whole / 2, "{}", lossy.remarks());
    assert!(made.abs_diff(whole) < whole / 50, "{made} against {whole}");
    let perf = output("lossy perf");
    let made = perf.rows.len() as u64 + perf.lost();
    let whole = output("alone").rows.iter().map(|row| row[5]).sum::<u64>() / PERIOD;
    assert!(
        perf.lost() > 0 && made.abs_diff(whole) < whole / 10,
        "{made}: {}",
        perf.remarks()
    );
}

#[test]
fn a_closed_pipe_a_signal_and_a_full_disk_lose_nothing_that_was_recorded() {
    let text = &GUEST["endings"];
    let start = "whole\n143\nwary: the output so far is in /tmp/small/.tmp";
    assert!(
        text.starts_with(start) && text.ends_with("\n8192"),
        "{text}"
    );
}
