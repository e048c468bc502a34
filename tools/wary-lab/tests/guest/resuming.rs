//! What the engine keeps and what it runs again, shown on the machine `host`, where a run is quick.

use anyhow::Result;
use wary_lab::experiments::bench::{Case, Results, Suite};

use crate::project::{Project, says};

const BENCH: &str = r#""$0" bench suite --machine host --arms arms --arm here"#;
/// The test `clock` never gives the same figure twice, so an equal one was kept.
const SUITE: &str = r#"arms = ['here']
boots = 1
[[tests]]
name = 'clock'
command = 'date +%s%6N'
figure = { pattern = '(.+)', better = 'higher' }
timeout = 100
[[tests]]
name = 'file'
command = 'cat "HERE/number"'
files = ['HERE/number']
figure = { pattern = '^(\d+)', better = 'lower' }
"#;

fn project() -> Result<Project> {
    let project = Project::with(SUITE)?;
    project.describe_host()?;
    project.write("number", "12")?;
    Ok(project)
}

fn figures(project: &Project, folder: &str) -> Result<Vec<f64>> {
    let results: Results = project.results(folder)?;
    let finished = results.cells.iter().filter_map(|it| it.attempt.finished());
    Ok(finished.map(|it| it.figures[0].value).collect())
}

#[test]
fn a_change_reruns_only_what_depends_on_it_and_loses_nothing() -> Result<()> {
    let project = project()?;
    project.succeeds(BENCH)?;
    let clock = figures(&project, "wary-bench")?[0];

    project.write("number", "34")?;
    let progress = project.succeeds(BENCH)?;
    says(
        &progress,
        &["1 of 2 boots are done", "its files have changed"],
    );
    assert_eq!(figures(&project, "wary-bench")?, [clock, 34.0]);
    assert_eq!(figures(&project, "wary-bench/earlier-1")?, [clock, 12.0]);

    // The boot is the same, but what is read from it is not.
    project.edit("suite", r"^(\d+)", r"^(\d)")?;
    project.succeeds(BENCH)?;
    assert_eq!(figures(&project, "wary-bench")?, [clock, 3.0]);

    // A test that was not asked for is out of date all the same.
    project.write("number", "56")?;
    project.succeeds(&format!("{BENCH} --test clock"))?;
    assert_eq!(figures(&project, "wary-bench")?, [clock]);

    says(
        &project.succeeds(&format!("{BENCH} --seed 1"))?,
        &["differ in --seed", "[2/2]"],
    );
    Ok(())
}

#[test]
fn a_corrected_test_and_more_boots_keep_what_is_finished() -> Result<()> {
    let project = project()?;
    project.edit("suite", "cat ", "cta ")?;
    says(
        &project.fails(BENCH)?,
        &["file on here, boot 1:", "cta", "1 boots failed"],
    );
    let clock = figures(&project, "wary-bench")?[0];

    project.edit("suite", "cta ", "cat ")?;
    project.edit("suite", "boots = 1", "boots = 2")?;
    project.edit("suite", "timeout = 100", "timeout = 200")?;
    says(
        &project.succeeds(BENCH)?,
        &["1 of 4 boots are done", "[3/3]"],
    );
    let figures = figures(&project, "wary-bench")?;
    assert!(figures[0] == clock && figures[1] > clock && figures[2..] == [12.0; 2]);
    assert!(!project.path("wary-bench/earlier-1").exists());
    Ok(())
}

