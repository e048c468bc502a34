//! Times a suite of tests on several arms, one test to a boot.

mod carried;
mod head;
mod phoronix;
mod reading;
mod results;
mod steps;
mod suite;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indexmap::{IndexMap, IndexSet};
use wary_rig::steps::Answers;
use wary_rig::{Boot, Flavour, Machine};

pub use self::phoronix::Phoronix;
use self::results::Image;
pub use self::results::{ArmRecord, Cell, Measured, Model, Place, Results};
pub use self::suite::{Case, Suite};
use crate::campaign::{Experiment, Request, programs};
use crate::formats::versioned::FORMAT;

/// Far more than a boot needs, because the host may be busy.
const USUAL_TIMEOUT: u32 = 1800;

pub struct Bench<'a> {
    request: &'a Request,
    phoronix: Option<Phoronix>,
    /// With nothing of any test or arm in it yet.
    blank: Results,
    saves_a_build: bool,
}

impl<'a> Bench<'a> {
    /// Refuses what a user may have mistyped, before anything is built.
    pub fn new(
        request: &'a Request,
        suite_name: &str,
        suite: Suite,
        phoronix: Option<Phoronix>,
    ) -> Result<Self> {
        let Request { lab, setup, .. } = request;
        check_machine(request)?;
        for arm in &suite.arms {
            let (arch, cmdline) = (lab.target().arch, lab.arm(arm)?.cmdline);
            // The kernel would stay stock, and be timed under wary's name.
            ensure!(
                arch.can_detect || !cmdline.split(' ').any(|word| word == "wary=detect"),
                "the arm {arm} needs detect mode, which {0} lacks: take wary-strict, as the suite {0} does",
                arch.name
            );
        }
        let model = (setup.machine == Machine::Model).then(|| lab.model(setup.cpu.as_deref()));
        let found = phoronix.iter().flat_map(|it| it.cases_for(&suite));
        let found = Vec::from_iter(found);
        let left_out = suite.tests.iter().chain(&found).filter_map(|case| {
            let reason = why_left_out(case, setup.machine, phoronix.as_ref())?;
            Some((case.name.clone(), reason.into()))
        });
        let blank = Results {
            format: FORMAT,
            lab_version: env!("CARGO_PKG_VERSION").into(),
            suite_name: suite_name.into(),
            setup: setup.clone(),
            model: (model.transpose()?).map(|(sha256, assumed)| Model { sha256, assumed }),
            left_out: left_out.collect(),
            suite,
            found,
            programs_sha256: BTreeMap::new(),
            packages: BTreeMap::new(),
            arms: BTreeMap::new(),
            cells: Vec::new(),
        };
        Ok(Self {
            request,
            phoronix,
            blank,
            saves_a_build: false,
        })
    }

    /// Boots the patched kernel with `wary=off` for an unpatched arm.
    #[must_use]
    pub fn saving_a_build(mut self) -> Self {
        self.saves_a_build = true;
        self
    }

    fn case(&self, place: &Place) -> Result<&Case> {
        let case = self.blank.case(&place.test);
        case.with_context(|| format!("the suite has no place for {place}"))
    }

    /// Absent if the user supplied the image.
    fn flavour(&self, arm: &str) -> Result<Option<Flavour>> {
        Ok(match self.request.lab.arm(arm)?.kernel {
            Some(Flavour::Unpatched) if self.saves_a_build => Some(Flavour::Guest),
            flavour => flavour,
        })
    }

    fn arm_boot(&self, arm: &str) -> Result<Boot> {
        let flavour = self.flavour(arm)?.into_iter();
        Ok(flavour.fold(self.request.boot(arm), Boot::flavour))
    }

    fn arm_record(&self, arm: &str) -> Result<ArmRecord> {
        let Request { lab, setup, .. } = self.request;
        let image = || -> Result<Image> {
            let image = lab.image(&self.arm_boot(arm)?)?;
            Ok(Image {
                sha256: image.sha256,
                build: self.flavour(arm)?.zip(image.built_from),
            })
        };
        Ok(ArmRecord {
            cmdline: lab.arm(arm)?.cmdline,
            image: (setup.machine != Machine::Host).then(image).transpose()?,
            system: None,
        })
    }
}

