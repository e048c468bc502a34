//! The table of CPUs, and the page that shows it.

use std::fs;
use std::ops::RangeInclusive;

use wary_doctor::arm_cores::{CORES, Core};
use wary_doctor::cpus::{CPUS, Cpu, Tested, Trait};
use wary_pmu::cpu_events;

use crate::Server;

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const PAGE: &str = "docs/reference/cpus.md";

/// Each model and stepping.
fn parts(cpu: &Cpu) -> impl Iterator<Item = (u32, u32)> {
    cpu.models.iter().flat_map(|it| {
        (it.numbers.clone()).flat_map(|model| it.steppings.clone().map(move |step| (model, step)))
    })
}

/// With current microcode and TSX off, under a kernel that reports nothing.
fn typical(cpu: &Cpu, place: &str) -> Server {
    let (model, stepping) = parts(cpu).next().unwrap();
    let enhanced = if cpu.has(Trait::EnhancedIbrs) {
        "ibrs_enhanced"
    } else {
        ""
    };
    Server::new(
        cpu.vendor,
        cpu.family,
        model,
        &format!("ibrs {enhanced} {place}"),
    )
    .field("stepping", &stepping.to_string())
    .cpuid(|it| {
        it.bhi_control = cpu.has(Trait::BhiControl);
        it.automatic_ibrs = cpu.has(Trait::EnhancedIbrs);
        it.verw_clears_tsa = true;
        it.free_of_srso = !cpu.has(Trait::Srso);
    })
}

fn names(metal: &str, guest: &str) -> String {
    let list =
        |words: Vec<&str>| Vec::from_iter(words.iter().map(|it| format!("`{it}`"))).join(" ");
    let (metal, guest) = (metal.split_whitespace(), guest.split_whitespace());
    assert!(
        metal
            .clone()
            .all(|it| guest.clone().any(|other| other == it))
    );
    let more = list(
        guest
            .filter(|it| metal.clone().all(|other| other != *it))
            .collect(),
    );
    let metal = Some(list(metal.collect())).filter(|it| !it.is_empty());
    let metal = metal.unwrap_or("nothing".into());
    match more.as_str() {
        "" => metal,
        _ => format!("{metal}; in a VM also {more}"),
    }
}

fn tested(tested: Tested) -> String {
    match tested {
        Tested::Modelled(file) => {
            assert!(fs::exists(format!("{CHECKOUT}/vm/cpus/{file}.toml")).unwrap());
            format!("modelled, as `{file}`")
        }
        Tested::FromSource => "read from source only".into(),
    }
}

fn arm_row(core: &Core) -> String {
    let Core {
        name,
        implementer,
        part,
        rounds,
        ..
    } = core;
    assert_eq!(Server::arm(*implementer, *part).sheds(), "bhb");
    format!(
        "| {name} | {implementer:#x} | {part:#x} | {rounds} | {} |\n",
        tested(core.tested)
    )
}

fn support_row(cpu: &Cpu) -> String {
    let (metal, guest) = (typical(cpu, ""), typical(cpu, "hypervisor"));
    let monitors = match metal.report().monitor_knows_cpu {
        false => "none",
        true => "`perf` `direct`",
    };
    let tested = tested(cpu.tested);
    let (shed, stays) = (
        names(&metal.sheds(), &guest.sheds()),
        names(&metal.keeps(), &guest.keeps()),
    );
    format!(
        "| {} | {shed} | {stays} | {monitors} | {tested} |\n",
        cpu.name
    )
}

fn models_row(cpu: &Cpu) -> String {
    let range = |it: &RangeInclusive<u32>| match it.start() == it.end() {
        true => it.start().to_string(),
        false => format!("{} to {}", it.start(), it.end()),
    };
    let models = cpu
        .models
        .iter()
        .map(|it| match it.steppings.clone().count() {
            16 => range(&it.numbers),
            _ => format!("{} (stepping {})", range(&it.numbers), range(&it.steppings)),
        });
    let models = Vec::from_iter(models).join(", ");
    format!("| {} | {} | {models} |\n", cpu.name, cpu.family)
}

#[test]
fn the_support_page_says_what_doctor_does() {
    let page = fs::read_to_string(format!("{CHECKOUT}/{PAGE}")).unwrap();
    let x86 = [support_row, models_row].map(|row| String::from_iter(CPUS.iter().map(row)));
    for rows in x86.into_iter().chain([CORES.iter().map(arm_row).collect()]) {
        let whole = format!("---|\n{rows}\n");
        assert!(
            format!("{page}\n").contains(&whole),
            "{PAGE} needs these rows:\n{rows}"
        );
    }
}

#[test]
fn no_part_is_in_two_rows_and_each_row_has_one_kind_of_counters() {
    let mut seen = std::collections::BTreeSet::new();
    for cpu in CPUS {
        let codes = |(model, _)| cpu_events::codes(cpu.vendor, cpu.family, model).is_some();
        let first = codes(parts(cpu).next().unwrap());
        for part in parts(cpu) {
            assert!(seen.insert((cpu.vendor, cpu.family, part)), "{}", cpu.name);
            assert_eq!(codes(part), first, "{} {part:x?}", cpu.name);
        }
    }
}
