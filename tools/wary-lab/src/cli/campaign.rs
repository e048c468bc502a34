//! What the commands that run a campaign share.

use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Result, bail};
use wary_lab::campaign::{self, Experiment, Failure, Folder, Request, Selection, Shard};
use wary_lab::formats::results::Setup;
use wary_lab::report::plain;
use wary_lab::statistics::detection::Study;
use wary_rig::{Lab, Machine, say};

use super::show::{self, Shown};
use super::source::{Source, follow_cpu};

#[derive(clap::Args)]
pub struct Campaign {
    /// [default: kvm where it opens and offers counters that the arms can use, else model]
    #[arg(long, value_parser = super::vm::machine_parser())]
    pub machine: Option<Machine>,
    /// On the model, a file's stem in vm/cpus or a file of your own; on kvm, QEMU's -cpu
    #[arg(long, value_name = "NAME")]
    cpu: Option<String>,
    /// Changes every boot's seed, for a fresh sample
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u32,
    /// Guests to run at once [default: on the model one a core, up to 4; else 1]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    pub source: Source,
}

#[derive(clap::Args)]
pub struct Sharding {
    /// Run only the Kth of N parts, for `merge` to join
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
}

impl Sharding {
    pub fn selection(&self) -> Selection {
        Selection {
            shard: self.shard,
            ..Selection::default()
        }
    }
}

impl Campaign {
    /// For an experiment that also runs on Arm.
    pub fn lab_for_any_cpu(&mut self) -> Result<Lab> {
        follow_cpu(self.source.lab()?, self.cpu.as_deref(), &mut self.machine)
    }

    /// Chooses a machine on which these arms work, and says which.
    pub fn request(&self, lab: Lab, arms: &[String], selection: Selection) -> Result<Request> {
        let arms = arms.iter().map(|name| lab.arm(name));
        let arms = arms.collect::<Result<Vec<_>, _>>()?;
        Ok(Request {
            lab,
            setup: Setup {
                machine: Machine::choose(self.machine, &arms)?,
                cpu: self.cpu.clone(),
                seed: self.seed,
            },
            selection,
            jobs: self.jobs,
        })
    }
}

/// Runs an experiment into `out`, and shows all that is there.
pub fn run<E: Experiment<Results: Shown>>(
    experiment: &E,
    request: &Request,
    out: &Path,
    detection: Option<&Study>,
) -> Result<()> {
    let folder = Folder::claim(out, E::Results::drawn())?;
    let (results, failures) = campaign::run(experiment, request, &folder)?;
    let shown = (results.view(out, detection)).and_then(|view| show::publish(&view, &folder));
    // Where nothing finished there is little to show, and the first failure says why.
    conclude(&failures, E::TASKS).and(shown)
}

pub fn conclude(failures: &[Failure], tasks: &str) -> Result<()> {
    let Some(first) = failures.first() else {
        return Ok(());
    };
    say!("{}:", plain(&first.task));
    for line in first.reason.lines() {
        say!("  {}", plain(line));
    }
    bail!(
        "{} {tasks} failed: the results say why, and the same command tries them again",
        failures.len()
    )
}
