//! The one engine under `demo`, `bench` and every other campaign.
//!
//! It owns the keys, the lock, resuming, shards, progress and saving. An [`Experiment`] only says
//! which boots to make and how to read one.

mod folder;
mod plan;
pub mod programs;
mod results;
mod resume;
mod run;

use anyhow::Result;
use wary_rig::Boot;
use wary_rig::steps::Answers;

pub use self::folder::Folder;
pub use self::plan::{Selection, Shard};
pub use self::results::{Entry, Key, Results, Task, one_a_line};
pub use self::run::{Failure, Request, run};

pub type TaskOf<E> = <<E as Experiment>::Results as Results>::Task;
pub type FindingOf<E> = <<E as Experiment>::Results as Results>::Finding;

pub trait Experiment: Sync {
    type Results: Results;

    /// What the tasks are called, in the plural.
    const TASKS: &'static str = "boots";
    const TASKS_IN_A_BOOT: usize = 1;
    /// Whether a boot proves nothing unless wary's monitor ran.
    const NEEDS_MONITOR: bool = false;

    /// All that the suite lists: test by test, then turn by turn, then arm by arm.
    fn tasks(&self) -> Vec<TaskOf<Self>>;

    /// False for a task that cannot run here. It keeps its place, so that all hosts deal shards alike.
    fn can_run(&self, _task: &TaskOf<Self>) -> bool {
        true
    }

    /// False for a task that would change what others in its boot find.
    fn can_share_a_boot(&self, _task: &TaskOf<Self>) -> bool {
        true
    }

    /// Installs and builds what these tasks need, and returns results with no entry yet.
    fn prepare(&self, chosen: &[TaskOf<Self>]) -> Result<Self::Results>;

    /// The boot that does these tasks. The engine adds its seed, and the proof of its arm.
    fn boot(&self, tasks: &[TaskOf<Self>]) -> Result<Boot>;

    /// Reads the task that was at `index` in its boot, with the contents of its [`Task::attachment`].
    fn read(
        &self,
        index: usize,
        task: &TaskOf<Self>,
        answers: &Answers,
    ) -> Result<(FindingOf<Self>, Option<Vec<u8>>)>;
}