#[test]
fn the_first_releases_results_are_set_aside_since_they_have_no_keys() -> Result<()> {
    let project = project()?;
    project.succeeds(BENCH)?;
    project.edit("wary-bench/bench.json", r#""key":"#, r#""unknown":"#)?;
    says(
        &project.succeeds(BENCH)?,
        &["an earlier release made them", "[2/2]"],
    );
    assert_eq!(figures(&project, "wary-bench/earlier-1")?.len(), 2);
    Ok(())
}

#[test]
fn a_campaign_outlasts_the_reader_of_its_output() -> Result<()> {
    let project = project()?;
    project.succeeds(&format!(
        "({BENCH} 2>&1; echo $? >status) | head -1; grep -x 0 status"
    ))?;
    assert_eq!(figures(&project, "wary-bench")?.len(), 2);
    Ok(())
}

#[test]
fn a_figure_is_found_before_much_other_output() -> Result<()> {
    let project = project()?;
    project.write("number", &format!("78\n{}", "chatter\n".repeat(25_000)))?;
    project.succeeds(BENCH)?;
    assert_eq!(figures(&project, "wary-bench")?[1], 78.0);
    Ok(())
}

#[test]
fn shards_merge_after_more_boots_but_not_after_another_kernel() -> Result<()> {
    let project = project()?;
    let shards = format!("for k in 1 2; do {BENCH} --shard $k/2 --out shard-$k; done");
    let merge = r#""$0" merge shard-1 shard-2"#;
    project.succeeds(&shards)?;
    project.edit("suite", "boots = 1", "boots = 2")?;
    project.succeeds(&shards)?;
    project.edit(
        "shard-1/bench.json",
        r#""timeout": 100"#,
        r#""timeout": 200"#,
    )?;
    project.succeeds(merge)?;
    assert_eq!(figures(&project, "wary-bench")?.len(), 4);

    project.edit("shard-1/bench.json", r#"","arm":"here","#, "<kept>")?;
    project.edit("shard-1/bench.json", r#"","arm":""#, r#"","arm":"0"#)?;
    project.edit("shard-1/bench.json", "<kept>", r#"","arm":"here","#)?;
    says(
        &project.fails(merge)?,
        &["another kernel than the rest of its arm"],
    );
    Ok(())
}

#[test]
fn a_test_may_write_in_its_own_files_and_run_a_bare_script() -> Result<()> {
    let project = project()?;
    project.write("bare", "echo >>\"$1\"; cat \"$1\"")?;
    let bare = project.path("bare").display().to_string();
    project.edit(
        "suite",
        "command = 'cat ",
        &format!("programs = {{ '{bare}' = '' }}\ncommand = 'bare "),
    )?;
    project.edit("suite", "boots = 1", "boots = 2")?;
    says(
        &project.succeeds(&format!("chmod +x bare; {BENCH}"))?,
        &["number has changed"],
    );
    assert_eq!(figures(&project, "wary-bench")?[2..], [12.0; 2]);
    Ok(())
}

/// The first run's cells are made out to be of Phoronix tests, which then cannot run.
#[test]
fn cells_that_cannot_run_now_are_kept_until_their_work_changes() -> Result<()> {
    let project = project()?;
    project.succeeds(BENCH)?;
    let mut earlier: Results = project.results("wary-bench")?;
    let phoronix = "{ name = 'clock', phoronix = 'local/syscall-1.0.0' }, { phoronix = 'pts/*' }";
    let suite =
        format!("format = 1\narms = ['here']\nboots = 1\nhardware_scale = 5\ntests = [{phoronix}]");
    project.write("suite", &suite)?;
    earlier.suite = Suite::parse(&suite)?;
    earlier.found = vec![Case {
        name: "file".into(),
        phoronix: Some("pts/file-1.0.0".into()),
        ..Case::default()
    }];
    project.write("wary-bench/bench.json", &serde_json::to_string(&earlier)?)?;

    let bench = format!("unset WARY_PHORONIX; {BENCH}");
    project.succeeds(&bench)?;
    let now: Results = project.results("wary-bench")?;
    assert_eq!((&now.cells, now.due_cases().count()), (&earlier.cells, 2));

    project.edit("suite", "hardware_scale = 5", "hardware_scale = 6")?;
    says(
        &project.succeeds(&bench)?,
        &["the test \"clock\" has changed"],
    );
    assert_eq!(figures(&project, "wary-bench")?, [0.0; 0]);
    Ok(())
}
