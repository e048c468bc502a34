//! `checkpoints`, on this machine and a suite of its own.

use anyhow::Result;
use wary_lab::campaign::Results as _;
use wary_lab::experiments::checkpoints::{Model, Results};
use wary_lab::statistics::checkpoints::{Cell, efficiency, simulations};
use wary_rig::payload;

use crate::WithLab;
use crate::sandbox::{Sandbox, succeeds};

const SUITE: &str = "format = 1
machine = 'host'
speed = { sizes = [{ kb = 16, runs = 1 }], writes = [3] }
simulation = { threads = 2, runs = 2, trackers = ['compare'], phold = { until = 20, written_kb = [3] } }";

#[test]
fn every_method_is_timed_and_a_second_run_resumes() -> Result<()> {
    let sandbox = Sandbox::empty();
    sandbox.write("suite.toml", SUITE);
    let mut command = sandbox.lab("checkpoints suite.toml --out out");
    // The shared cache has the programs built already.
    match std::env::var_os("WARY_CACHE") {
        Some(cache) => command.env("WARY_CACHE", cache),
        None => command.env_remove("WARY_CACHE"),
    };
    let table = succeeds(&mut command);
    assert!(
        table.contains("16 KB, 3") && table.contains("PHOLD 3 KB, compare"),
        "{table}"
    );

    let results = &Results::read(&sandbox.path("out"))?;
    assert_eq!(results.system.as_ref().unwrap().cmdline, "");
    assert_eq!(results.image_sha256, None);
    let cell = Cell {
        results,
        kb: 16,
        writes: 3,
    };
    for method in ["copy", "mprotect", "default", "full", "compare", "marked"] {
        assert!(
            cell.time(method, |it| it.restore_us) > Some(0.0),
            "{method}"
        );
    }
    let runs = simulations(results, Model::Phold(3), "compare");
    assert!(
        runs[0].committed != runs[1].committed,
        "each run has its own seed"
    );
    assert!(runs.iter().all(|run| efficiency(run) <= Some(100.0)));
    assert_eq!(succeeds(&mut command), table);
    Ok(())
}

#[test]
fn shards_of_different_kernels_are_not_joined() -> Result<()> {
    let mut kept = Results::read(&payload::checkout()?.join("bench/results/pebs"))?;
    assert!(kept.image_sha256.is_some() && kept.built_from.is_some());
    let mut other = kept.clone();
    kept.join_head(&other)?;

    other.image_sha256 = Some("0".repeat(64));
    let error = kept.join_head(&other).unwrap_err();
    assert_eq!(error.to_string(), "they ran different kernels");
    Ok(())
}
