//! The top-down formulas' events agree with Linux's pmu-events data, on every CPU that gets them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use regex_lite::Regex;
use serde_json::Value;
use wary_pmu::meter::Event;
use wary_pmu::topdown::Formulas;
use wary_rig::{Lab, Snapshot};

use crate::sandbox::Sandbox;

const DATA: &str = "tools/perf/pmu-events/arch/x86";

/// Each event's selector, by its name as a formula writes it.
fn published(folder: &Path) -> Result<BTreeMap<String, u64>> {
    let mut events = BTreeMap::new();
    for file in fs::read_dir(folder)? {
        let list: Value = serde_json::from_slice(&fs::read(file?.path())?)?;
        for event in list.as_array().into_iter().flatten() {
            let text = |key| event[key].as_str().unwrap_or_default();
            let number = |key| match text(key).strip_prefix("0x") {
                Some(hex) => u64::from_str_radix(hex, 16).unwrap_or(0),
                None => text(key).parse().unwrap_or(0),
            };
            let code = number("EventCode") & 0xFF | number("EventCode") >> 8 << 32;
            let select = code
                | number("UMask") << 8
                | number("EdgeDetect") << 18
                | number("CounterMask") << 24;
            if ["", "cpu_core"].contains(&text("Unit")) {
                events.insert(text("EventName").to_lowercase().replace('.', "_"), select);
            }
        }
    }
    Ok(events)
}

#[test]
fn every_formulas_events_are_those_of_pmu_events() -> Result<()> {
    let sandbox = Sandbox::empty();
    Snapshot::patched(&Lab::open()?)?.copy(&[DATA], &sandbox.path(""))?;
    let map = sandbox.read(&format!("{DATA}/mapfile.csv"));
    let row = |line: &str| {
        let fields = Vec::from_iter(line.split(','));
        Some((
            Regex::new(&format!("^(?:{})(-5)?$", fields[0])).ok()?,
            fields.get(2)?.to_string(),
        ))
    };
    let rows = Vec::from_iter(map.lines().filter_map(row));
    let (mut checked, mut wrong) = (BTreeSet::new(), Vec::new());
    for (vendor, family) in [
        ("GenuineIntel", 6),
        ("AuthenticAMD", 0x19),
        ("AuthenticAMD", 0x1a),
    ] {
        for model in 0..256 {
            let Ok(formulas) = Formulas::of_cpu(vendor, family, model, true) else {
                continue;
            };
            // perf's map has no row for these, which amd.c knows as Zen 5.
            let model = match (family, model) {
                (0x1a, 0xd0..=0xd7) => 0,
                _ => model,
            };
            let id = format!("{vendor}-{family}-{model:X}-5");
            let (_, folder) = rows.iter().find(|(ids, _)| ids.is_match(&id)).context(id)?;
            if !checked.insert((formulas.name().to_owned(), folder)) {
                continue;
            }
            let events = published(&sandbox.path(&format!("{DATA}/{folder}")))?;
            for (name, event) in formulas.events() {
                // A name that ends like `_c4` adds a counter mask.
                let masked = name.rsplit_once("_c").and_then(|(name, mask)| {
                    Some(events.get(name)? | mask.parse::<u64>().ok()? << 24)
                });
                if events.get(name).copied().or(masked).map(Event::Raw) != Some(event) {
                    wrong.push(format!("{folder}: {name}"));
                }
            }
        }
    }
    assert_eq!(wrong, [""; 0]);
    assert!(checked.len() >= 12, "{checked:?}");
    Ok(())
}
