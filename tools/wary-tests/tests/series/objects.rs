//! Compiles the objects that the series touches: at each patch, and in other configurations.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use wary_rig::{Series, files, package, process};

use crate::arm::is_for_arm_alone;
use crate::history::Diff;
use crate::workshop::Workshop;

/// Debian leaves this out, so it is compiled with the guest's configuration.
const FRED: &str = "arch/x86/entry/entry_fred.c";

/// Kbuild leaves this out until a later patch selects its option.
const PMU_LAYER: &str = "arch/x86/kernel/wary/counters.c";

/// With what the series touches, and the guest lacks.
pub fn config(workshop: &Workshop, fragments: &[&str]) -> Result<String> {
    let more = "CONFIG_X86_FRED=y\nCONFIG_BPF_SYSCALL=y\nCONFIG_BPF_JIT=y\n";
    Ok(workshop.config(fragments)? + more)
}

pub fn object_of(source: &str) -> Option<String> {
    let stem = source.strip_suffix(".c").or(source.strip_suffix(".S"))?;
    match stem {
        _ if stem.starts_with("tools/") => None,
        // Every build makes this one first.
        "arch/x86/kernel/asm-offsets" => None,
        // The last link preprocesses it.
        "arch/x86/kernel/vmlinux.lds" => None,
        // Included by others.
        "arch/x86/entry/wary_macros" => None,
        "kernel/sched/core_sched" => Some("kernel/sched/build_utility.o".into()),
        _ => Some(format!("{stem}.o")),
    }
}

fn objects(series: &Series, wanted: impl Fn(&str) -> bool) -> Result<Vec<String>> {
    let touched = series.touched()?;
    let sources = touched
        .iter()
        .filter(|source| wanted(source) && !is_for_arm_alone(source));
    Ok(sources.filter_map(|source| object_of(source)).collect())
}

fn in_the_guest(source: &str) -> bool {
    !source.starts_with("arch/x86/kvm/")
}

/// The objects of the files that the series changes, less those that it adds.
fn upstream_objects(series: &Series) -> Result<Vec<String>> {
    let new = series.created()?;
    objects(series, |path| {
        in_the_guest(path) && !new.iter().any(|name| name == path)
    })
}

/// The objects of the files that the series adds.
pub fn own_objects(series: &Series) -> Result<Vec<String>> {
    let new = series.created()?;
    objects(series, |path| new.iter().any(|name| name == path))
}

fn symbols(build: &Path, which: &str, objects: &[String]) -> Result<BTreeSet<String>> {
    let mut nm = Command::new("nm");
    nm.current_dir(build)
        .args(["--extern-only", "--just-symbols", which])
        .args(objects);
    Ok(process::capture(&mut nm)?.lines().map(Into::into).collect())
}

/// At each patch this compiles the files that it changes, the series' own, and the entry code,
/// whose symbols come from headers. All of the series' objects at every patch would take hours. In
/// place of a link, nothing may use a symbol that only a later patch defines.
#[test]
#[ignore = "slow: compiles at every patch"]
fn each_patch_compiles_and_needs_no_later_one() -> Result<()> {
    let workshop = Workshop::open()?;
    let (series, build) = (&workshop.series, workshop.folder.join("guest"));
    let upstream = upstream_objects(series)?;
    workshop.check_out(0)?;
    let config = config(&workshop, &["guest", "wary"])?;
    workshop.compile("guest", &config, &upstream)?;

    let (mut wanted_earlier, mut has_pmu_layer) = (BTreeSet::new(), false);
    for (index, path) in series.paths().iter().enumerate() {
        let name = &series.names()[index];
        println!("{name}");
        workshop.check_out(index + 1)?;
        let (patch, so_far) = (files::read_text(path)?, series.first(index + 1));
        has_pmu_layer |= patch.contains("select WARY_PMU");
        let mut sources = so_far.created()?;
        sources.extend(Diff::all(&patch).map(|diff| diff.file.to_owned()));
        sources.retain(|source| has_pmu_layer || source != PMU_LAYER);
        let mut objects = objects(series, |path| {
            let is_entry_code = path.starts_with("arch/x86/entry/entry_");
            in_the_guest(path) && (is_entry_code || sources.iter().any(|source| source == path))
        })?;
        workshop.compile("guest", &config, &objects)?;
        if Diff::all(&patch).any(|diff| diff.file.starts_with("tools/testing/")) {
            workshop.selftests()?;
        }

        objects.extend_from_slice(&upstream);
        let defined = symbols(&build, "--defined-only", &objects)?;
        let late = Vec::from_iter(defined.intersection(&wanted_earlier));
        assert!(
            late.is_empty(),
            "an earlier patch than {name} needs {late:?}"
        );
        let used = symbols(&build, "--undefined-only", &objects)?;
        wanted_earlier.extend(used.into_iter().filter(|symbol| !defined.contains(symbol)));
    }
    assert!(files::read_text(&build.join(".config"))?.contains("\nCONFIG_WARY=y\n"));
    Ok(())
}

