//! Traces that are packed, cut, or recorded while the settings changed.

use std::io::Read;

use flate2::Compression;
use flate2::read::GzEncoder;
use serde_json::{Value, json};

use crate::{fails, prints, shell, trace, window};

fn probe(command: &str) -> impl Iterator<Item = String> {
    (1..=10).map(move |time| window(time * 10, 7, 2000, command))
}

fn replay(options: &str, trace: impl AsRef<[u8]>) -> Value {
    prints(&format!("wary replay input --json {options}"), trace)
        .parse()
        .unwrap()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut packed = Vec::new();
    GzEncoder::new(text.as_bytes(), Compression::none())
        .read_to_end(&mut packed)
        .unwrap();
    packed
}

/// The probe's trace, with a change after its second window.
fn changing(name: &str, value: &str) -> String {
    let mut records = Vec::from_iter(probe("probe"));
    let change = json!({"event": "setting", "time": 25, "name": name, "value": value});
    records.insert(2, change.to_string());
    trace(records)
}

#[test]
fn the_default_rule_gives_a_verdict_only_for_misses_that_were_timed() {
    let verdicts = |text: String| replay("--set rule=timers", text)["verdicts"].clone();
    let untimed = trace(probe("probe"));
    let timed = untimed.replace(r#""huge""#, r#""timed":17,"huge""#);
    assert_eq!(verdicts(untimed), json!([]));
    assert_eq!(verdicts(timed)[0]["time"], 60);
}

#[test]
fn a_gzipped_trace_replays_as_the_plain_one_does() {
    let text = trace(probe("probe"));
    let plain = replay("", &text);
    assert_eq!(plain["verdicts"][0]["time"], 60);
    assert_eq!(replay("", gzip(&text)), plain);
    let piped = prints("cat input | wary replay --json -", gzip(&text));
    assert_eq!(piped.parse::<Value>().unwrap(), plain);
}

#[test]
fn a_cut_last_line_costs_that_line_alone() {
    let text = trace((1..=3).map(|time| window(time, 7, 0, "café")));
    let packed = gzip(&text);
    // In a number, in a letter, and in the packed text.
    let plain = [100, 4].map(|lost| &text.as_bytes()[..text.len() - lost]);
    for cut in plain.into_iter().chain([&packed[..packed.len() - 50]]) {
        let summary = replay("", cut);
        assert_eq!(
            [&summary["programs"]["café"]["windows"], &summary["lost"]],
            [2, 1]
        );
        let said = String::from_utf8(shell("wary replay input", cut).stderr).unwrap();
        assert!(said.contains("ends in the middle of line 4"), "{said}");
    }
    assert_eq!(
        replay("", text.trim_end())["programs"]["café"]["windows"],
        3
    );
    fails(
        "wary replay input",
        text.replacen("\"tid\"", "", 1),
        "line 2 is damaged",
    );
}

#[test]
fn a_recorded_change_holds_from_its_time_unless_it_is_overridden() {
    let verdict = |options, name, value| {
        replay(options, changing(name, value))["verdicts"][0]["time"].clone()
    };
    assert_eq!(verdict("", "gamma", "1000"), Value::Null);
    assert_eq!(verdict("", "gamma", "10"), 30);
    assert_eq!(verdict("", "alpha", "2"), 40);
    assert_eq!(verdict("", "l1d_flush", "1"), 60);
    assert_eq!(verdict("--set gamma=100", "gamma", "1000"), 60);
    assert_eq!(verdict("--set beta=2", "gamma", "1000"), Value::Null);
    let text = prints("wary replay input", changing("monitor_state", "off"));
    assert!(
        text.contains("monitor_state became \"off\", so windows are missing"),
        "{text}"
    );
    fails(
        "wary replay input",
        changing("surplus_unit", "0"),
        "line 4 has a setting that is out of range",
    );
}

#[test]
fn a_name_is_kept_and_its_controls_are_not_obeyed() {
    let name = "résumé\u{1b}\u{9b}\u{202e}";
    let text = prints("wary replay input", trace(probe(name)));
    assert!(
        text.contains(r"pid 7 (résumé\u{1b}\u{9b}\u{202e}) is"),
        "{text}"
    );
    let json = prints("wary replay input --json", trace(probe(name)));
    assert!(
        json.contains(r#""résumé\u001b\u009b\u202e""#) && !json.contains('\u{9b}'),
        "{json}"
    );
}
