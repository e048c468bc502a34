//! The head of the results of an experiment that boots a single arm, with counters.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wary_rig::{Boot, Identity, Machine, files};

use crate::campaign::programs::{self, Programs};
use crate::campaign::{Entry, Request, Results, Task};
use crate::formats::results::{Setup, System};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Guests {
    pub lab_version: String,
    #[serde(flatten)]
    pub setup: Setup,
    pub image_sha256: String,
    /// Absent if the user supplied the image.
    pub built_from: Option<Identity>,
    pub programs_sha256: BTreeMap<String, String>,
    /// Of the model, the arm, the suite, and the files that every guest gets.
    pub inputs_sha256: String,
    /// What a guest said of itself.
    pub system: Option<System>,
}

impl Guests {
    pub fn check_machine(machine: Machine) -> Result<()> {
        ensure!(
            matches!(machine, Machine::Model | Machine::Kvm),
            "this needs a guest with counters: choose model or kvm"
        );
        Ok(())
    }

    /// `bare` is a boot with no task in it.
    pub(super) fn describe(
        request: &Request,
        bare: &Boot,
        programs: &Programs,
        suite: &impl Serialize,
    ) -> Result<Self> {
        let Request { lab, setup, .. } = request;
        let model = (setup.machine == Machine::Model).then(|| lab.model(setup.cpu.as_deref()));
        let (model, _) = model.transpose()?.unwrap_or_default();
        let programs_sha256 = programs::hashes(lab, programs)?;
        let (key, image) = (lab.key(bare)?, lab.image(bare)?);
        let inputs = [model, key.arm, key.work, serde_json::to_string(suite)?];
        Ok(Self {
            lab_version: env!("CARGO_PKG_VERSION").into(),
            setup: setup.clone(),
            image_sha256: image.sha256,
            built_from: image.built_from,
            programs_sha256,
            inputs_sha256: files::fingerprint(inputs),
            system: None,
        })
    }

    fn check_same(&self, other: &Self) -> Result<()> {
        ensure!(
            self.image_sha256 == other.image_sha256,
            "they ran different kernels"
        );
        ensure!(
            self.programs_sha256 == other.programs_sha256,
            "they ran different programs"
        );
        ensure!(
            self.inputs_sha256 == other.inputs_sha256,
            "they differ in their suite, their arm, their files or the model"
        );
        Ok(())
    }
}

type EntryOf<R> = Entry<<R as OfOneArm>::Task, <R as OfOneArm>::Finding>;

/// Results whose head is [`Guests`]. An item of the same name means what it does in [`Results`].
pub trait OfOneArm: Clone + Serialize + DeserializeOwned + Send {
    type Task: Task;
    type Finding: Clone + PartialEq + Send;

    const FILE: &'static str;
    const ATTACHMENTS: Option<&'static str> = None;

    fn parts(&self) -> (&Guests, &[EntryOf<Self>]);

    fn parts_mut(&mut self) -> (&mut Guests, &mut Vec<EntryOf<Self>>);

    fn check(&self) -> Result<()>;

    /// Whether the task's guest may stand for all in the head, once that has one.
    fn is_typical(_: &Self::Task) -> bool {
        true
    }
}

impl<R: OfOneArm> Results for R {
    type Task = R::Task;
    type Finding = R::Finding;

    const FILE: &'static str = R::FILE;
    const ATTACHMENTS: Option<&'static str> = R::ATTACHMENTS;

    fn setup(&self) -> &Setup {
        &self.parts().0.setup
    }

    fn entries(&self) -> &[EntryOf<R>] {
        self.parts().1
    }

    fn entries_mut(&mut self) -> &mut Vec<EntryOf<R>> {
        self.parts_mut().1
    }

    fn check(&self) -> Result<()> {
        OfOneArm::check(self)
    }

    fn add_system(&mut self, task: &R::Task, system: System) -> Result<()> {
        let known = &mut self.parts_mut().0.system;
        if known.is_none() || R::is_typical(task) {
            *known = Some(system);
        }
        Ok(())
    }

    fn adopt(&mut self, earlier: &Self, _: &R::Task) -> Result<()> {
        (self.parts_mut().0.system).clone_from(&earlier.parts().0.system);
        Ok(())
    }

    fn join_head(&mut self, other: &Self) -> Result<()> {
        let (ours, theirs) = (self.parts_mut().0, other.parts().0);
        ours.system = ours.system.take().or(theirs.system.clone());
        ours.check_same(theirs)
    }
}