impl Experiment for Bench<'_> {
    type Results = Results;

    fn tasks(&self) -> Vec<Place> {
        let Suite { arms, boots, .. } = &self.blank.suite;
        let mut places = Vec::new();
        for case in self.blank.cases() {
            for boot in 1..=*boots {
                places.extend(arms.iter().map(|arm| Place {
                    test: case.name.clone(),
                    arm: arm.clone(),
                    boot,
                }));
            }
        }
        places
    }

    fn can_run(&self, place: &Place) -> bool {
        self.blank.due_cases().any(|case| case.name == place.test)
    }

    fn prepare(&self, chosen: &[Place]) -> Result<Results> {
        let (lab, mut results) = (&self.request.lab, self.blank.clone());
        let tests = IndexMap::<_, _>::from_iter(chosen.iter().map(|it| (&it.test, it)));
        for (test, place) in tests {
            let mut prepare = || -> Result<String> {
                let versions = programs::install(lab, &self.case(place)?.all_programs())?;
                results.packages.extend(versions);
                Ok(lab.key(&self.boot(std::slice::from_ref(place))?)?.work)
            };
            let hash = prepare().with_context(|| format!("cannot prepare the test {test:?}"))?;
            results.programs_sha256.insert(test.clone(), hash);
        }
        for arm in IndexSet::<_>::from_iter(chosen.iter().map(|it| &it.arm)) {
            results.arms.insert(arm.clone(), self.arm_record(arm)?);
        }
        Ok(results)
    }

    fn boot(&self, places: &[Place]) -> Result<Boot> {
        let case = self.case(&places[0])?;
        let timeout = Duration::from_secs(case.timeout.unwrap_or(USUAL_TIMEOUT).into());
        let mut boot = self.arm_boot(&places[0].arm)?.deadline(timeout);
        boot = case.memory.into_iter().fold(boot, Boot::memory_mb);
        boot = case.cpus.into_iter().fold(boot, Boot::cpus);
        let size = self.blank.size_of(case);
        let lab = &self.request.lab;
        boot = carried::programs_and_files(lab, boot.with("wary-counts"), case)?;
        if !case.data.is_empty() && boot.machine() == Machine::Model {
            boot = boot.copy(carried::data(lab, case)?, steps::DATA);
        }
        steps::add(boot.room_for_files(), case, size, self.phoronix.as_ref())
    }

    fn read(
        &self,
        _: usize,
        place: &Place,
        answers: &Answers,
    ) -> Result<(Measured, Option<Vec<u8>>)> {
        Ok((reading::read(answers, self.case(place)?)?, None))
    }
}

fn check_machine(request: &Request) -> Result<()> {
    let machine = request.setup.machine;
    ensure!(
        machine != Machine::Tcg,
        "times on the machine tcg mean nothing: choose model, kvm or host"
    );
    if machine == Machine::Host {
        let [arm] = &request.selection.arms[..] else {
            bail!("the machine host is one arm at a time: name it with --arm");
        };
        ensure!(request.setup.cpu.is_none(), "--cpu is for guests");
        ensure!(
            request.jobs.is_none_or(|jobs| jobs.get() == 1),
            "tests on the host run one at a time"
        );
        request.lab.arm(arm)?.check_host()?;
    }
    Ok(())
}

fn why_left_out<'a>(
    case: &'a Case,
    machine: Machine,
    phoronix: Option<&Phoronix>,
) -> Option<&'a str> {
    let on_host = machine == Machine::Host;
    Some(match (case.phoronix.as_deref(), phoronix) {
        (Some(_), None) => "it needs a copy of the Phoronix Test Suite, which --phoronix names",
        (Some("pts/*"), Some(phoronix)) if phoronix.installed().is_empty() => "none is installed",
        _ if on_host && case.uses_probes() => "probes run only in the lab's guests",
        _ if on_host && !case.beside.is_empty() => "commands beside a test run only in guests",
        _ => case.left_out.as_ref()?,
    })
}
