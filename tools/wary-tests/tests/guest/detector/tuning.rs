//! `wary trace`, `replay`, `scan` and `calibrate`, as an operator uses them.

use anyhow::Result;
use serde_json::Value;
use wary_rig::{Boot, Machine};
use wary_tests::shell::Shell;

const PROBE: &str = "wary-load flush-reload --bytes 128";

/// These commands also write remarks, to standard error.
fn json(shell: &mut Shell, command: &str) -> Result<Value> {
    shell.json(&format!("{command} 2>/dev/null"))
}

fn verdicts(summary: &Value) -> usize {
    summary["verdicts"].as_array().map_or(usize::MAX, Vec::len)
}

/// How many windows of this length a process's shorter ones fill, with what its children leave it.
/// One may end a sixteenth early.
fn long_windows(trace: &str, pid: &Value, length: u64) -> u64 {
    let records = &Vec::from_iter(trace.lines().flat_map(str::parse::<Value>));
    let children = records.iter().filter(|it| it["heir"] == *pid);
    let cycles = [pid]
        .into_iter()
        .chain(children.map(|it| &it["pid"]))
        .flat_map(|pid| records.iter().filter(move |it| it["pid"] == *pid))
        .filter_map(|it| it["cycles"].as_u64());
    let fill = |(windows, sum), more| match sum + more >= length - length / 16 {
        true => (windows + 1, 0),
        false => (windows, sum + more),
    };
    cycles.fold((0, 0), fill).0
}

#[test]
fn a_trace_replays_under_any_settings_and_a_calibration_is_set_and_kept() -> Result<()> {
    let mut shell = Shell::start(Boot::new("wary-perf", Machine::Model).with("wary-load"))?;
    shell.fails(
        &format!("wary trace su user -c '{PROBE}; exit 3'"),
        3,
        "windows are in wary.trace",
    )?;
    shell.fails("wary trace true", 1, "wary.trace exists")?;
    shell.fails("wary trace -o new nonesuch", 1, "cannot run nonesuch")?;
    shell.fails("su user -c 'wary trace -o new true'", 1, "only root")?;
    shell.prints(
        "wary trace -o - --duration 1ms 2>/dev/null | grep -c settings; ls new* 2>&- | wc -l",
        "1\n0",
    )?;
    // The pipe is the command's, so a trace into a file outlasts its reader.
    shell.prints(
        "{ wary trace -o whole sh -c 'sleep 0.2; exit 3' 2>/dev/null; echo $? >status; } | true; cat status",
        "3",
    )?;

    let same = json(&mut shell, "wary replay --json")?;
    assert_eq!(same["verdicts"][0]["reason"], "direct");
    assert_eq!(
        same["verdicts"][0]["pid"],
        same["recorded_verdicts"][0]["pid"]
    );
    assert_eq!(
        verdicts(&json(&mut shell, "wary replay --json --set Rule=Ratios")?),
        0
    );
    shell.succeeds("printf 'rule = \"ratios\"\\ngamma = 5' >mine.toml")?;
    assert_eq!(
        verdicts(&json(&mut shell, "wary replay --json --config mine.toml")?),
        1
    );
    let joined = json(&mut shell, "wary replay --json --set window=4194304")?;
    let trace = shell.succeeds("cat wary.trace")?;
    let long = long_windows(&trace, &same["verdicts"][0]["pid"], 4194304);
    assert!(
        long >= 4 && joined["programs"]["wary-load"]["windows"] == long,
        "{long}: {joined}"
    );
    let resaved = r"(printf '\357\273\277'; sed 's/$/\r\n/' wary.trace) | wary replay --json -";
    assert_eq!(json(&mut shell, resaved)?, same);
    for (command, cause) in [
        ("wary replay --set window=65536", "cannot be split"),
        ("wary replay --set gamma=0", "from 1 to 1000000"),
        ("wary replay --set monitor=off", "no part in scoring"),
        ("sed 3s/,// wary.trace | wary replay -", "line 3 is damaged"),
        (
            "sed 1s/:1,/:2,/ wary.trace | wary replay -",
            "it has format 2",
        ),
        ("wary replay mine.toml", "header of a wary trace"),
        ("wary replay /dev/zero", "over 4096 bytes"),
    ] {
        shell.fails(command, 1, cause)?;
    }

    shell.succeeds("echo 'phi1 = 901' >/etc/wary.toml")?;
    let output = shell.succeeds("wary calibrate")?;
    println!("{output}");
    assert!(
        output.contains("phi1 is left as it is") && output.contains("window_max: 0 -> 16777216")
    );
    shell.prints("cat /proc/$$/wary_level", "trusted")?;
    shell.succeeds("cd /sys/kernel/wary; saved=$(cat phi4); echo 900 >phi4; wary apply")?;
    shell.prints(
        "[ $saved != 900 ] && [ $saved = $(cat phi4) ] && cat phi1; cd /tmp",
        "901",
    )?;
    assert_eq!(
        verdicts(&json(
            &mut shell,
            &format!("wary scan --json su user -c '{PROBE}'")
        )?),
        1
    );
    shell.finish()
}