/// The text and the line number that a diagnostic's `file:line:` names.
fn source_of(diagnostic: &str, build: &Path) -> Option<(String, usize)> {
    let mut parts = diagnostic.split(':');
    let (file, number) = (parts.next()?, parts.next()?.parse().ok()?);
    Some((files::read_text(&build.join(file)).ok()?, number))
}

/// Whether a diagnostic points at a line that the series adds to that file.
fn is_about_new_code(diagnostic: &str, build: &Path, patches: &str) -> Option<bool> {
    let (file, _) = diagnostic.split_once(':')?;
    let (text, number) = source_of(diagnostic, build)?;
    let added = format!("\n+{}\n", text.lines().nth(number.checked_sub(1)?)?);
    let diffs = patches.split("\ndiff --git a/");
    let mut diffs = diffs.filter_map(|diff| diff.split_once(' '));
    Some(diffs.any(|(name, diff)| file.ends_with(name) && diff.contains(&added)))
}

/// sparse 0.6.4 ignores the `cleanup` attribute, so it misses the unlock that ends a `guard()`.
/// The debug kernel's lockdep checks those functions instead.
fn is_about_a_guard(diagnostic: &str, build: &Path) -> bool {
    let has_guard = |(text, number): (String, usize)| {
        // sparse names either the function's head or a line inside it.
        let lines = Vec::from_iter(text.lines());
        let (above, below) = lines.split_at(number.min(lines.len()));
        let is_inside = |line: &&&str| **line != "}";
        let above = above.iter().rev().take_while(is_inside);
        let mut function = above.chain(below.iter().take_while(is_inside));
        function.any(|line| line.starts_with("\tguard("))
    };
    diagnostic.contains(": context imbalance in ")
        && source_of(diagnostic, build).is_some_and(has_guard)
}

#[test]
#[ignore = "slow: compiles the series' objects"]
fn sparse_has_nothing_to_say_about_the_new_code() -> Result<()> {
    let workshop = Workshop::open()?;
    workshop.lab.require(&["sparse"])?;
    workshop.check_out_all()?;
    let objects = objects(&workshop.series, |path| {
        in_the_guest(path) && path.ends_with(".c")
    })?;
    workshop.compile("guest", &config(&workshop, &["guest", "wary"])?, &objects)?;
    let output = workshop.make("guest", &[&objects[..], &["C=2".into()]].concat())?;
    if !wary_tests::on_linux_6_12() && output.contains("sparse is not available or not up to date")
    {
        return wary_tests::skip("this version of Linux needs a newer sparse than the host's");
    }
    assert!(
        output.matches("  CHECK ").count() >= objects.len(),
        "{output}"
    );
    assert!(!output.contains("too many errors"), "{output}");

    let patches = crate::texts(&workshop.series)?.concat();
    let build = workshop.folder.join("guest");
    let ours = |line: &&str| {
        (line.contains(": warning: ") || line.contains(": error: "))
            && is_about_new_code(line, &build, &patches).unwrap_or(true)
            && !is_about_a_guard(line, &build)
    };
    let findings = Vec::from_iter(output.lines().filter(ours));
    assert!(findings.is_empty(), "{}", findings.join("\n"));
    Ok(())
}

#[test]
#[ignore = "slow: compiles the series' objects"]
fn the_objects_compile_with_debians_configuration() -> Result<()> {
    let workshop = Workshop::open()?;
    workshop.lab.require(&["dwarves", "libssl-dev"])?;
    workshop.check_out_all()?;
    let debian = package::Config::open(&workshop.lab, None)?;
    let debian = debian.text();
    let wary = workshop.lab.target().arch.fragment("wary")?;
    let objects = objects(&workshop.series, |path| path != FRED)?;
    let config = workshop.compile("debian", &format!("{debian}\n{wary}"), &objects)?;
    for option in ["WARY=y", "KVM=m", "XEN_PV=y"] {
        assert!(config.contains(&format!("\nCONFIG_{option}\n")), "{option}");
    }
    Ok(())
}

#[test]
#[ignore = "slow: compiles the series' objects"]
fn without_config_wary_the_objects_compile_and_hold_nothing_of_it() -> Result<()> {
    let workshop = Workshop::open()?;
    workshop.check_out_all()?;
    let objects = upstream_objects(&workshop.series)?;
    let config = config(&workshop, &["guest"])?;
    let config = workshop.compile("without", &config, &objects)?;
    assert!(config.contains("# CONFIG_WARY is not set"));

    let mut nm = Command::new("nm");
    nm.current_dir(workshop.folder.join("without"));
    let symbols = process::capture(nm.args(&objects))?;
    let ours = Vec::from_iter(symbols.lines().filter(|line| line.contains("wary")));
    assert!(ours.is_empty(), "{ours:?}");
    Ok(())
}
