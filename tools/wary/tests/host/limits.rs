//! Input that is large, or has no end.

use crate::{fails, prints, trace, window};

#[test]
fn an_endless_file_is_refused_wherever_one_is_read() {
    for (line, cause) in [
        ("wary replay /dev/zero", "over 4096 bytes"),
        ("wary replay - </dev/zero", "over 4096 bytes"),
        ("wary replay input --config /dev/zero", "over 1 MiB"),
        ("wary scan --config /dev/zero true", "over 1 MiB"),
        ("wary apply --check /dev/zero", "over 1 MiB"),
    ] {
        fails(&format!("ulimit -v 100000; {line}"), trace([]), cause);
    }
}

#[test]
fn a_name_has_a_limit() {
    let named = |length| trace([window(1, 7, 0, &"a".repeat(length))]);
    assert!(prints("wary replay input", named(128)).contains(&"a".repeat(128)));
    fails("wary replay input", named(129), "over 128 bytes");
}

#[test]
#[ignore = "slow: replays a million windows, twice"]
fn a_million_names_fit_in_200_megabytes() {
    let text = trace((0..1_000_000).map(|number| window(number, 7, 0, &format!("name-{number}"))));
    for (options, pattern) in [("", "name-"), ("--json", r#"'"windows"'"#)] {
        let line = format!(
            "ulimit -v 200000; wary replay input {options} | tr , '\\n' | grep -c {pattern}"
        );
        assert_eq!(prints(&line, &text), "1000000\n");
    }
}

#[test]
#[ignore = "slow: replays two million windows"]
fn more_names_than_the_limit_are_refused() {
    let text = trace((0..=1 << 21).map(|number| window(number, 7, 0, &number.to_string())));
    fails("wary replay input", text, "over 2097152 names");
}
