//! What a guest does for a case, and how its answers are read.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;
use wary_core::detector::rule::Reason;
use wary_core::detector::trace::Verdict;
use wary_rig::steps::{Answers, Command, Step};

use super::results::{Judged, Run, Watched};

/// A chain counts its own trips, on all the counters.
const CHAIN: &str = r#"echo off >/sys/kernel/wary/monitor; exec wary-branches try "$@""#;
/// Runs the script `$0` without branch events and then with them, and prints three lines of JSON.
/// Its first run fills the caches, and addresses are the same in all.
const LOAD: &str = r#"cd /sys/kernel/wary
echo 0 >/proc/sys/kernel/randomize_va_space
echo perf >monitor
timed() { "$@" wary-counts run -o /tmp/time -- sh -c "$0" >/tmp/out 2>/tmp/log || { tail /tmp/log >&2; exit 1; }; }
(timeout 0.05 sh -c "$0" || true) >/dev/null 2>&1
if echo verdict 2>/dev/null >branch; then
    echo off >branch; timed wary scan --json --; cat /tmp/time
    echo verdict >branch; timed wary scan --json --; cat /tmp/time
    echo off >branch; tr -d '\n' </tmp/out
else
    echo off >monitor; timed; cat /tmp/time
    timed wary-branches count /tmp/trips; cat /tmp/time /tmp/trips
fi"#;

pub fn of_chain(name: String, shape: [String; 3], trials: u16) -> Step {
    let words = [
        "sh",
        "-ec",
        CHAIN,
        "-",
        "--trials",
        &trials.to_string(),
        "--",
    ]
    .map(String::from);
    Step::Run(Command::new(name, words.into_iter().chain(shape)))
}

pub fn of_load(name: String, command: &str) -> Step {
    Step::Run(Command::new(name, ["sh", "-ec", LOAD, command]))
}

pub fn read_chain(answers: &Answers, name: &str) -> Result<Run> {
    Ok(serde_json::from_str(answers.output(name)?)?)
}

pub fn read_load(answers: &Answers, name: &str) -> Result<Run> {
    #[derive(Deserialize)]
    struct Timed {
        seconds: f64,
    }
    #[derive(Deserialize)]
    struct Program {
        highest_score: u32,
        branch_trips: u64,
    }
    #[derive(Deserialize)]
    struct Scan {
        programs: BTreeMap<String, Program>,
        recorded_verdicts: Vec<Verdict>,
    }

    let mut lines = answers.output(name)?.lines();
    let mut line = || lines.next().context("it reported too little");
    let [without, with]: [Timed; 2] = [
        serde_json::from_str(line()?)?,
        serde_json::from_str(line()?)?,
    ];
    let last = line()?;
    let (trips, judged) = match last.parse() {
        Ok(trips) => (trips, None),
        Err(_) => {
            let Scan {
                programs,
                recorded_verdicts,
            } = serde_json::from_str(last)?;
            let judged = Judged {
                highest_score: programs
                    .values()
                    .map(|it| it.highest_score)
                    .max()
                    .unwrap_or(0),
                has_verdict: recorded_verdicts
                    .iter()
                    .any(|it| it.reason == Reason::Branch),
            };
            (
                programs.values().map(|it| it.branch_trips).sum(),
                Some(judged),
            )
        }
    };
    Ok(Run::Load(Watched {
        seconds_without: without.seconds,
        seconds: with.seconds,
        trips,
        judged,
    }))
}
