//! What a guest does for a case, and how its answers are read.

use anyhow::{Context, Result};
use serde::Deserialize;
use wary_rig::steps::{Answers, Command, Step};

use super::results::Run;
use super::suite::{Mix, Policy, Survey};

pub const FOLDER: &str = "/tmp/work";
const WHOLE: &str = "/tmp/whole";
const PERF: &str = "/tmp/perf";
const RECORD: &str = "/tmp/record/record.json";

const MOUNT: &str = "mount -t cgroup2 none /sys/fs/cgroup";
/// Runs its arguments under perf, which the tool has no part in.
const WITH_PERF: &str = r#"events=user_time,system_time
for domain in pkg ram; do
    if [ -e /sys/devices/power/events/energy-$domain ]; then events=$events,power/energy-$domain/; fi
done
exec perf stat -a -x, -e $events -o "$0" -- "$@""#;
const AT_ONCE: &str =
    r#"for job; do sh -c "$job" & all="$all $!"; done; for job in $all; do wait $job; done"#;
const IN_TURN: &str = r#"for job; do sh -c "$job"; done"#;
/// Starts each NAME=COMMAND in a cgroup, lets them warm up, and stops the tool after its first search.
const SURVEY: &str = r#"options=$0 number=0
for job; do
    number=$((number + 1)); cgroup=/sys/fs/cgroup/$number; mkdir $cgroup
    sh -c "echo 0 >$cgroup/cgroup.procs; ${job#*=}" >/dev/null 2>&1 &
    shift; set -- "$@" --cgroup "${job%%=*}=$cgroup"
done
sleep 0.7; mkfifo /tmp/news
eval "wary cosched --explore -o /tmp/record $options"' "$@" 2>/tmp/news &'; tool=$!
while read -r line; do echo "$line"; case $line in *' s: running '*) kill $tool; esac; done </tmp/news
for cgroup in /sys/fs/cgroup/*/; do echo 1 >$cgroup/cgroup.kill; done
wait $tool"#;

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.into()).collect()
}

fn job_file(number: usize) -> String {
    format!("/tmp/job{number}")
}

fn read_file(path: impl Into<String>) -> Step {
    let path = path.into();
    Step::Read {
        name: path.clone(),
        path,
    }
}

/// `env` is for all that the work starts.
fn timed(
    setup: &str,
    work: Vec<String>,
    env: impl IntoIterator<Item = (&'static str, String)>,
) -> Vec<Step> {
    let setup = Command::new("setup", ["sh", "-ec", &format!("{MOUNT}\n{setup}")]);
    let timers = words(&[
        "sh",
        "-ec",
        WITH_PERF,
        PERF,
        "wary-counts",
        "run",
        "-o",
        WHOLE,
        "--",
    ]);
    let work = Command::new("work", [timers, work].concat()).after("setup");
    let work = env
        .into_iter()
        .fold(work, |work, (name, value)| work.env(name, value));
    let commands = [setup, work].map(|it| Step::Run(it.folder(FOLDER)));
    commands
        .into_iter()
        .chain([WHOLE, PERF, RECORD].map(read_file))
        .collect()
}

pub fn of_mix(mix: &Mix, policy: Policy) -> Vec<Step> {
    let script = |number: usize| format!("/tmp/script{number}");
    let mut steps =
        Vec::from_iter(
            mix.jobs
                .values()
                .enumerate()
                .map(|(number, text)| Step::Write {
                    path: script(number),
                    text: text.clone(),
                }),
        );
    let job = |number: usize| {
        format!(
            "exec wary-counts run -o {} -- sh -e {} >/dev/null",
            job_file(number),
            script(number)
        )
    };
    let jobs = (0..mix.jobs.len()).map(job);
    let work = match policy {
        Policy::Plain => [words(&["sh", "-ec", AT_ONCE, "-"]), jobs.collect()],
        Policy::Serial => [words(&["sh", "-ec", IN_TURN, "-"]), jobs.collect()],
        score => [
            words(&[
                "wary",
                "cosched",
                "-o",
                "/tmp/record",
                "--score",
                &score.to_string(),
            ]),
            (mix.jobs
                .keys()
                .zip(jobs)
                .map(|(name, job)| format!("--group={name}={job}")))
            .collect(),
        ],
    };
    steps.extend(timed(&mix.setup, work.concat(), []));
    steps.extend((0..mix.jobs.len()).map(job_file).map(read_file));
    steps
}

pub fn of_survey(survey: &Survey, workers: u32) -> Vec<Step> {
    let jobs = survey
        .jobs
        .iter()
        .map(|(name, command)| format!("{name}={command}"));
    let work = [
        words(&["sh", "-ec", SURVEY, &survey.options]),
        jobs.collect(),
    ];
    timed("", work.concat(), [("WORKERS", workers.to_string())])
}

pub fn read(answers: &Answers, jobs: usize) -> Result<Run> {
    #[derive(Deserialize)]
    struct Timed {
        seconds: f64,
    }
    answers.output("setup")?;
    answers.output("work")?;
    let file = |path: &str| answers.text(path).filter(|text| !text.is_empty());
    let seconds = |path: &str| -> Result<f64> {
        let Timed { seconds } = serde_json::from_str(file(path).context("it reported no time")?)?;
        Ok(seconds)
    };
    // Each of perf's lines starts with a value and its unit.
    let sum = |unit: &str| {
        let lines = file(PERF)?.lines().filter_map(|line| line.split_once(unit));
        lines
            .filter_map(|(value, _)| value.parse::<f64>().ok())
            .reduce(|a, b| a + b)
    };
    Ok(Run {
        seconds: seconds(WHOLE)?,
        joules: sum(",Joules,"),
        jobs: (0..jobs)
            .map(|number| seconds(&job_file(number)))
            .collect::<Result<_>>()?,
        cpu_seconds: sum(",ns,").context("perf reported no CPU time")? / 1e9,
        record: file(RECORD).map(serde_json::from_str).transpose()?,
    })
}
