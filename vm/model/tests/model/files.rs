//! CPU files, good and bad.

use wary_model::Spec;

use crate::rig::*;

#[test]
fn every_shipped_cpu_is_valid() {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../cpus")).unwrap();
    let paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    assert!(paths.len() >= 2);
    for path in paths {
        let parsed = Spec::parse(&std::fs::read_to_string(&path).unwrap());
        assert!(parsed.is_ok(), "{}: {parsed:?}", path.display());
    }
}

#[test]
fn a_file_may_come_from_any_editor() {
    let saved = format!("\u{feff}{}", SKYLAKE.replace('\n', "\r\n")).replace("24/E1", "24/e1");
    let describe = |text: &str| format!("{:?}", Spec::parse(text).unwrap());
    assert_eq!(describe(&saved), describe(SKYLAKE));
}

#[test]
fn mistakes_are_named() {
    for (from, to, message) in [
        ("format = 1", "format = 2", "expected `format = 1`"),
        ("518, source = \"behrens\"", "518", "missing field `source`"),
        ("\nbehrens =", "\nbehren =", "source `behrens` is not under"),
        ("\nverw =", "\nverr =", "unknown field `verr`"),
        ("value = 518", "value = -1", "invalid value"),
        ("kib = 256", "kib = 255", "caches.l2: the number of sets"),
        ("kib = 256, ways = 4", "kib = 256, ways = 0", "caches.l2"),
        ("kib = 8192", "kib = 1073741824", "caches.llc: more than"),
        ("[\"4K\", \"2M\"]", "[\"4K\"]", "each page size needs"),
        ("value = 12,", "value = 3,", "latency.l2 must be from 4"),
        ("value = 48,", "value = 64,", "counter_bits must be from 32"),
        (
            "value = 16384,",
            "value = 0,",
            "predictor.directions must be from 4",
        ),
        ("\"returns\"]", "\"all\"]", "unknown variant `all`"),
        ("\"24/E1\"", "\"24E1\"", "`24E1` is not an event and umask"),
        ("[\"branches\"]", "[\"jumps\"]", "unknown variant `jumps`"),
    ] {
        assert!(SKYLAKE.contains(from), "{from}");
        let error = Spec::parse(&SKYLAKE.replacen(from, to, 1)).unwrap_err();
        assert!(error.to_string().contains(message), "{to}: {error}");
    }
}

#[test]
fn cpuid_describes_the_files_caches() {
    let mut machine = Rig::build(ICELAKE, 1, 1).machine;
    let kib = [0, 1, 2, 3].map(|subleaf| {
        let [_, ebx, sets, _] = machine.cpuid(0, 4, subleaf, [0; 4]);
        ((ebx >> 22) + 1) * ((ebx & 0xFFF) + 1) * (sets + 1) / 1024
    });
    assert_eq!(kib, [48, 32, 1280, 12288]);
}

#[test]
fn the_skylake_guest_has_the_figures_of_its_host() {
    let has_a_source = |line: &&str| line.contains("source = ") || line.starts_with('"');
    let figures = |file: &'static str| Vec::from_iter(file.lines().filter(has_a_source));
    // KVM offers no RAPL, and on this CPU no PEBS.
    let (without_rapl, _) = SKYLAKE.split_once("[energy]").unwrap();
    let (mut host, mut guest) = (figures(without_rapl), figures(SKYLAKE_VM));
    let of_pebs = ["pebs_record", "format", "arming_cycles"];
    host.retain(|line| !of_pebs.iter().any(|key| line.starts_with(key)));
    guest.retain(|line| !line.starts_with("exit"));
    let differ = host
        .iter()
        .zip(&guest)
        .filter(|(host, guest)| host != guest);
    let keys = Vec::from_iter(differ.filter_map(|(line, _)| line.split(' ').next()));
    assert_eq!((keys, host.len()), (vec!["arch_capabilities"], guest.len()));
}
