//! `cosched`, on a suite of its own.

use anyhow::Result;
use wary_lab::experiments::cosched::{Policy, Results};
use wary_lab::statistics::cosched::{Figures, rankings};

use crate::project::Project;

const SUITE: &str = r#"
arm = "stock"
cpus = 2
boots = 1
programs = { wary-load = "" }

[[mixes]]
name = "<two>"
setup = "echo 0.2 >long"
jobs = { "it's long" = "sleep $(cat long)", short = "sleep 0.1" }

[survey]
workers = [2]
options = "--slot 20ms"

[survey.jobs]
a = "for _ in $(seq $WORKERS); do wary-load chase --megabytes 12 --steps 99999999 & done; wait"
b = "for _ in $(seq $WORKERS); do wary-load chase --megabytes 12 --steps 99999999 & done; wait"
"#;

#[test]
#[ignore = "slow: six boots"]
fn every_policy_is_timed_and_a_survey_is_ranked() -> Result<()> {
    let project = Project::with(SUITE)?;
    project.succeeds(r#""$0" cosched suite --machine model --out out"#)?;
    let results: Results = project.results("out")?;
    for (policy, seconds, slowdown) in [
        (Policy::Plain, 0.2, 1.0),
        (Policy::Serial, 0.3, 3.0),
        (Policy::Progress, 0.2, 1.0),
    ] {
        let it = Figures::of(&results, "<two>", policy).unwrap();
        assert!(
            (seconds..seconds + 0.1).contains(&it.seconds) && it.joules > Some(0.2),
            "{policy}"
        );
        assert!(
            (it.worst_slowdown.unwrap() / slowdown - 1.0).abs() < 0.1,
            "{policy}"
        );
    }
    assert_eq!(rankings(&results)[0].partitions.len(), 1);
    let page = std::fs::read_to_string(project.path("out/report.html"))?;
    assert!(
        page.contains("Figure 5.3")
            && page.contains("&lt;two&gt;, serial")
            && !page.contains("<two>")
    );
    Ok(())
}
