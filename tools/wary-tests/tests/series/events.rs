//! The kernel's event tables agree with its own pmu-events data, and the tool's with the kernel's.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;
use wary_pmu::cpu_events;
use wary_rig::{Lab, Snapshot};

use crate::sandbox::Sandbox;

const TABLES: &str = "arch/x86/kernel/wary/events.c";
const MODELS: &str = "arch/x86/include/asm/intel-family.h";
const DATA: &str = "tools/perf/pmu-events/arch/x86";
/// No one event of AMD's has this meaning.
const FROM_MEMORY: &str = "Demand fills from near or far memory";

/// Each code, with the name in its comment.
fn table(source: &str, name: &str) -> Vec<(u16, String)> {
    let (_, rest) = source.split_once(&format!(" {name}_codes[")).unwrap();
    let (_, rest) = rest.split_once('\n').unwrap();
    let row = |line: &str| {
        let (code, comment) = line.split_once("= 0x")?.1.split_once(",\t/* ")?;
        Some((
            u16::from_str_radix(code, 16).ok()?,
            comment.strip_suffix(" */")?.into(),
        ))
    };
    rest.lines().map_while(row).collect()
}

/// Each event's code, and the counters that take it.
fn published(folder: &Path) -> Result<BTreeMap<String, (u16, String)>> {
    let mut events = BTreeMap::new();
    for file in fs::read_dir(folder)? {
        let list: Value = serde_json::from_slice(&fs::read(file?.path())?)?;
        for event in list.as_array().into_iter().flatten() {
            let text = |key| event[key].as_str().unwrap_or_default();
            let hex = |key| u8::from_str_radix(text(key).trim_start_matches("0x"), 16);
            let mask = if text("UMask").is_empty() {
                Ok(0)
            } else {
                hex("UMask")
            };
            if let (Ok(select), Ok(mask), "" | "cpu_core") = (hex("EventCode"), mask, text("Unit"))
            {
                let code = u16::from_be_bytes([mask, select]);
                events.insert(text("EventName").into(), (code, text("Counter").into()));
            }
        }
    }
    Ok(events)
}

/// Those of pmu-events that perf takes for this CPU.
fn folders(sandbox: &Sandbox, (vendor, family, model): (&str, u32, u32)) -> Result<Vec<String>> {
    // perf has no list for Cannon Lake, whose core descends from Skylake's.
    let model = if (family, model) == (6, 0x66) {
        0x5e
    } else {
        model
    };
    // perf takes the first line that matches. Steppings 4 and 7 differ only on Skylake's server.
    let script = format!(
        "for stepping in 4 7; do awk -F, -v cpu={vendor}-{family}-{model:X}-$stepping \
         '{{ gsub(/\\[\\[:xdigit:\\]\\]/, \"[0-9A-F]\") }} cpu ~ \"^\" $1 \"(-.)?$\" {{ print $3; exit }}' \
         {DATA}/mapfile.csv; done | uniq >folders"
    );
    sandbox.sh(&script);
    let folders = fs::read_to_string(sandbox.path("folders"))?;
    assert!(!folders.is_empty(), "perf does not know model {model:x}");
    Ok(folders.lines().map(String::from).collect())
}

/// Its vendor, family and model.
type Cpu = (&'static str, u32, u32);

/// Each CPU that `source` matches, with the name of its table.
fn matches<'a>(source: &'a str, models: &str) -> Result<Vec<(Cpu, &'a str)>> {
    let lines = source
        .lines()
        .filter(|line| line.starts_with("\tX86_MATCH_"));
    let entry = |line: &'a str| {
        let mut words = line
            .split(['(', ',', '&', ')'])
            .map(str::trim)
            .filter(|it| !it.is_empty());
        let cpu = match words.nth(1).unwrap() {
            "X86_FEATURE_ZEN1" => (cpu_events::AMD, 0x17, 0x01),
            "X86_FEATURE_ZEN2" => (cpu_events::AMD, 0x17, 0x31),
            "X86_FEATURE_ZEN3" => (cpu_events::AMD, 0x19, 0x01),
            "X86_FEATURE_ZEN4" => (cpu_events::AMD, 0x19, 0x11),
            "X86_FEATURE_ZEN5" => (cpu_events::AMD, 0x1a, 0x02),
            name => {
                let (_, rest) = models
                    .split_once(&format!("#define {name}\t"))
                    .context(name.to_owned())?;
                let (_, number) = rest.split_once("IFM(6, 0x").unwrap();
                (cpu_events::INTEL, 6, u32::from_str_radix(&number[..2], 16)?)
            }
        };
        Ok((cpu, words.next().unwrap().trim_end_matches("_codes")))
    };
    lines.map(entry).collect()
}