#[test]
fn a_scan_needs_neither_wary_nor_root() -> Result<()> {
    let boot = Boot::new("stock", Machine::Model)
        .cpus(2)
        .threads(2)
        .with("wary-load");
    let mut shell = Shell::start(boot)?;
    let mut scan = |words: &str| {
        json(
            &mut shell,
            &format!("su user -c 'wary scan --json {words}'"),
        )
    };
    let probe = scan(&format!("-o kept -- sh -c \"{PROBE}; true\""))?;
    assert_eq!(probe["verdicts"][0]["command"], "wary-load");
    for spread in ["threads --share 2", "processes --share 32"] {
        assert!(
            verdicts(&scan(&format!("{PROBE} --spread {spread}"))?) > 0,
            "{spread}"
        );
    }
    let benign = scan("--set rule=ratios wary calibration-load sort 20000000")?;
    assert!(verdicts(&benign) == 0 && benign["programs"]["wary"]["windows"].as_u64() > Some(15));
    assert_eq!(
        json(&mut shell, "wary replay --json kept")?["verdicts"],
        probe["verdicts"]
    );
    shell.fails("wary scan sh -c 'kill $$'", 143, "nothing ran long enough")?;
    shell.fails("wary scan nonesuch", 1, "cannot run nonesuch")?;
    shell.finish()
}

/// A probe and its victim end together, so either may be the first.
#[test]
fn a_scan_leaves_no_score_to_a_process_that_has_ended() -> Result<()> {
    let mut shell = Shell::start(Boot::new("stock", Machine::Model).with("wary-load"))?;
    let probes = "for bytes in 1 2 3 4 5 6; do wary-load flush-reload --bytes $bytes; done; true";
    shell.succeeds(&format!("wary scan -o kept -- sh -c '{probes}'"))?;
    let trace = shell.succeeds("grep process_exit kept")?;
    let mut ended = Vec::new();
    for line in trace.lines() {
        let exit: Value = line.parse()?;
        assert!(!ended.contains(&exit["heir"]), "{trace}");
        ended.push(exit["pid"].clone());
    }
    assert_eq!(ended.len(), 13, "{trace}");
    shell.finish()
}

#[test]
#[ignore = "slow: calibrates twice"]
fn both_methods_calibrate_a_stock_kernel() -> Result<()> {
    let mut shell = Shell::start(Boot::new("stock", Machine::Model))?;
    for method in ["robust", "midpoint"] {
        println!(
            "{}",
            shell.succeeds(&format!("wary calibrate --method {method} -o mine.toml"))?
        );
    }
    shell.succeeds(
        "wary apply --check mine.toml && grep -q robust mine.toml.1 && grep -q midpoint mine.toml",
    )?;
    shell.finish()
}
