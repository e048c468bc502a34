//! Puts measured costs into one of the model's CPU files, as in vm/cpus.

use toml_edit::{DocumentMut, InlineTable, Item, TableLike, Value, value};

use super::Measured;
use crate::{Error, Result};

/// The first name to try for the new entry under `[sources]`.
const SOURCE: &str = "doctor";

/// A CPU file whose other figures, and whose comments, are kept.
pub struct CpuFile(DocumentMut);

impl CpuFile {
    pub fn parse(text: &str) -> Result<Self> {
        let document = text.parse::<DocumentMut>();
        let mut file = Self(document.map_err(|error| Error::CpuFile(error.to_string()))?);
        if file.0.get("format").and_then(Item::as_integer) != Some(1) {
            return Err(Error::CpuFile("it has no `format = 1`".into()));
        }
        file.table("sources")?;
        file.table("costs")?;
        Ok(file)
    }

    fn table(&mut self, name: &str) -> Result<&mut dyn TableLike> {
        let table = self.0.get_mut(name).and_then(Item::as_table_like_mut);
        table.ok_or_else(|| Error::CpuFile(format!("it has no [{name}]")))
    }

    /// The file's new text. `machine` says where the costs were measured.
    pub fn with(mut self, measured: &Measured, machine: &str) -> Result<String> {
        let sources = self.table("sources")?;
        // Figures that are not replaced may still name an earlier measurement.
        let mut name = SOURCE.to_owned();
        for number in 2.. {
            if !sources.contains_key(&name) {
                break;
            }
            name = format!("{SOURCE}-{number}");
        }
        let ghz = measured.core_ghz;
        let source = format!("Measured in user mode by `wary doctor`, at {ghz} GHz on {machine}");
        sources.insert(&name, value(source));

        let costs = self.table("costs")?;
        for (key, cycles) in [
            ("lfence", measured.lfence),
            ("mfence", measured.mfence),
            ("verw", measured.verw),
            ("rdtsc", measured.rdtsc),
            ("cpuid", measured.cpuid),
            ("rdpmc", measured.rdpmc),
        ] {
            let Some(cycles) = cycles else { continue };
            // The model adds a cost to the one cycle that every instruction takes.
            let added = (cycles.round() as i64 - 1).max(0);
            let figure = [
                ("value", Value::from(added)),
                ("source", Value::from(&name)),
            ];
            costs.insert(key, value(InlineTable::from_iter(figure)));
        }
        let head = format!("# Only the costs whose source is \"{name}\" are of the measured CPU.");
        Ok(format!("{head}\n{}", self.0))
    }
}
