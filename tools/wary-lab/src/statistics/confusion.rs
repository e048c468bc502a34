//! What was started, against what the kernel took it for.

use crate::experiments::demo::{Observation, Results};
use crate::formats::results::Label;

#[derive(Clone, Debug, Default)]
pub struct Confusion {
    counts: [[usize; 3]; 3],
    /// Of the runs with no verdict. Absent under a rule that has no guards.
    guarded: Option<[usize; 3]>,
    failed: [usize; 3],
}

/// What came of a run that finished.
#[derive(Clone, Copy)]
pub struct Answer {
    pub judged: Label,
    /// Absent under a rule that has no guards.
    pub guarded: Option<bool>,
}

pub struct Column {
    pub name: &'static str,
    pub count: usize,
    /// Absent for a guard, which neither accuses nor clears.
    pub is_right: Option<bool>,
}

impl Confusion {
    /// Of the demo's results.
    pub fn of(results: &Results) -> Self {
        let runs = results.runs().map(|(_, run)| run);
        let answer = |seen: &Observation| Answer {
            judged: seen.judged(),
            guarded: seen.guards.map(|guards| guards > 0),
        };
        runs.map(|run| (run.label, run.attempt.finished().map(answer)))
            .collect()
    }

    /// Each finished run is in one column.
    pub fn row(&self, started: Label) -> Vec<Column> {
        let guarded = self.guarded.map(|counts| counts[started as usize]);
        let names = Label::ALL.into_iter().zip(["none", "direct", "indirect"]);
        let mut row = Vec::from_iter(names.map(|(judged, name)| Column {
            name,
            count: self.count(started, judged),
            is_right: Some(started == judged),
        }));
        if let Some(count) = guarded {
            row[0].count -= count;
            let (name, is_right) = ("guarded", None);
            row.insert(
                1,
                Column {
                    name,
                    count,
                    is_right,
                },
            );
        }
        row
    }

    pub fn count(&self, started: Label, judged: Label) -> usize {
        self.counts[started as usize][judged as usize]
    }

    /// Runs that did not finish, which are in no other count.
    pub fn failed(&self, started: Label) -> usize {
        self.failed[started as usize]
    }

    pub fn finished(&self, started: Label) -> usize {
        self.counts[started as usize].iter().sum()
    }

    /// For either reason.
    pub fn suspected(&self, started: Label) -> usize {
        self.finished(started) - self.count(started, Label::Benign)
    }
}

/// Each run's label, and its answer if it finished.
impl FromIterator<(Label, Option<Answer>)> for Confusion {
    fn from_iter<T: IntoIterator<Item = (Label, Option<Answer>)>>(runs: T) -> Self {
        let mut matrix = Self::default();
        for (started, answer) in runs {
            let Some(Answer { judged, guarded }) = answer else {
                matrix.failed[started as usize] += 1;
                continue;
            };
            matrix.counts[started as usize][judged as usize] += 1;
            if let Some(guarded) = guarded {
                matrix.guarded.get_or_insert_default()[started as usize] +=
                    usize::from(guarded && judged == Label::Benign);
            }
        }
        matrix
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guard_has_a_column_only_where_no_verdict_followed() {
        let row = |answers: &[(Label, Option<bool>)]| {
            let run = |&(judged, guarded)| (Label::Direct, Some(Answer { judged, guarded }));
            let row = Confusion::from_iter(answers.iter().map(run)).row(Label::Direct);
            Vec::from_iter(row.iter().map(|it| format!("{} {}", it.name, it.count))).join(", ")
        };
        let (none, direct) = (Label::Benign, Label::Direct);
        assert_eq!(
            row(&[
                (none, Some(false)),
                (none, Some(true)),
                (direct, Some(true))
            ]),
            "none 1, guarded 1, direct 1, indirect 0"
        );
        assert_eq!(row(&[(none, None)]), "none 1, direct 0, indirect 0");
    }
}
