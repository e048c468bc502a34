//! From a benchmark campaign's samples to its report, and from its parts to the whole.

use serde_json::{Value, json};

use crate::WithLab;
use crate::sandbox::{Sandbox, fails, succeeds};

const NAME: &str = "<b>&\"";

/// `off` takes 1,000 cycles. `stock` adds 400 of VERW, and `wary` 40 of reading counters.
fn results(arms: &[&str]) -> Value {
    let cell = |arm: &str, boot: i32| {
        let (part, extra) = match arm {
            "stock" => ("verw", 400),
            "wary" => ("rdpmc", 40),
            _ => ("cpuid", 0),
        };
        let value = f64::from(1000 + extra + boot - 2);
        json!({"test": NAME, "arm": arm, "boot": boot, "seed": boot, "finished": {
            "figures": [{"name": NAME, "unit": "s", "better": "lower", "value": value}],
            "cycles": {"total": 1000 + extra, "user_instructions": 1000, part: extra},
            "verdicts": (arm == "wary").then_some(boot / 3)}})
    };
    let system =
        json!({"release": "6", "cmdline": "", "cpu": "Chip", "vulnerabilities": {}, "wary": {}});
    let record = |arm: &&str| {
        (
            arm.to_string(),
            json!({"cmdline": NAME, "image": null, "system": system}),
        )
    };
    json!({
        "format": 1, "lab_version": "0", "suite_name": "mine",
        "setup": {"machine": "model", "cpu": null, "seed": 0},
        "model": {"sha256": "", "assumed": ["rdpmc"]},
        "suite": {"format": 1, "arms": ["off", "stock", "wary"], "tests": [
            {"name": NAME, "command": NAME}, {"name": "browser", "left_out": "it is heavy"}]},
        "found": [], "left_out": {"browser": "it is heavy"}, "programs_sha256": {NAME: "1"}, "packages": {},
        "arms": Value::Object(arms.iter().map(record).collect()),
        "cells": Vec::from_iter(arms.iter().flat_map(|arm| [1, 2, 3].map(|boot| cell(arm, boot)))),
    })
}

fn holding(folders: &[(&str, &Value)]) -> Sandbox {
    let sandbox = Sandbox::empty();
    for (folder, results) in folders {
        sandbox.write(&format!("{folder}/bench.json"), &results.to_string());
    }
    sandbox
}

#[test]
fn the_page_opens_with_the_answer_and_accounts_for_the_cycles() {
    let sandbox = holding(&[("out", &results(&["off", "stock", "wary"]))]);
    succeeds(&mut sandbox.lab("report out"));
    let page = sandbox.read("out/report.html");
    for expected in [
        "hardware: Chip</p><p class=\"answer\">wary removes 90% of the mitigations' cost.",
        "browser was left out: it is heavy.",
        "<th>rdpmc</th><td>95.0 to 80.0%</td><td>+40.00 to +40.00%</td><td>+2.00 to +8.00%</td>",
        "<th>wary</th><td>none ran</td><td>1 of 3</td>",
        "wary-lab bench mine --machine model",
    ] {
        assert!(page.contains(expected), "{expected}");
    }
    assert!(sandbox.read("out/cycles.svg").contains("\n+4.00%\n"));
    for name in ["report.html", "overhead.svg"] {
        let text = sandbox.read(&format!("out/{name}"));
        assert!(
            text.contains("&lt;b&gt;&amp;&quot;") && !text.contains("<b>"),
            "{name}"
        );
    }
    sandbox.sh("for plot in overhead cycles; do head -c 4 out/$plot.png | grep -q PNG; done");
}

#[test]
fn what_failed_or_has_not_run_shows_as_such() {
    let mut results = results(&["off", "stock"]);
    results["cells"][5] =
        json!({"test": NAME, "arm": "stock", "boot": 3, "seed": 3, "failed": "it hung"});
    let sandbox = holding(&[("out", &results)]);
    let table = succeeds(&mut sandbox.lab("report out/bench.json"));
    assert!(table.contains("Of 9 boots, 1 failed and 3 have not run."));
    for text in [table, sandbox.read("out/overhead.svg")] {
        assert!(text.contains("%*") && text.contains("not run"), "{text}");
    }
    assert!(
        sandbox
            .read("out/report.html")
            .contains("on stock, boot 3</summary><pre>it hung")
    );
}

