//! `detect`, on its sample suite and on a user's.

use std::fs;

use anyhow::Result;
use wary_lab::experiments::detect::Results;

use crate::project::{Project, says, stderr};

#[test]
fn the_sample_catches_its_probes() -> Result<()> {
    let project = Project::with("")?;
    let output = project
        .shell(r#""$0" detect sample --machine model"#)
        .output()?;
    assert!(output.status.success(), "{}", stderr(&output));
    let table = String::from_utf8(output.stdout)?;
    says(
        &Vec::from_iter(table.split_whitespace()).join(" "),
        &[
            "Modelled, not measured",
            "timers, γ = 100 (kernel) surplus, γ = 100 (replayed) ratios, γ = 100 (replayed)",
            "Benign runs suspected 0 of 2",
            "Plain probes caught 3 of 3",
            "Hidden probes caught 1 of 1",
            "Evasive probes caught 1 of 1 (20.7 to 100.0%) 1 of 1 (20.7 to 100.0%) 0 of 1",
            "Benign runs 0 of 2 (0.0 to 65.8%) never never 0.0% Plain probes 3 of 3",
        ],
    );
    crate::released::detect_wrote(&project.path("wary-detect"))
}

#[test]
fn a_users_suite_gets_its_files_and_setups_and_keeps_what_still_holds() -> Result<()> {
    let project = Project::with(
        r#"arm = 'wary'
        files = ['HERE/shared']
        setup = 'cp "HERE/shared" made'
        [[loads]]
        name = 'mistyped'
        command = 'srot -n made; seq 9999'
        [[loads]]
        name = 'with its own'
        files = ['HERE/own']
        setup = '[ "$(id -u)" = 0 ]; cat made "HERE/own" >both'
        command = '[ "$(id -u)" != 0 ]; echo 3 >>both; [ "$(xargs <both)" = "1 2 3" ]; seq 9999'"#,
    )?;
    project.write("shared", "1\n")?;
    project.write("own", "2\n")?;
    project.write_cpu(40)?;
    let detect = r#""$0" detect suite --machine model --cpu mine.toml"#;
    says(
        &project.fails(detect)?,
        &["[2/2]", "srot: not found", "1 runs failed"],
    );
    let trace = |name| fs::read(project.path(&format!("wary-detect/traces/{name}.trace.gz")));
    let kept = trace("001")?;

    // The finished run moves down the suite, and its trace with it.
    project.edit(
        "suite",
        "srot -n made; seq 9999'",
        "sort -n made; seq 9999'\nruns = 2",
    )?;
    let first = project.succeeds(&format!("{detect} --shard 2/2"))?;
    says(&first, &["1 of 1 runs are done"]);
    let second = project.succeeds(&format!("{detect} --shard 1/2 --out shard"))?;
    says(&second, &["[1/1] 2 runs"]);
    project.succeeds(r#""$0" merge shard --out wary-detect"#)?;
    says(&project.succeeds(detect)?, &["3 of 3 runs are done"]);
    assert_eq!(trace("002")?, kept);

    // An empty shard boots nothing, but still finds what is out of date.
    project.write_cpu(160)?;
    let output = project.shell(&format!("{detect} --shard 9/9")).output()?;
    says(
        &stderr(&output),
        &["3 of them cannot be kept, because the machine or its CPU"],
    );
    assert_eq!(project.results::<Results>("wary-detect")?.runs, []);
    Ok(())
}

#[test]
fn a_lost_guest_fails_each_run_that_shared_it() -> Result<()> {
    let project = Project::with(
        "arm = 'wary'
        setup = 'reboot -f'
        loads = [{ name = 'count', command = 'seq 9999', runs = 3 }]",
    )?;
    let said = project.fails(r#""$0" detect suite --machine model"#)?;
    says(&said, &["[1/1] 3 runs", "3 runs failed"]);
    let runs = project.results::<Results>("wary-detect")?.runs;
    assert_eq!(runs.len(), 3);
    assert!(runs.iter().all(|run| run.attempt.finished().is_none()));
    Ok(())
}
