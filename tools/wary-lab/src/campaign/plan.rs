//! Which tasks a run takes, in what order, in which boots and under which seeds.

use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use indexmap::IndexSet;
use wary_rig::files;

use super::{Experiment, Task, TaskOf};

/// The part of a campaign that one run takes. An empty list stands for all.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub arms: Vec<String>,
    pub tests: Vec<String>,
    pub shard: Option<Shard>,
}

#[derive(Clone, Copy, Debug)]
pub struct Shard {
    number: usize,
    count: usize,
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parts = text.split_once('/');
        let parts = parts.and_then(|(number, count)| number.parse().ok().zip(count.parse().ok()));
        let (number, count) = parts.context("a shard is written like 2/8")?;
        ensure!((1..=count).contains(&number), "K must be from 1 to N");
        Ok(Self { number, count })
    }
}

impl Selection {
    /// A test's arms run one after another and in one shard, so that a drift in the host, or a
    /// difference between hosts, reaches them all. They take turns to be first.
    pub(super) fn choose<T: Task>(&self, tasks: &[T]) -> Result<Vec<T>> {
        check("arm", &self.arms, tasks.iter().map(|it| it.arm().into()))?;
        check("test", &self.tests, tasks.iter().map(Task::test))?;
        let groups = tasks.chunk_by(|a, b| (a.test(), a.turn()) == (b.test(), b.turn()));
        let mut chosen = Vec::new();
        let tests = IndexSet::<_>::from_iter(tasks.iter().map(Task::test));
        for arms in groups {
            // Turn by turn, so that more turns move nothing to another shard.
            let test = tests.get_index_of(&arms[0].test()).unwrap_or_default();
            let number = arms[0].turn() as usize * tests.len() + test;
            if self
                .shard
                .is_none_or(|it| number % it.count == it.number - 1)
            {
                let rotated = arms.iter().cycle().skip(arms[0].turn() as usize);
                chosen.extend(rotated.take(arms.len()).cloned());
            }
        }
        chosen.retain(|task| self.has_arm(task) && allows(&self.tests, &task.test()));
        chosen.sort_by_key(Task::turn);
        Ok(chosen)
    }

    pub(super) fn has_arm(&self, task: &impl Task) -> bool {
        allows(&self.arms, task.arm())
    }
}

fn allows(names: &[String], name: &str) -> bool {
    names.is_empty() || names.iter().any(|it| it == name)
}

fn check(what: &str, asked: &[String], known: impl Iterator<Item = String>) -> Result<()> {
    let known = Vec::from_iter(IndexSet::<String>::from_iter(known));
    for name in asked {
        ensure!(
            known.contains(name),
            "the suite has no {what} {name:?}, only {known:?}"
        );
    }
    Ok(())
}

/// Deals out in turn the tasks that share boots, so that those are about equally long.
pub(super) fn boots<E: Experiment>(experiment: &E, due: Vec<TaskOf<E>>) -> Vec<Vec<TaskOf<E>>> {
    let (sharing, alone): (Vec<_>, Vec<_>) =
        (due.into_iter()).partition(|task| experiment.can_share_a_boot(task));
    let count = sharing.len().div_ceil(E::TASKS_IN_A_BOOT);
    let share = |first| Vec::from_iter(sharing.iter().skip(first).step_by(count).cloned());
    let alone = alone.into_iter().map(|task| vec![task]);
    (0..count).map(share).chain(alone).collect()
}

/// No two tasks share one. Arms that did would agree by more than chance, and mislead an A/A control.
pub(super) fn seed(campaign: u32, task: &impl Task) -> u64 {
    let (test, arm, turn) = task.place();
    let hash = files::fingerprint([campaign.to_string(), test, arm, turn.to_string()]);
    u64::from_str_radix(&hash[..12], 16).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::Selection;
    use crate::experiments::bench::Place;

    #[test]
    fn a_tests_arms_run_together_and_take_turns_to_be_first() {
        let mut tasks = Vec::new();
        for (test, boot) in [("a", 1), ("a", 2), ("b", 1), ("b", 2)] {
            tasks.extend(["x", "y", "z"].map(|arm| Place {
                test: test.into(),
                arm: arm.into(),
                boot,
            }));
        }
        let chosen = Selection::default().choose(&tasks).unwrap();
        let order = Vec::from_iter(chosen.iter().map(|it| format!("{}{}", it.test, it.arm)));
        assert_eq!(order.join(" "), "ax ay az bx by bz ay az ax by bz bx");
    }
}