fn check(
    sandbox: &Sandbox,
    codes: &[(u16, String)],
    (vendor, family, model): (&str, u32, u32),
) -> Result<()> {
    let ours = Vec::from_iter(codes.iter().map(|(code, _)| *code));
    assert_eq!(
        cpu_events::codes(vendor, family, model),
        Some(&*ours),
        "{model:x}"
    );
    for folder in folders(sandbox, (vendor, family, model))? {
        let events = published(&sandbox.path(DATA).join(&folder))?;
        for (code, name) in codes {
            let is_part = |other: &str| match name.as_str() {
                FROM_MEMORY => {
                    other.contains("_from_sys.")
                        && ["dram", "mem_io"].iter().any(|it| other.contains(it))
                        && !other.contains("_pf_")
                        && !other.contains("_any_")
                }
                "l2_cache_accesses_from_dc_misses" if folder == "amdzen4" => {
                    other == "l2_request_g1.all_dc"
                }
                "l2_dtlb_misses" if folder == "amdzen4" => other == "ls_l1_d_tlb_miss.all_l2_miss",
                name => other == name,
            };
            let parts = Vec::from_iter(
                events
                    .iter()
                    .filter(|(other, _)| is_part(other))
                    .map(|(_, it)| it),
            );
            let joined = parts.iter().fold(0, |all, (code, _)| all | code);
            assert_eq!(joined, *code, "{name} on {folder}");
            // The direct back end puts the first four on the first four counters.
            assert!(
                parts
                    .iter()
                    .all(|(_, it)| it.is_empty() || it.starts_with("0,1,2,3"))
            );
        }
    }
    Ok(())
}

#[test]
fn every_cpus_events_are_those_of_pmu_events() -> Result<()> {
    let sandbox = Sandbox::empty();
    Snapshot::patched(&Lab::open()?)?.copy(&[TABLES, MODELS, DATA], &sandbox.path(""))?;
    let [source, models] =
        [TABLES, MODELS].map(|path| fs::read_to_string(sandbox.path(path)).unwrap());
    let (mut intel, mut amd) = (0, 0);
    for (cpu, name) in matches(&source, &models)? {
        *if cpu.1 == 6 { &mut intel } else { &mut amd } += 1;
        check(&sandbox, &table(&source, name), cpu)?;
    }
    let known_to_the_tool =
        (0..256).filter_map(|model| cpu_events::codes(cpu_events::INTEL, 6, model));
    assert_eq!((intel, amd), (known_to_the_tool.count(), 4));
    for granite_rapids in [0xad, 0xae] {
        assert!(cpu_events::codes(cpu_events::INTEL, 6, granite_rapids).is_some());
    }
    Ok(())
}

#[test]
fn every_cpus_branch_events_are_those_of_pmu_events() -> Result<()> {
    const BRANCHES: &str = "arch/x86/events/branch/counters.c";
    let sandbox = Sandbox::empty();
    Snapshot::patched(&Lab::open()?)?.copy(&[BRANCHES, MODELS, DATA], &sandbox.path(""))?;
    let [source, models] =
        [BRANCHES, MODELS].map(|path| fs::read_to_string(sandbox.path(path)).unwrap());
    for (cpu, name) in matches(&source, &models)? {
        let codes = table(&source, name);
        assert!(codes.len() >= 7, "{name}");
        for folder in folders(&sandbox, cpu)? {
            let events = published(&sandbox.path(DATA).join(&folder))?;
            for (code, name) in &codes {
                assert_eq!(
                    events.get(name).map(|it| it.0),
                    Some(*code),
                    "{name} on {folder}"
                );
            }
        }
    }
    Ok(())
}
