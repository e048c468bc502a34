//! The tool's arithmetic and the kernel's give the same answers.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use wary_core::detector::guard::strikes_after;
use wary_core::detector::rule::{BranchUse, Kind, POINT, Pace, Reason, Settings, Window};
use wary_rig::{Lab, Snapshot};

use crate::sandbox::{Sandbox, fed};

/// Builds `driver` with the kernel's source, after the sed script `fault` has changed that.
pub fn compile(sandbox: &Sandbox, driver: &str, fault: &str) -> Result<()> {
    let paths = ["kernel/wary", "include/linux/wary_types.h"];
    Snapshot::patched(&Lab::open()?)?.copy(&paths, &sandbox.path(""))?;
    sandbox.write("driver.c", driver);
    sandbox.write("shim.h", include_str!("rule_shim.h"));
    sandbox.write("fault", fault);
    sandbox.sh(
        "mkdir include/kunit; cd kernel/wary; sed -i -f ../../fault rule.[ch] pool.[ch]
        names=$(sed -n 's/^#include <\\(.*\\)>/\\1/p' rule.[ch] pool.[ch] ../../include/linux/*)
        cd ../../include; touch $names; cd ..
        cc -O1 -Wall -Werror -Iinclude -include shim.h driver.c -o driver",
    );
    Ok(())
}

fn words(it: &Settings) -> String {
    let numbers = [
        it.rule as u32,
        it.phi1,
        it.phi2,
        it.phi3,
        it.phi4,
        it.phi5,
        it.min_events,
        it.surplus_unit,
        it.walk_floor,
        it.max_weight,
        it.alpha,
        it.beta,
        it.gamma,
        it.window,
        it.window_max,
        it.guard_ms,
        it.branch as u32,
    ];
    numbers.map(|number| number.to_string()).join(" ") + "\n"
}

fn in_c(driver: &Path, settings: &Settings, windows: &[(Window, bool)]) -> Result<String> {
    let mut input = format!("{}{}", words(settings), windows.len());
    for (window, huge) in windows {
        for number in [window.cycles].into_iter().chain(window.events).chain([
            window.timed,
            window.trips,
            u64::from(*huge),
        ]) {
            write!(input, " {number}")?;
        }
    }
    Ok(String::from_utf8(
        fed(&mut Command::new(driver), &input).stdout,
    )?)
}

fn in_rust(settings: &Settings, windows: &[(Window, bool)]) -> String {
    let (mut text, mut score, mut pace) = (words(&Settings::default()), 0, Pace::default());
    for (&(window, huge), left) in windows.iter().zip((1..=windows.len()).rev()) {
        let full = u8::from(window.fills(settings.length(&pace)));
        let evidence = if huge {
            settings.excuse_huge(window)
        } else {
            window
        };
        let evidence = if left % 3 == 0 {
            settings.excuse_startup(evidence)
        } else {
            evidence
        };
        let evidence = if left % 5 == 0 {
            settings.excuse_rest(evidence)
        } else {
            evidence
        };
        let evidence = if left % 2 == 1 {
            settings.discount_start(evidence)
        } else {
            evidence
        };
        let finding = settings.classify(&evidence);
        let alarm = u8::from(settings.alarms(&evidence, finding));
        let finding = settings.add_trips(&evidence, settings.evidence(&evidence, finding));
        let strikes = strikes_after(left as u32 % 19, window.events[1]);
        let verdict = u8::from(settings.score(&mut score, finding));
        settings.adapt(&mut pace, &window, score);
        let class = finding.map_or(0, |it| it.reason as u8 + 1);
        text += &format!(
            "{full} {alarm} {strikes} {class} {score} {verdict} {}\n",
            settings.length(&pace)
        );
    }
    text
}

/// Often the default or an end of the range.
fn setting(least: u32, usual: u32, most: u32) -> impl Strategy<Value = u32> {
    prop_oneof![6 => Just(usual), 4 => least..=2 * usual, 1 => Just(least), 1 => Just(most)]
}

fn settings() -> impl Strategy<Value = Settings> {
    let phis = [900, 900, 500, 900, 50].map(|usual| setting(0, usual, 100_000));
    let counts = [
        (0, 100),
        (1, 100),
        (0, 2000),
        (1 << 16, 1 << 20),
        (0, 1 << 24),
    ];
    let counts = counts.map(|(least, usual)| setting(least, usual, 1 << 30));
    let points =
        [(1, 17), (1, 1), (0, 1), (1, 30)].map(|(least, usual)| setting(least, usual, 1_000_000));
    let rule = prop_oneof![Just(Kind::Ratios), Just(Kind::Surplus), Just(Kind::Timers)];
    let branch = prop::sample::select(&[BranchUse::Off, BranchUse::Guard, BranchUse::Verdict][..]);
    (rule, branch, phis, counts, points).prop_map(|(rule, branch, phis, counts, points)| {
        let [phi1, phi2, phi3, phi4, phi5] = phis;
        let [min_events, surplus_unit, walk_floor, window, window_max] = counts;
        let [max_weight, alpha, beta, gamma] = points;
        Settings {
            rule,
            phi1,
            phi2,
            phi3,
            phi4,
            phi5,
            min_events,
            surplus_unit,
            walk_floor,
            max_weight,
            alpha,
            beta,
            gamma,
            window,
            window_max,
            branch,
            ..Settings::default()
        }
    })
}

/// Runs of equal windows, whose ratios are often at a default threshold or one event from it.
fn windows() -> impl Strategy<Value = Vec<(Window, bool)>> {
    let thousandths = || {
        prop_oneof![
            prop::sample::select(vec![0, 50, 250, 500, 900, 1000]),
            0..4000_u64
        ]
    };
    let misses = prop::sample::select(vec![0, 99, 100, 1000, 20_000, 1 << 32]);
    let cycles = prop_oneof![Just(15 << 16), Just((15 << 16) - 1), 1 << 16..1_u64 << 25];
    let shares = [(); 5].map(|()| (thousandths(), 0..2_u64));
    let timed = [(); 2].map(|()| prop_oneof![Just(0), 0..40_u64]);
    let run = (cycles, misses, shares, timed, any::<bool>(), 1..5_usize).prop_map(
        |(cycles, misses, shares, [timed, trips], huge, length)| {
            let [l2, llc, walks, written, filled] =
                shares.map(|(share, extra)| misses * share / 1000 + extra);
            let events = [misses, l2, llc, walks, written, filled];
            vec![
                (
                    Window {
                        cycles,
                        events,
                        timed,
                        trips
                    },
                    huge
                );
                length
            ]
        },
    );
    prop::collection::vec(run, 1..40).prop_map(|runs| runs.concat())
}

#[test]
fn the_rust_scorer_and_the_kernels_c_agree_exactly() -> Result<()> {
    let sandbox = Sandbox::empty();
    compile(&sandbox, include_str!("rule_driver.c"), "")?;
    let config = Config {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let agree = |(settings, windows): (Settings, Vec<_>)| {
        let theirs = in_c(&sandbox.path("driver"), &settings, &windows).unwrap();
        prop_assert_eq!(in_rust(&settings, &windows), theirs);
        Ok(())
    };
    Ok(TestRunner::new(config).run(&(settings(), windows()), agree)?)
}

/// The ends of the ranges that the thesis's authors published, at any rate of events.
#[test]
fn the_defaults_flag_the_ratios_that_were_measured_on_hardware() {
    let published = [
        ([988, 987, 8], Reason::Direct),
        ([994, 993, 3], Reason::Direct),
        // XLATE's other two ratios were not published, so both extremes are tried.
        ([0, 0, 1040], Reason::Indirect),
        ([1000, 1000, 1040], Reason::Indirect),
        ([1000, 1000, 4000], Reason::Indirect),
    ];
    for rule in [Kind::Timers, Kind::Surplus, Kind::Ratios] {
        for misses in [125, 1000, 3000, 30_000] {
            for (thousandths, reason) in published {
                let [l2, llc, walks] = thousandths.map(|share| misses * share / 1000);
                let window = Window {
                    cycles: 1 << 20,
                    events: [misses, l2, llc, walks, 0, 0],
                    ..Window::default()
                };
                let settings = Settings {
                    rule,
                    ..Settings::default()
                };
                let finding = settings
                    .classify(&settings.excuse_startup(settings.excuse_huge(window)))
                    .unwrap();
                assert!(
                    finding.reason == reason && finding.weight >= POINT,
                    "{rule}: {window:?}"
                );
            }
        }
    }
}
