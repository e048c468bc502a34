//! What Arm's activity monitors can say: they have no slots to share out.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Result, ensure};
use serde::Serialize;
use wary_pmu::amu::{self, Amu, CONST_CYCLES, CORE_CYCLES, INSTRUCTIONS, MEMORY_STALLS};
use wary_pmu::group::Group;
use wary_pmu::meter::{self, Event, Reading, Subject};

use super::measure::{Measured, Method};
use crate::output;

const NAMES: [&str; 4] = [CORE_CYCLES, CONST_CYCLES, INSTRUCTIONS, MEMORY_STALLS];

/// By the names of the counters that are usable.
type Readings = BTreeMap<&'static str, Reading>;

pub struct Activity {
    events: Vec<(&'static str, Event)>,
    readings: Readings,
}

impl Activity {
    pub fn new(amu: &Amu) -> Result<Self> {
        let mut events = Vec::new();
        for name in NAMES {
            events.extend(amu.usable(name)?.map(|event| (name, event)));
        }
        ensure!(
            events.first().is_some_and(|(name, _)| *name == CORE_CYCLES),
            "the activity monitors do not count core cycles here: the firmware has left that \
             counter off, or an erratum spoils it"
        );
        Ok(Self {
            events,
            readings: Readings::new(),
        })
    }
}

impl Method for Activity {
    type Meters = Group;
    type Found = Readings;

    fn open(&self, subject: Subject) -> Result<Group, meter::Error> {
        Group::open(subject, &Vec::from_iter(self.events.iter().map(|it| it.1)))
    }

    fn look(&mut self, group: &mut Group, _: bool) -> Result<()> {
        let names = self.events.iter().map(|it| it.0);
        self.readings = names.zip(group.totals()?).collect();
        Ok(())
    }

    fn found(self) -> Result<Readings> {
        Ok(self.readings)
    }
}

/// A figure is absent if its counter is unsupported.
#[derive(Serialize)]
pub struct Report {
    ghz: Option<f64>,
    instructions_per_cycle: Option<f64>,
    /// The share of cycles, from 0 to 1.
    memory_stalled: Option<f64>,
    seconds: f64,
    counts: BTreeMap<&'static str, u64>,
    notes: Vec<String>,
}

impl Report {
    pub fn new(Measured { found, seconds, .. }: Measured<Readings>, level: u8) -> Result<Self> {
        let cycles = found[CORE_CYCLES];
        ensure!(
            cycles.count != 0,
            "nothing was counted: the work did not run, or not on a CPU with activity monitors"
        );
        let ratio = |above: &str, below: &str| {
            let [above, below] = [above, below].map(|name| Some(found.get(name)?.count as f64));
            Some(above? / below.filter(|&it| it > 0.0)?)
        };
        let ghz = ratio(CORE_CYCLES, CONST_CYCLES).zip(amu::constant_hertz());
        let lacking = NAMES.into_iter().filter(|name| !found.contains_key(name));
        let mut notes = Vec::from_iter(lacking.map(|name| {
            format!("{name} is unsupported: the firmware has left it off, or an erratum spoils it.")
        }));
        let counted = (100.0 * cycles.counted_share()).round();
        notes.extend((counted < 100.0).then(|| {
            format!("The work ran on CPUs with these counters for only {counted}% of its time.")
        }));
        notes.extend((level > 1).then(|| "The activity monitors have no deeper level.".into()));
        Ok(Self {
            ghz: ghz.map(|(ratio, hertz)| ratio * hertz as f64 / 1e9),
            instructions_per_cycle: ratio(INSTRUCTIONS, CORE_CYCLES),
            memory_stalled: ratio(MEMORY_STALLS, CORE_CYCLES),
            seconds,
            counts: found.iter().map(|(&name, it)| (name, it.count)).collect(),
            notes,
        })
    }

    pub fn write(&self, out: &mut impl Write) -> Result<()> {
        writeln!(out, "{:.3} s, by the activity monitors", self.seconds)?;
        let rows = [
            ("frequency", self.ghz.map(|it| format!("{it:.3} GHz"))),
            (
                "instructions",
                self.instructions_per_cycle
                    .map(|it| format!("{it:.3} a cycle")),
            ),
            (
                "memory_stalled",
                self.memory_stalled
                    .map(|it| format!("{:.1}% of cycles", 100.0 * it)),
            ),
        ];
        output::table(
            out,
            rows.map(|(name, text)| [name.into(), text.unwrap_or("unknown".into())]),
        )?;
        Ok(self
            .notes
            .iter()
            .try_for_each(|note| writeln!(out, "{note}"))?)
    }
}
