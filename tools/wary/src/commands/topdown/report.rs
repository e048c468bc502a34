//! The result, as JSON and as text.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use wary_core::text::printable;
use wary_pmu::energy::Joules;
use wary_pmu::meter::PERFORMANCE_CORES;
use wary_pmu::topdown::{Breakdown, Formulas, Share, TOP, Whole};

use super::measure::Measured;
use crate::output;

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    top: BTreeMap<String, f64>,
    formulas: String,
    level: u8,
    seconds: f64,
    /// Whether the kernel's work is counted too.
    kernel: bool,
    multiplexed: bool,
    joules: Option<Joules>,
    nodes: Vec<Share>,
    notes: Vec<String>,
}

impl Report {
    pub fn new(
        formulas: &Formulas,
        level: u8,
        kernel: bool,
        measured: Measured<Breakdown>,
    ) -> Self {
        let Measured {
            found: breakdown,
            seconds,
            joules,
        } = measured;
        let counted = breakdown
            .nodes
            .iter()
            .map(|it| it.counted)
            .fold(1.0, f64::min);
        let unexplored = breakdown.unexplored.join(" or ");
        let notes = [
            (counted < 1.0).then(|| format!("The counters were multiplexed, so these are estimates. One event had only {:.0}% of its time.", (counted * 100.0).floor())),
            (!unexplored.is_empty()).then(|| format!("There was too little time, or no counter, for all that is under {unexplored}.")),
            (!kernel).then(|| "Only user mode is counted: the kernel's work needs root.".into()),
            Path::new(PERFORMANCE_CORES).exists().then(|| "Only the performance cores are counted.".into()),
            joules.err().map(|missing| format!("Energy is left out: {missing}.")),
        ];
        let top = breakdown
            .nodes
            .iter()
            .filter(|it| TOP.contains(&it.name.as_str()));
        Self {
            top: top.map(|it| (it.name.clone(), it.share)).collect(),
            formulas: formulas.name().into(),
            level,
            seconds,
            kernel,
            multiplexed: counted < 1.0,
            joules: joules.ok(),
            nodes: breakdown.nodes,
            notes: notes.into_iter().flatten().collect(),
        }
    }

    pub fn write(&self, out: &mut impl Write) -> Result<()> {
        writeln!(
            out,
            "{:.3} s, by the formulas for {}",
            self.seconds,
            printable(&self.formulas)
        )?;
        let row = |node: &Share| {
            let indent = "  ".repeat(usize::from(node.level) - 1);
            let whole = if node.of == Whole::Slots {
                "slots"
            } else {
                "cycles"
            };
            let open =
                (node.open < 0.9).then(|| format!("seen for {:.0}% of the run", node.open * 100.0));
            let remarks = node
                .matters
                .then(|| "matters".to_owned())
                .into_iter()
                .chain(open);
            [
                format!("{indent}{}", printable(&node.name)),
                format!("{:5.1}% of {whole}", node.share * 100.0),
                Vec::from_iter(remarks).join(", "),
            ]
        };
        output::table(out, self.nodes.iter().map(row))?;
        if let Some(joules) = self.joules {
            writeln!(out, "{}", output::energy(joules))?;
        }
        Ok(self
            .notes
            .iter()
            .try_for_each(|note| writeln!(out, "{}", printable(note)))?)
    }
}
