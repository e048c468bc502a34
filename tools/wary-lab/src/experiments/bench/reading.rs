//! From a boot's answers to a cell's figures.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail};
use regex_lite::Regex;
use serde::Deserialize;
use wary_rig::files::tail;
use wary_rig::steps::{Answer, Answers, MOST_OUTPUT};

use super::phoronix;
use super::results::{Figure, Measured};
use super::steps::{self, FIGURES, SETUP, START, STATS_BEFORE, TIMED, WARM_UP, WARY_AFTER};
use super::suite::{Case, Pattern};
use crate::formats::readings::{Kind, Test};
use crate::formats::results::Timing;
use crate::formats::{Input, stress_ng};

/// What `wary-counts run` writes.
#[derive(Default, Deserialize)]
struct Counted {
    seconds: f64,
    cycles: BTreeMap<String, i64>,
}

pub fn read(answers: &Answers, case: &Case) -> Result<Measured> {
    for run in [SETUP, WARM_UP, START] {
        if answers.ran(run).is_some() {
            answers
                .output(run)
                .with_context(|| format!("in its {run}"))?;
        }
    }
    let output = answers.output(TIMED)?;
    let counted = |run| {
        answers
            .text(&steps::timing(run))
            .map(serde_json::from_str::<Counted>)
    };
    let Counted {
        seconds,
        mut cycles,
    } = counted(TIMED).context("it was not timed")??;
    for (name, start) in counted(START).transpose()?.unwrap_or_default().cycles {
        *cycles.entry(name).or_default() -= start;
    }
    // The ledger would count much that the figure does not, or miss the other CPUs.
    let has_ledger = case.phoronix.is_none() && case.beside.is_empty() && !case.has_several_cpus();
    cycles.retain(|_, count| *count != 0 && has_ledger);

    let (figures, stressor) =
        figures(answers, case, seconds).map_err(|error| anyhow!("{error:#}\n{}", tail(output)))?;
    let beside = (0..case.beside.len()).map(|number| level(answers, number));
    Ok(Measured {
        figures,
        cycles,
        verdicts: verdicts(answers.files(STATS_BEFORE)?, answers.files(WARY_AFTER)?),
        beside: beside.collect::<Result<_>>()?,
        stressor,
    })
}

fn figures(answers: &Answers, case: &Case, seconds: f64) -> Result<(Vec<Figure>, Option<Timing>)> {
    let file = answers.text(FIGURES).unwrap_or_default();
    let timing = case
        .stressor
        .as_ref()
        .map(|name| timing_of(name, file))
        .transpose()?;
    let (value, unit, better) = match (&timing, &case.figure, &case.phoronix) {
        (Some(timing), ..) => (timing.ops_per_second, stress_ng::UNIT, Kind::Higher),
        (_, Some(figure), _) => {
            let ran = answers.ran(TIMED).context("it did not run")?;
            let value = find(figure, &ran.output, ran.cut > 0)?;
            (value, figure.unit.as_str(), figure.better)
        }
        (.., Some(_)) => return Ok((phoronix::figures(&case.name, file)?, None)),
        _ => (seconds, "s", Kind::Lower),
    };
    let test = Test {
        name: case.name.clone(),
        unit: unit.into(),
        detail: String::new(),
    };
    Ok((
        vec![Figure {
            test,
            better,
            value,
        }],
        timing,
    ))
}

/// stress-ng exits with 0 after skipping a stressor, so only its file tells.
fn timing_of(stressor: &str, yaml: &str) -> Result<Timing> {
    let file = stress_ng::read(Input::new(yaml.as_bytes()))?;
    let metrics = file.metrics.iter().find(|it| it.stressor() == stressor);
    let metrics = metrics.with_context(|| format!("it skipped the stressor {stressor}"))?;
    Ok(Timing {
        tool: format!("stress-ng {}", file.version),
        ops: metrics.bogo_ops,
        seconds: metrics.wall_clock_time,
        ops_per_second: (metrics.rate()).with_context(|| format!("{stressor} did no work"))?,
    })
}

