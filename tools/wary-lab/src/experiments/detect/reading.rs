//! Reads what a load left, and refuses a run that proves nothing.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use wary_core::detector::scorer::Scorer;
use wary_core::detector::trace::{Counts, Record};
use wary_rig::files::tail;
use wary_rig::steps::Answers;

use super::results::{Observed, Probe};
use super::steps::{self, CPU_INFO, SUITE_SETUP};
use super::suite::{Case, Group};
use super::trace::Trace;
use crate::formats::results::Secret;

/// What `timeout` gives for a command that it had to stop.
const CUT_OFF: [i32; 2] = [124, 137];
/// A probe that reads less of its secret has no working channel, and its verdict proves nothing.
const LEAST_RECOVERED_PERCENT: u64 = 90;

/// With the trace's text.
pub fn read<'a>(answers: &'a Answers, index: usize, case: &Case) -> Result<(Observed, &'a str)> {
    let names = steps::names(index);
    for (name, whose) in [(SUITE_SETUP, "the suite's"), (&names.setup, "its")] {
        if answers.ran(name).is_some() {
            answers
                .output(name)
                .with_context(|| format!("in {whose} setup"))?;
        }
    }
    let output = match answers.ran(&names.load) {
        Some(ran) if case.group == Group::Benign && CUT_OFF.contains(&ran.status) => &ran.output,
        _ => answers.output(&names.load)?,
    };
    let text = answers.text(&names.trace).unwrap_or_default();
    check(&Trace::read(text.as_bytes()).with_context(|| tail(output))?)?;
    let probe = case.has_secret.then(|| probe(output)).transpose()?;
    let megahertz = answers.text(CPU_INFO).and_then(megahertz);
    Ok((Observed { probe, megahertz }, text))
}

fn megahertz(cpu_info: &str) -> Option<f64> {
    let line = cpu_info.lines().find(|line| line.starts_with("cpu MHz"))?;
    line.split_once(':')?.1.trim().parse().ok()
}

/// Other settings can be believed only if a replay under these repeats the kernel's scores.
fn check(trace: &Trace) -> Result<()> {
    let mut scorer = Scorer::new(trace.header.settings);
    let (mut replayed, mut given, mut windows) = (Vec::new(), Vec::new(), 0);
    for record in trace.since_start() {
        match record {
            Record::Lost { count } => bail!("the trace lost {count} records"),
            Record::Verdict(verdict) => given.push((verdict.pid, verdict.reason)),
            _ => {}
        }
        if let Some(step) = scorer.take(record) {
            windows += 1;
            if let Record::Window(Counts { score, time, .. }) = *record {
                ensure!(
                    score == Some(step.score),
                    "a replay differs from the kernel's score at {time}"
                );
            }
            replayed.extend(step.verdict.map(|verdict| (verdict.pid, verdict.reason)));
        }
    }
    ensure!(windows > 0, "it did not fill one window");
    ensure!(
        replayed == given,
        "the kernel's verdicts are {given:?}, but a replay gives {replayed:?}"
    );
    Ok(())
}

/// A probe, ours or the user's, reports in words of the form `name=value`.
fn probe(output: &str) -> Result<Probe> {
    // The program that hides it may print such words too, so the probe's own lines come first.
    let starts = ["ready ", "started=", "times=", "recovered="];
    let is_own = |line: &&str| starts.iter().any(|start| line.starts_with(start));
    let (own, others): (Vec<_>, Vec<_>) = output.lines().partition(is_own);
    let words = own
        .into_iter()
        .chain(others)
        .flat_map(str::split_whitespace)
        .rev();
    let fields = HashMap::<_, _>::from_iter(words.filter_map(|word| word.split_once('=')));
    let number = |name: &str| -> Result<u64> {
        let value = fields.get(name).and_then(|value| value.parse().ok());
        value.with_context(|| format!("the probe reported no number as `{name}=`"))
    };
    let (recovered, bytes) = (number("recovered")?, number("bytes")?);
    ensure!(
        recovered.saturating_mul(100) >= bytes.saturating_mul(LEAST_RECOVERED_PERCENT),
        "the probe recovered only {recovered} of its {bytes} bytes"
    );
    let times = fields.get("times").unwrap_or(&"").split_terminator(',');
    Ok(Probe {
        secret: Secret { recovered, bytes },
        pid: number("pid")?.try_into()?,
        victim: number("victim")?.try_into()?,
        started: number("started")?,
        times: times.map(str::parse).collect::<Result<_, _>>()?,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use wary_core::detector::rule::Settings;

    use super::{Trace, check, probe};

    #[test]
    fn a_trace_that_proves_nothing_fails() {
        let header = json!({
            "format": 1, "source": "kernel", "cpu": "Test", "events": 4,
            "settings": Settings::default(),
        });
        let start = r#"{"event":"forget","time":1,"pid":7,"tid":7}"#;
        let window = r#"{"event":"window","time":2,"pid":7,"tid":7,"cycles":1048576,"events":[0,0,0,0,0,0],"huge":false,"score":0,"command":"a"}"#;
        let verdict = r#"{"event":"verdict","time":3,"pid":7,"reason":"direct","command":"a"}"#;
        let checked = |records: &[&str]| {
            let text = format!("{header}\n{}\n", records.join("\n"));
            check(&Trace::read(text.as_bytes()).unwrap())
        };
        checked(&[start, window]).unwrap();
        let scored = window.replace(r#""score":0"#, r#""score":17"#);
        for (records, cause) in [
            (&[window][..], "did not fill one window"),
            (&[start], "did not fill one window"),
            (&[start, window, r#"{"event":"lost","count":5}"#], "lost 5"),
            (&[start, &scored], "differs from the kernel's score at 2"),
            (&[start, window, verdict], "but a replay gives []"),
        ] {
            let error = checked(records).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_probe_that_proves_nothing_fails() {
        let good =
            "bytes=1 pid=1\nready pid=7 victim=8\nstarted=5\ntimes=6,9\nrecovered=99 bytes=100";
        let read = probe(good).unwrap();
        assert_eq!(
            (read.pid, read.secret.recovered, read.times),
            (7, 99, vec![6, 9])
        );
        for (old, new, cause) in [
            ("recovered=99", "recovered=2", "only 2 of its 100 bytes"),
            ("recovered=99", "", "no number as `recovered=`"),
            ("victim=8", "victim=", "no number as `victim=`"),
        ] {
            let error = probe(&good.replace(old, new)).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
