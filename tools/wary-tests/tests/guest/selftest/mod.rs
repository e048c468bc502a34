//! `wary selftest` passes on sound machines, fails on broken ones, and leaves both as they were.

mod broken;
mod sound;
mod traces;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use wary_tests::shell::Shell;

const AS_ROOT: &str = "wary selftest --json";
const AS_USER: &str = "su user -c 'wary selftest --json'";

/// Those that watch a process, and so need a monitor.
const WATCHED: [&str; 2] = ["probes", "honest_loads"];
const UNWATCHED: [&str; 3] = ["monitor", "probes", "honest_loads"];

struct Report(Value);

impl Report {
    /// Runs it, and requires that exactly these checks fail and are skipped, in their order.
    /// A kernel with no twin text must skip that check too.
    fn of(shell: &mut Shell, command: &str, failed: &[&str], skipped: &[&str]) -> Result<Self> {
        let (status, text) = shell.run(command)?;
        println!("{text}");
        let report = Self(text.parse().with_context(|| format!("not JSON: {text}"))?);
        let kernel_skips = report.0["kernel"]["skipped"].to_string();
        let no_twin = (!kernel_skips.contains("thunks")).then_some("twin_text");
        let skipped = Vec::from_iter(skipped.iter().copied().chain(no_twin));
        ensure!(
            report.named("failed") == failed && report.named("skipped") == skipped,
            "{failed:?} should fail and {skipped:?} be skipped:\n{:#}",
            report.0["checks"]
        );
        ensure!(report.named("passed").len() + failed.len() + skipped.len() == 9);
        ensure!(status == i32::from(!failed.is_empty()), "it gave {status}");
        ensure!(report.0["passed"] == failed.is_empty());
        let seconds = report.0["seconds"].as_f64().context("no time")?;
        ensure!(seconds < 60.0, "it took {seconds} s");
        Ok(report)
    }

    fn checks(&self) -> impl Iterator<Item = &Value> {
        self.0["checks"].as_array().into_iter().flatten()
    }

    fn named(&self, result: &str) -> Vec<&str> {
        let checks = self.checks().filter(|it| it["result"] == result);
        checks.filter_map(|it| it["name"].as_str()).collect()
    }

    fn check(&self, name: &str) -> &Value {
        let check = self.checks().find(|it| it["name"] == name);
        check.unwrap_or(&Value::Null)
    }

    fn says(&self, name: &str, words: &str) -> Result<()> {
        let detail = self.check(name)["detail"].as_str().unwrap_or("");
        ensure!(
            detail.contains(words),
            "{name} says {detail:?}, not {words:?}"
        );
        Ok(())
    }
}