/// The last match, which follows any reports of progress.
fn find(figure: &Pattern, output: &str, is_cut: bool) -> Result<f64> {
    let pattern = Regex::new(&format!("(?m){}", figure.pattern))?;
    let found = pattern.captures_iter(output).last();
    let text = match found.and_then(|it| it.get(1)) {
        Some(found) => found.as_str(),
        None if is_cut => bail!(
            "its pattern matches nothing in the last {} MiB of the output, which is all that is kept",
            MOST_OUTPUT >> 20
        ),
        None => bail!("its pattern matches nothing in the output"),
    };
    let value = text.trim().parse().ok();
    let value = value.filter(|it: &f64| it.is_finite() && *it > 0.0);
    value.with_context(|| format!("its figure, {text:?}, is not a number above zero"))
}

fn verdicts(stats: &BTreeMap<String, String>, wary: &BTreeMap<String, String>) -> Option<u64> {
    wary.get("monitor_state").filter(|it| *it == "running")?;
    let rise = |name: &str| {
        let later: u64 = wary.get(&format!("stats/{name}"))?.parse().ok()?;
        later.checked_sub(stats.get(name)?.parse().ok()?)
    };
    Some(
        rise("verdicts_direct")?
            + rise("verdicts_indirect")?
            + rise("verdicts_branch").unwrap_or(0),
    )
}

fn level(answers: &Answers, number: usize) -> Result<String> {
    match answers.get(&steps::beside(number)) {
        Some(Answer::Running { level }) => Ok(level.clone().unwrap_or("none".into())),
        Some(Answer::Ended(ran)) => bail!("a command beside it ended: {}", tail(&ran.output)),
        _ => bail!("a command beside it did not start"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_takes_the_last_match_and_only_a_number() {
        let figure = Pattern {
            pattern: r"^rate: (\S+)".into(),
            unit: String::new(),
            better: Kind::Higher,
        };
        let found = |output| find(&figure, output, false).map_err(|error| error.to_string());
        assert_eq!(found("rate: 1\nrate: 2.5e3\r\ndone"), Ok(2500.0));
        for (output, cause) in [
            ("no rate: 1", "matches nothing"),
            ("rate: 1,5", "\"1,5\", is not a number"),
            ("rate: nan", "not a number"),
            ("rate: 0", "above zero"),
        ] {
            assert!(found(output).unwrap_err().contains(cause), "{output}");
        }
        let error = find(&figure, "", true).unwrap_err().to_string();
        assert!(error.contains("the last 16 MiB"), "{error}");
    }

    const HEAD: &str = "---
system-info:
      stress-ng-version: 0.15.06
      version: #1 SMP: unquoted
";
    const METRICS: &str = "
metrics:
    - stressor: null
      bogo-ops: 100
      bogo-ops-per-second-usr-sys-time: 1.000000
      bogo-ops-per-second-real-time: 400.000000
      wall-clock-time: 0.250000
      instances:
          - instance: 0
            bogo-ops: 7
            bogo-ops-per-second-real-time: 7.000000

    - stressor: idle
      bogo-ops: 0
      bogo-ops-per-second-real-time: 0.000000
      wall-clock-time: 1.000000

...
";

    #[test]
    fn a_stressor_named_null_is_read_and_its_instances_are_not() {
        let yaml = format!("{HEAD}{METRICS}");
        for text in [yaml.replace('\n', "\r\n"), yaml] {
            let timing = timing_of("null", &text).unwrap();
            assert_eq!(timing.tool, "stress-ng 0.15.06");
            assert_eq!(
                (timing.ops, timing.seconds, timing.ops_per_second),
                (100, 0.25, 400.0)
            );
        }
    }

    #[test]
    fn a_missing_figure_is_an_error() {
        let whole = format!("{HEAD}{METRICS}");
        for (yaml, name, expected) in [
            (whole.as_str(), "pipe", "it skipped the stressor pipe"),
            (&whole, "idle", "idle did no work"),
            (&format!("{HEAD}..."), "null", "it holds no metrics"),
            (&whole[..HEAD.len() + 55], "null", "at line 7"),
            ("", "null", "it is cut short"),
        ] {
            let error = timing_of(name, yaml).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
