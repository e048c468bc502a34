//! The lab's commands with `--cpu neoverse`.

use anyhow::Result;
use wary_lab::experiments::bench::Results;
use wary_lab::report;

use crate::project::{Project, says};

const READS: &str =
    "boots = 2\n[[tests]]\nname = 'null'\nstressor = 'null'\nsize = 300\ntrusted = true";

/// Where `null`'s mappings happen to fall changes its work by a tenth, which two boots cannot even out.
const FIXED_LAYOUT: &str = "format = 1
    [arms]
    bare = { kernel = 'unpatched', cmdline = 'norandmaps mitigations=off' }
    mitigated = { kernel = 'unpatched', cmdline = 'norandmaps' }
    strict = { kernel = 'guest', cmdline = 'norandmaps wary=strict wary.monitor=off' }";

#[test]
fn what_arm_lacks_is_refused_before_anything_is_built() -> Result<()> {
    let folder = Project::with(&format!("arms = ['stock', 'wary']\n{READS}"))?;
    for (command, cause) in [
        (
            "bench suite --cpu neoverse",
            "the arm wary needs detect mode, which arm64 lacks",
        ),
        (
            "vm --cpu neoverse --machine kvm true",
            "runs on the machine model or tcg",
        ),
        ("vm --cpu neoverse --debian true", "for x86-64 guests alone"),
        (
            "vm --cpu neoverse --with wary-load true",
            "wary-load is for x86-64 guests alone",
        ),
        (
            "vm --cpu neoverse --with /bin/true true",
            "is a program for x86-64, and the guest is arm64",
        ),
        (
            "sampling --cpu neoverse --machine model",
            "that CPU is arm64, and this work is for x86-64",
        ),
        (
            "build --cpu nevoerse",
            "choose cannonlake, icelake, neoverse,",
        ),
    ] {
        says(
            &folder.fails(&format!("\"$0\" {command} || exit 1"))?,
            &[cause],
        );
    }
    Ok(())
}

#[test]
fn a_missing_rust_target_gets_the_command_that_adds_it() -> Result<()> {
    let folder = Project::with("")?;
    folder.write("rustc", "#!/bin/sh\necho /no/such/folder\n")?;
    let script = r#"chmod +x rustc; RUSTC=$PWD/rustc WARY_CACHE=$PWD/cache "$0" vm --cpu neoverse --with wary-counts true || exit 1"#;
    says(
        &folder.fails(script)?,
        &["rustup target add aarch64-unknown-linux-gnu"],
    );
    Ok(())
}

#[test]
#[ignore = "slow: builds for arm64"]
fn vm_takes_debians_programs_on_both_machines() -> Result<()> {
    let folder = Project::with("")?;
    for machine in ["model", "tcg"] {
        let guest = "uname -m; cat /sys/kernel/wary/mode; sqlite3 :memory: \"select 6 * 7\"; nproc";
        let vm = format!(
            "\"$0\" vm --cpu neoverse --machine {machine} --cpus 2 --with sqlite3 sh -c '{guest}' >&2"
        );
        says(&folder.succeeds(&vm)?, &["aarch64\nstrict\n42\n2\n"]);
    }
    let unknown =
        folder.fails(r#""$0" vm --cpu neoverse --with no-such-program true || exit 1"#)?;
    says(&unknown, &["cannot find `no-such-program` for arm64"]);
    Ok(())
}

#[test]
#[ignore = "slow: builds for arm64"]
fn bench_finds_the_loop_on_stock_and_not_for_the_trusted() -> Result<()> {
    let folder = Project::with(&format!("arms = ['bare', 'mitigated', 'strict']\n{READS}"))?;
    folder.write("arms.toml", FIXED_LAYOUT)?;
    folder.succeeds(r#""$0" bench suite --arms arms.toml --cpu neoverse"#)?;
    let results = folder.results::<Results>("wary-bench")?;
    let overhead = report::bench::overhead(&results);
    let [stock, wary] = ["mitigated", "strict"].map(|arm| overhead.mean_of(arm).unwrap().percent);
    assert!(stock > 20.0 && wary.abs() < 3.0, "{stock} {wary}");
    assert!(results.packages.contains_key("stress-ng"));
    says(&report::bench::machine(&results), &["Modelled", "0xd4f"]);
    Ok(())
}

#[test]
#[ignore = "slow: builds for arm64"]
fn the_packages_hold_only_arm64_programs_and_install_in_a_guest() -> Result<()> {
    let folder = Project::with("")?;
    let said = folder.succeeds(
        r#"image=$("$0" build --cpu neoverse)
           "$0" package --cpu neoverse --config "${image%/*}/config" >made
           for deb in $(cat made); do dpkg-deb -f "$deb" Package Architecture Depends; dpkg-deb -x "$deb" root; done >&2
           cmp "$image" root/boot/vmlinuz-*
           find root -type f -exec readelf -h {} + 2>/dev/null | sed -n 's/ *Machine: */machine /p' | sort -u >&2
           "$0" vm --cpu neoverse --kernel root/boot/vmlinuz-* --with dpkg --with dpkg-deb --with dpkg-split --with tar \
               --file packages/wary_*.deb --file root/usr/src/*/scripts/mod/modpost sh -ec '
               mkdir -p /var/lib/dpkg; rm /bin/wary /usr/local/bin/wary
               dpkg --force-depends --force-bad-path --log=/dev/null -i packages/wary_*.deb
               wary status | head -n 1; root/usr/src/*/scripts/mod/modpost && echo modpost runs' >&2"#,
    )?;
    assert_eq!(said.matches("Architecture: arm64\n").count(), 3, "{said}");
    assert_eq!(said.matches("\nmachine ").count(), 1, "{said}");
    says(
        &said,
        &[
            "machine AArch64",
            "Depends: libc6 (>= 2.",
            "mode strict",
            "modpost runs",
        ],
    );
    Ok(())
}
