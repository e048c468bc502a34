//! `bench`, from a user's suite to its results. No test here needs the unpatched build.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result};
use wary_lab::campaign::Results as _;
use wary_lab::experiments::bench::Results;
use wary_lab::report;
use wary_lab::statistics::cycles::Cycles;
use wary_rig::payload;
use wary_tests::skip;

use crate::lab;
use crate::project::{Project, stderr};

const TWO_ARMS: &str = "arms = ['patched-off', 'patched-stock']";
const READS: &str = "[[tests]]\nname = 'reads'\nsize = 3000\ncommand = 'dd if=/dev/zero of=/dev/null bs=1 count=$SIZE'";

#[test]
#[ignore = "slow: runs one campaign three ways"]
fn shards_and_a_killed_run_both_add_up_to_the_whole() -> Result<()> {
    lab().require(&["parallel"])?;
    let folder = Project::with(&format!("{TWO_ARMS}\nboots = 2\n{READS}"))?;
    let bench = r#"exec "$0" bench suite --machine model --jobs 1"#;
    let mut killed = folder.shell(bench).stderr(Stdio::null()).spawn()?;
    while !folder
        .results::<Results>("wary-bench")
        .is_ok_and(|it| !it.cells.is_empty())
    {
        assert!(
            killed.try_wait()?.is_none(),
            "it ended before its first cell"
        );
        thread::sleep(Duration::from_millis(50));
    }
    killed.kill()?;
    killed.wait()?;
    let progress = folder.succeeds(bench)?;
    assert!(
        progress.contains("Resuming: 1 of 4 boots are done"),
        "{progress}"
    );

    folder.succeeds(
        r#"parallel -q "$0" bench suite --machine model --shard {}/3 --out shard-{} ::: 1 2 3
           "$0" merge shard-* --out joined
           diff -r joined wary-bench >&2"#,
    )?;
    assert_eq!(folder.results::<Results>("shard-2")?.cells.len(), 2);

    crate::released::bench_wrote(&folder.path("wary-bench"))?;
    let written = std::fs::read_to_string(folder.path("joined/bench.json"))?;
    let version = lab().target().linux.version;
    assert!(written.contains(&format!(r#""linux": "{version}."#)));
    let whole = folder.results::<Results>("joined")?;
    let stock = report::bench::overhead(&whole).mean_of("patched-stock");
    let stock = stock.context("no mean")?.percent;
    let causes = Cycles::of(&whole).context("no cycles")?.causes();
    let share = |cause| causes.iter().find(|(name, _)| *name == cause).unwrap().1[0];
    assert!(
        stock > 50.0 && (share("All") / stock - 1.0).abs() < 0.02,
        "{stock} {causes:?}"
    );
    assert!(
        share("VERW") > 20.0 && share("Other").abs() < 1.0,
        "{causes:?}"
    );
    Ok(())
}

#[test]
fn a_guest_that_crashes_or_hangs_fails_only_its_own_cell() -> Result<()> {
    let folder = Project::with(
        r#"arms = ['wary']
        boots = 1
        tests = [
            { name = 'crash', command = 'reboot -f' },
            { name = 'hang', command = 'while :; do :; done', timeout = 2 },
            { name = 'lone', command = 'true', beside = ['false'] },
            { name = 'disk', command = 'df . | grep ram0', disk = true },
            { name = 'large', command = '[ $(nproc) = 2 ]; grep "MemTotal: *1[0-9]\{6\} " /proc/meminfo', cpus = 2, memory = 1200 },
            { phoronix = 'local/hackbench-1.0.0' },
        ]"#,
    )?;
    let mut bench = folder.shell(r#""$0" bench suite --machine model"#);
    let output = bench.env_remove("WARY_PHORONIX").output()?;
    assert!(
        stderr(&output).contains("3 boots failed"),
        "{}",
        stderr(&output)
    );
    let results = folder.results::<Results>("wary-bench")?;
    let causes = [
        "without reporting an exit status",
        "timed out",
        "beside it ended",
    ];
    for ((_, reason), cause) in results.failures().zip(causes) {
        assert!(reason.contains(cause), "{reason}");
    }
    assert_eq!(results.cells.len(), 5);
    let table = String::from_utf8(output.stdout)?;
    assert!(table.contains("local/hackbench-1.0.0 was left out: it needs a copy"));
    Ok(())
}

#[test]
fn the_host_runs_the_arm_that_it_booted_and_no_probe() -> Result<()> {
    let folder = Project::with(
        r#"arms = ['here', 'other']
        boots = 2
        hardware_scale = 7
        tests = [
            { stressor = 'null', size = 100 },
            { command = 'echo $SIZE', size = 6, figure = { pattern = '(.+)', better = 'higher' } },
            { command = 'wary-load flush-reload', programs = { wary-load = '' } },
        ]"#,
    )?;
    folder.describe_host()?;
    let bench = r#""$0" bench suite --machine host --arms arms --arm"#;
    let refusal = stderr(&folder.shell(&format!("{bench} other")).output()?);
    assert!(
        refusal.contains("this system is not the arm other"),
        "{refusal}"
    );
    folder.succeeds(&format!("{bench} here"))?;
    let results = folder.results::<Results>("wary-bench")?;
    let overhead = report::bench::overhead(&results);
    assert_eq!(overhead.tests[0].baseline.n, 2);
    assert_eq!(overhead.tests[1].baseline.mean, Some(42.0));
    assert!(results.left_out["wary-load flush-reload"].contains("only in the lab's guests"));
    assert!(report::bench::machine(&results).starts_with("Measured on the running system"));
    Ok(())
}

#[test]
#[ignore = "slow: runs a test at two prices"]
fn pricing_the_counts_again_predicts_a_run_at_another_price() -> Result<()> {
    let folder = Project::with(&format!("{TWO_ARMS}\nboots = 2\n{READS}"))?;
    folder.write_repriced_cpu("verw", 518, 4 * 518)?;
    folder.succeeds(r#""$0" bench suite --machine model; "$0" bench suite --machine model --cpu mine.toml --out dear"#,
    )?;
    let [usual, dear] = [
        folder.results::<Results>("wary-bench")?,
        folder.results::<Results>("dear")?,
    ];
    let overhead = |it| {
        report::bench::overhead(it)
            .mean_of("patched-stock")
            .unwrap()
            .percent
    };
    let cycles = Cycles::of(&usual).context("no cycles")?;
    let predicted = cycles.overhead_at(&["verw"], 4.0)[0] - cycles.overhead_at(&[], 1.0)[0];
    let rerun = overhead(&dear) - overhead(&usual);
    println!("predicted {predicted:+.2} points, rerun {rerun:+.2}");
    assert!(predicted > 1.0 && (rerun / predicted - 1.0).abs() < 0.25);
    Ok(())
}

/// As a user's installed test, which reads a file by the path at which it was installed.
fn install_a_test(data: &Path, name: &str, script: &str) -> Result<()> {
    let own = "bench/phoronix/profiles/local/hackbench-1.0.0";
    let [profile, installed] =
        ["test-profiles", "installed-tests"].map(|it| data.join(it).join(name));
    for file in [
        "test-definition.xml",
        "results-definition.xml",
        "install.sh",
    ] {
        wary_rig::files::write_atomic(
            profile.join(file),
            payload::text(&format!("{own}/{file}"))?,
        )?;
    }
    let script = script.replace("HERE", &installed.to_string_lossy());
    for (file, text) in [
        ("run", format!("#!/bin/sh\n{script} >\"$LOG_FILE\"\n")),
        ("answer", "Time: 4.25\n".into()),
        (
            "pts-install.json",
            r#"{"test_installation": {"status": "INSTALLED"}}"#.into(),
        ),
    ] {
        wary_rig::files::write_atomic(installed.join(file), text)?;
    }
    Ok(())
}

#[test]
#[ignore = "slow: runs PHP on the model"]
fn the_real_phoronix_test_suite_runs_our_profiles_and_the_users() -> Result<()> {
    if env::var_os("WARY_PHORONIX").is_none() {
        return skip("WARY_PHORONIX names no copy of the Phoronix Test Suite");
    }
    let folder = Project::with(
        r#"arms = ['wary']
        boots = 1
        tests = [
            { phoronix = 'local/hackbench-1.0.0', size = 20, programs = { hackbench = 'rt-tests' } },
            { phoronix = 'pts/*' },
        ]"#,
    )?;
    let data = folder.path("data");
    install_a_test(&data, "pts/good-1.0.0", "cat 'HERE/answer'")?;
    install_a_test(&data, "pts/mute-1.0.0", "true")?;
    let output = folder
        .shell(r#""$0" bench suite --machine model --phoronix-data data"#)
        .output()?;
    let results = folder.results::<Results>("wary-bench")?;
    let failed = Vec::from_iter(results.failures().map(|(cell, _)| &cell.test));
    assert_eq!(failed, ["pts/mute-1.0.0"], "{}", stderr(&output));
    let rows = report::bench::overhead(&results).tests;
    assert!(rows[0].unit == "Seconds" && rows[0].baseline.mean > Some(0.0));
    assert_eq!(rows[1].baseline.mean, Some(4.25));
    Ok(())
}