#[test]
fn arms_that_ran_apart_merge_into_the_whole_and_count_once() {
    let (whole, one, other) = (["off", "stock", "wary"], ["off", "wary"], ["stock", "off"]);
    let [whole, one, other] = [&whole[..], &one, &other].map(results);
    let sandbox = holding(&[("whole", &whole), ("one", &one), ("other", &other)]);
    succeeds(&mut sandbox.lab("merge one other/bench.json --out joined"));
    let compared =
        |files| succeeds(&mut sandbox.lab(&format!("compare {files} --baseline off --csv")));
    assert_eq!(compared("joined"), compared("whole"));
    assert_eq!(compared("whole one"), compared("whole"));
}

#[test]
fn results_of_different_experiments_are_never_mixed() {
    let ours = results(&["off"]);
    for (pointer, value, message) in [
        (
            "/setup/machine",
            json!("kvm"),
            "different machines: model and kvm",
        ),
        ("/arms/off/system/cpu", json!("Other"), "different CPUs"),
        (
            "/arms/off/system/release",
            json!("7"),
            "differ in their release",
        ),
        ("/arms/off/cmdline", json!(""), "two command lines"),
        ("/model/sha256", json!("2"), "different models"),
        ("/suite/tests/0/command", json!("x"), "suites differ"),
        ("/programs_sha256", json!({NAME: "2"}), "different programs"),
        (
            "/cells/0/finished/figures/0/value",
            json!(1),
            "with different results",
        ),
        ("/cells/0/boot", json!(2), "boot 2 twice"),
        ("/cells/0/arm", json!("x"), "has no place for"),
        ("/format", json!(2), "it has format 2"),
    ] {
        let mut theirs = ours.clone();
        *theirs.pointer_mut(pointer).unwrap() = value;
        let sandbox = holding(&[("a", &ours), ("b", &theirs)]);
        fails(&mut sandbox.lab("merge a b --out c"), message);
        assert!(!sandbox.path("c").exists());
        if message.contains("machines") || message.contains("CPUs") {
            fails(
                &mut sandbox.lab("compare a x=b --baseline off"),
                "--mix-machines",
            );
            succeeds(&mut sandbox.lab("compare a x=b --baseline off --mix-machines"));
            let before = sandbox.snapshot("b");
            succeeds(&mut sandbox.lab("merge a --out b"));
            assert_eq!(sandbox.snapshot("b/earlier-1"), before);
        }
    }
}

#[test]
fn mistakes_are_refused_before_anything_is_built() {
    let sandbox = Sandbox::empty();
    for (args, message) in [
        (
            "quik",
            "a suite is quick, full, targets, mixed, services, arm64 or a file",
        ),
        ("--machine tcg", "choose model, kvm or host"),
        ("--machine host", "name it with --arm"),
        (
            "--machine model --arm wary-long",
            "the suite has no arm \"wary-long\"",
        ),
        (
            "--machine model --test nul",
            "the suite has no test \"nul\"",
        ),
        ("--shard 3/2", "from 1 to N"),
        ("--phoronix .", "it has no pts-core"),
    ] {
        fails(&mut sandbox.lab(&format!("bench {args}")), message);
    }
    assert!(sandbox.snapshot("wary-bench").is_empty());
}

#[test]
fn a_doubt_does_not_break_the_sentence_about_an_arm() {
    let mut results = results(&["off", "stock"]);
    let cells = results["cells"].as_array_mut().unwrap();
    cells.retain(|cell| cell["boot"] == 2);
    let text = succeeds(&mut holding(&[("out", &results)]).lab("report out"));
    let sentence = "stock costs +40.0% (inconclusive) against off over 1 test.";
    assert!(text.contains(sentence), "{text}");
}
