//! `sampling` on a small suite, which also holds the recorder to its targets.

use std::fs;

use anyhow::{Context, Result};
use wary_lab::experiments::sampling::{Case, Experiment, Results};
use wary_lab::statistics::sampling::Figures;
use wary_rig::{Boot, Machine};

use crate::counts::Survey;
use crate::lab;
use crate::project::{Project, says};

const SUITE: &str = r#"
arm = "wary-idle"
boots = 1
events = "instructions,llc-misses,branches,llc-references"
stressors.bsearch = { ops = 20, options = "--bsearch-size 8192" }
stressors.fork = { ops = 2 }
pmi = { stressors = ["bsearch"], periods = [16384] }
hooks = { stressors = ["fork"] }
reading = { samples = 256, strides = [4096] }
"#;

const SAMPLING: &str = r#""$0" sampling suite --machine model --cpu mine.toml"#;

fn sampling(suite: &str) -> Result<(Results, Project)> {
    let project = Project::with(suite)?;
    project.write_cpu(40)?;
    project.succeeds(SAMPLING)?;
    crate::released::sampling_wrote(&project.path("wary-sampling"))?;
    Ok((project.results("wary-sampling")?, project))
}

fn figures(results: &Results, experiment: Experiment, variant: &str) -> Result<Figures> {
    let suite = &results.suite;
    let (workers, setting) = suite.conditions(experiment)[0];
    let case = Case {
        variant: variant.into(),
        workers,
        setting,
    };
    Figures::of(results, experiment, &suite.stressors_of(experiment), &case).context("no figures")
}

#[test]
fn a_fast_irq_sample_costs_less_than_an_nmis_and_at_most_half_of_perfs() -> Result<()> {
    let (results, project) = sampling(SUITE)?;
    // With one more boot of each, this shard has just one, which is done.
    project.edit("suite", "boots = 1", "boots = 2")?;
    let again = project.succeeds(&format!("{SAMPLING} --shard 1/9"))?;
    assert!(
        again.contains("1 of 1 boots are done") && !again.contains("[1/"),
        "{again}"
    );
    assert_eq!(
        project.results::<Results>("wary-sampling")?.boots,
        results.boots
    );
    project.write_cpu(160)?;
    let edited = project.succeeds(&format!("{SAMPLING} --shard 9/9"))?;
    says(
        &edited,
        &["3 of them cannot be kept, because the machine or its CPU"],
    );

    let [irq, nmi, perf] =
        ["irq", "nmi", "perf"].map(|pmi| figures(&results, Experiment::Pmi, pmi).unwrap());
    let costs = [irq, nmi, perf].map(|it| it.extra_seconds * 1e9 / it.samples);
    println!("cycles a sample: {costs:.0?}");
    assert!(
        0.0 < costs[0] && costs[0] < costs[1] && costs[0] <= costs[2] / 2.0,
        "{costs:?}"
    );
    assert_eq!((irq.lost, nmi.lost), (0, 0));

    let reading = |way| figures(&results, Experiment::Reading, way).unwrap().seconds;
    assert!(reading("mmap") < reading("text") && reading("read") < reading("text"));
    Ok(())
}

/// The lab fails a boot in which a lookup finds too few threads.
#[test]
#[ignore = "slow: twenty runs of a stressor"]
fn each_lookup_finds_the_recorded_threads() -> Result<()> {
    let (head, _) = SUITE.split_once("pmi =").context("no pmi")?;
    let loads = "{ stressors = ['fork'], periods = [16384] }";
    let (results, _) = sampling(&format!("{head}lookups = {loads}\nbuffers = {loads}"))?;
    for experiment in [Experiment::Lookups, Experiment::Buffers] {
        for variant in experiment.variants() {
            assert!(figures(&results, experiment, variant)?.samples > 100.0);
        }
    }
    Ok(())
}

/// The suite's stressors are too noisy to tell the hooks apart. The scheduler's path varies by
/// more than a hook costs, and on Linux 7.3 is now and then a sixth shorter. So each gets the
/// lower quartile of 18 pipes. With `--nocapture` this prints the figures of
/// docs/results/sampling.md.
#[test]
#[ignore = "slow: times three hooks on the model"]
fn the_built_in_hook_costs_about_what_a_tracepoint_does_and_a_kprobe_much_more() -> Result<()> {
    let pipes = "for _ in 1 2 3; do sleep 0.1; count pipe; done | tr -d '\\n'; echo";
    let module = |hook| format!("insmod /hooks.ko hook={hook}; {pipes}; rmmod wary_bench");
    let built_in = format!(
        "wary record -p 1 -o /dev/null 2>/dev/null &
        until grep -q recorder /sys/module/wary_pmu/parameters/owner; do sleep 0.1; done
        {pipes}"
    );
    let steps = [
        ("none", pipes.to_owned()),
        ("tracepoint", module("tracepoint")),
        ("kprobe", module("kprobe")),
        ("built-in", built_in),
    ];
    let boot =
        Boot::new("wary-idle", Machine::Model).file("/hooks.ko", fs::read(lab().bench_module()?)?);
    let survey = Survey::take(boot, &steps)?;
    let [none, tracepoint, kprobe, built_in] = steps.map(|(name, _)| {
        let mut cycles = Vec::from_iter(survey.samples(name).iter().map(|it| it.busy_cycles()));
        cycles.sort_by(f64::total_cmp);
        cycles[cycles.len() / 4]
    });
    let costs = [built_in, tracepoint, kprobe].map(|cycles| (cycles - none) / 2.0);
    println!("cycles a switch, for the built-in hook, a tracepoint and a kprobe: {costs:?}");
    let [built_in, tracepoint, kprobe] = costs;
    assert!(built_in > 0.0 && tracepoint > 0.0, "{costs:?}");
    assert!(built_in <= tracepoint + 20.0, "{costs:?}");
    assert!(kprobe > 2.0 * built_in, "{costs:?}");
    Ok(())
}
