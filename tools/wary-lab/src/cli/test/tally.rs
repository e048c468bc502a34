//! Counts what passed, failed and was skipped.

use std::fmt;

use super::show;

#[derive(Debug, Default)]
pub struct Tally {
    pub passed: usize,
    pub failed: Vec<String>,
    /// Each with its reason.
    pub skipped: Vec<String>,
}

impl Tally {
    pub fn record(&mut self, name: &str, result: wary_rig::Result<()>) -> bool {
        match &result {
            Ok(()) => {
                show(format!("check {name} ... ok"));
                self.passed += 1;
            }
            Err(error) => {
                show(format!("check {name} ... FAILED\n{error}"));
                self.failed.push(name.into());
            }
        }
        result.is_ok()
    }

    /// Takes in the counts for another version of Linux.
    pub fn add(&mut self, other: Self, version: &str) {
        let mark = |name: String| format!("[{version}] {name}");
        self.passed += other.passed;
        self.failed.extend(other.failed.into_iter().map(mark));
        self.skipped.extend(other.skipped.into_iter().map(mark));
    }

    /// Counts a line of Rust's test harness, if it is a verdict.
    pub fn count(&mut self, line: &str) {
        let Some((name, verdict)) = line
            .strip_prefix("test ")
            .and_then(|rest| rest.split_once(" ... "))
        else {
            return;
        };
        if verdict == "ok" {
            self.passed += 1;
        } else if verdict == "FAILED" {
            self.failed.push(name.into());
        } else if let Some(reason) = verdict.strip_prefix("ignored") {
            let reason = reason.strip_prefix(", ").unwrap_or("ignored");
            self.skipped
                .push(format!("{name}: {reason} (--full runs it)"));
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for test in &self.skipped {
            writeln!(formatter, "skipped: {test}")?;
        }
        for test in &self.failed {
            writeln!(formatter, "failed: {test}")?;
        }
        let (failed, skipped) = (self.failed.len(), self.skipped.len());
        write!(
            formatter,
            "{} passed, {failed} failed, {skipped} skipped",
            self.passed
        )
    }
}

#[cfg(test)]
mod tests {
    use super::Tally;

    #[test]
    fn verdicts_are_counted_and_other_lines_are_not() {
        let mut tally = Tally::default();
        for line in [
            "test a::b ... ok",
            "test c ... FAILED",
            "test d ... ignored, slow: builds a kernel",
            "test e has been running for over 60 seconds",
            "test result: ok. 9 passed; 0 failed",
        ] {
            tally.count(line);
        }
        let expected = "skipped: d: slow: builds a kernel (--full runs it)\n\
                        failed: c\n1 passed, 1 failed, 1 skipped";
        assert_eq!(tally.to_string(), expected);

        let mut both = Tally::default();
        both.count("test e ... ok");
        both.add(tally, "next");
        let text = both.to_string();
        assert!(text.ends_with("failed: [next] c\n2 passed, 1 failed, 1 skipped"));
    }
}
