//! The project's own results, which are also samples of their formats.

use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;
use wary_lab::experiments::demo::Results;
use wary_lab::experiments::sampling;
use wary_lab::report;
use wary_rig::{files, payload};

use crate::WithLab;
use crate::sandbox::{Sandbox, fails, succeeds};

const KEPT: &str = "bench/results";

fn files_under(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(folder).into_iter().flatten();
    entries
        .filter(|it| it.file_type().is_file())
        .map(|it| it.into_path())
}

/// Every kept file that is not raw, by its path in the folder.
fn derived() -> Result<Vec<String>> {
    let folder = payload::checkout()?.join(KEPT);
    let name = |path: PathBuf| Some(path.strip_prefix(&folder).ok()?.to_str()?.to_owned());
    let is_raw = |name: &String| {
        [".json", ".trace.gz", ".md"]
            .iter()
            .any(|it| name.ends_with(it))
    };
    Ok(files_under(&folder)
        .filter_map(name)
        .filter(|it| !is_raw(it))
        .collect())
}

fn copy_of(name: &str) -> Result<Sandbox> {
    let sandbox = Sandbox::empty();
    let kept = payload::checkout()?.join(KEPT).join(name);
    std::os::unix::fs::symlink(kept, sandbox.path("kept"))?;
    sandbox.sh("mkdir copy; cp kept/*.json copy");
    Ok(sandbox)
}

#[test]
fn each_kept_plot_is_what_the_raw_results_give() -> Result<()> {
    let (sandbox, kept) = (Sandbox::empty(), payload::checkout()?.join(KEPT));
    std::os::unix::fs::symlink(&kept, sandbox.path("kept"))?;
    sandbox.sh("cp -r kept/. .; find . -name '*.svg' -delete");
    for command in [
        "report mixed",
        "report detection",
        "report sampling",
        "report cosched",
        "report checkpoints",
        "report pebs",
        "report branches/cannonlake",
        "report branches/icelake",
        "report branches/zen3",
        "compare targets/skylake --baseline off --arm stock --arm wary-perf --plot targets/stock-and-wary.svg",
    ] {
        succeeds(&mut sandbox.lab(command));
    }
    let names = derived()?;
    assert!(!names.is_empty());
    for name in names {
        assert!(name.ends_with(".svg"), "{name} is neither raw nor a plot");
        assert!(
            files::read_text(&kept.join(&name))? == sandbox.read(&name),
            "{name} is stale"
        );
    }
    assert_eq!(Results::read(&kept.join("results.json"))?.failures(), []);
    Ok(())
}

#[test]
fn each_kept_plot_is_shown_by_a_page() -> Result<()> {
    let root = payload::checkout()?;
    let mut pages = files::read_text(&root.join("README.md"))?;
    for page in files_under(&root.join("docs")).filter(|it| it.extension() == Some("md".as_ref())) {
        pages += &files::read_text(&page)?;
    }
    let mut unshown = derived()?;
    unshown.retain(|name| !pages.contains(&format!("{KEPT}/{name})")));
    assert!(unshown.is_empty(), "no page shows {unshown:?}");
    Ok(())
}

#[test]
fn a_failed_sampling_boot_shows_as_text_and_another_format_is_refused() -> Result<()> {
    let sandbox = copy_of("sampling")?;
    let mut results: serde_json::Value = sandbox.read("copy/sampling.json").parse()?;
    let first = results["boots"][0].as_object_mut().unwrap();
    first.remove("finished");
    first.insert("failed".into(), "<b>&".into());
    sandbox.write("copy/sampling.json", &results.to_string());
    let table = succeeds(&mut sandbox.lab("report copy"));
    assert!(
        table.contains("1 failed") && table.contains("n = 2"),
        "{table}"
    );
    assert!(sandbox.read("copy/report.html").contains("&lt;b&gt;&amp;"));

    results["format"] = 2.into();
    sandbox.write("copy/sampling.json", &results.to_string());
    fails(&mut sandbox.lab("report copy"), "it has format 2");
    Ok(())
}

/// Without the reader's checks, which would refuse it.
#[test]
fn a_cost_for_each_of_no_samples_still_draws() -> Result<()> {
    let mut json: serde_json::Value = copy_of("sampling")?.read("copy/sampling.json").parse()?;
    for experiment in ["pmi", "hooks", "lookups", "buffers"] {
        json["suite"][experiment] = serde_json::json!({});
    }
    let mut results: sampling::Results = serde_json::from_str(&json.to_string())?;
    results.suite.reading.samples = 0;
    let files = report::sampling::render(&results)?;
    let plot = files.iter().find(|(name, _)| name == "reading.svg");
    assert!(plot.is_some_and(|(_, bytes)| bytes.len() < 10_000));
    Ok(())
}
