//! `wary doctor`, and what the other commands say when wary is refused.

use anyhow::{Context, Result};
use serde_json::Value;
use wary_rig::{Boot, Machine};
use wary_tests::cpus::skylake_without;
use wary_tests::lab;
use wary_tests::shell::Shell;

fn skipped(doctor: &Value) -> Vec<&str> {
    let all = doctor["mitigations"].as_array().into_iter().flatten();
    let skipped = all.filter(|mitigation| mitigation["skipped"] == true);
    skipped
        .filter_map(|mitigation| mitigation["name"].as_str())
        .collect()
}

/// What doctor foretells without wary is what a wary kernel then does.
#[test]
fn doctor_foretells_what_is_skipped() -> Result<()> {
    for (cpu, arm, expected) in [
        ("skylake-vm", "wary", "pti verw bhb ibrs rsb"),
        ("icelake", "wary", "bhb thunks"),
        ("zen3", "wary-perf", "verw rsb untrain thunks"),
    ] {
        let boot = |arm| Boot::new(arm, Machine::Model).cpu(cpu);
        let script = "cat /sys/kernel/wary/skipped; wary doctor --json";
        let text = lab().run(&boot(arm).script(script))?.text()?;
        let (kernel, doctor) = text.split_once('\n').context("one line")?;
        assert_eq!(kernel, expected);
        let mut doctors = vec![doctor.parse::<Value>()?];
        for arm in ["stock", "off"] {
            let doctor = lab().run(&boot(arm).script("wary doctor --json"))?;
            doctors.push(doctor.text()?.parse()?);
        }
        for doctor in doctors {
            assert_eq!(skipped(&doctor).join(" "), kernel, "{doctor}");
            assert_eq!(doctor["verdict"], "worth-trying", "{doctor}");
            assert_eq!(doctor["events"]["state"], "counting", "{doctor}");
        }
    }
    Ok(())
}

/// Judges the guest as a kernel that has heard of no flaw would show it.
const AS_AN_OLD_KERNEL_SHOWS_IT: &str = "mkdir -p old/proc/sys/kernel old/sys/devices/system/cpu; \
    cp /proc/sys/kernel/osrelease old/proc/sys/kernel; \
    sed '/^bugs/d; s/ pti / /' /proc/cpuinfo >old/proc/cpuinfo; cp /proc/cmdline old/proc; \
    wary doctor --json --root old";

fn foretells_from_the_cpu_alone(boot: Boot) -> Result<()> {
    let mut shell = Shell::start(boot)?;
    let doctor = shell.json(AS_AN_OLD_KERNEL_SHOWS_IT)?;
    let kept = doctor["strict_keeps"].as_array().context("no list")?;
    let mut shed = skipped(&doctor);
    shed.retain(|name| !kept.contains(&Value::from(*name)));
    let kernel = shell.succeeds("cat /sys/kernel/wary/skipped")?;
    assert_eq!(shed.join(" "), kernel.replace("none", ""), "{doctor}");
    let files = shell.succeeds("cat /sys/devices/system/cpu/vulnerabilities/*")?;
    let stays = doctor["stays"].to_string();
    let sheds_thunks = skipped(&doctor).contains(&"thunks");
    for (name, text) in [("\"retpolines", "Retpolines"), ("safe-ret", "Safe RET")] {
        assert_eq!(
            stays.contains(name),
            files.contains(text) && !sheds_thunks,
            "{stays} {files}"
        );
    }
    shell.finish()
}

#[test]
fn doctor_foretells_what_strict_mode_keeps_in_a_guest() -> Result<()> {
    foretells_from_the_cpu_alone(Boot::new("wary-strict", Machine::Model).cpu("skylake-vm"))
}

#[test]
#[ignore = "slow: boots a dozen CPUs"]
fn doctor_agrees_with_the_kernel_on_other_cpus() -> Result<()> {
    let strict = |machine| Boot::new("wary-strict", machine);
    // A copy does not show that the second one's hypervisor rules out ITS.
    for (cpu, vouched) in [
        ("skylake,hypervisor=on", "wary.trust_topology=1"),
        ("skylake-vm", "wary.trust_topology=1 wary.trust_barrier=1"),
    ] {
        foretells_from_the_cpu_alone(strict(Machine::Model).cpu(cpu).append(vouched))?;
    }
    for cpu in [
        "skylake",
        "skylake,model=79",
        "skylake-vm,model=79",
        "icelake",
        "icelake,hypervisor=on",
        "icelake,hypervisor=on,model=85,stepping=7",
        "zen3",
        "zen3,hypervisor=on",
    ] {
        foretells_from_the_cpu_alone(strict(Machine::Model).cpu(cpu)).context(cpu)?;
    }
    for cpu in [
        "EPYC",
        "EPYC-Rome",
        "EPYC-Milan",
        "EPYC-Milan,-hypervisor",
        "EPYC-Milan,model=17",
        "EPYC-Milan,family=26,model=2",
    ] {
        let boot = strict(Machine::Tcg).cpu(format!("{cpu},check=off"));
        // QEMU has no SRSO_NO bit for Zen 5, which a real one sets.
        let boot = match cpu.contains("family=26") {
            true => boot.append("spec_rstack_overflow=off"),
            false => boot,
        };
        foretells_from_the_cpu_alone(boot).context(cpu)?;
    }
    Ok(())
}

#[test]
fn an_event_that_does_not_count_leaves_only_strict_mode() -> Result<()> {
    let cpu = skylake_without(&["B0/10"])?;
    let boot = Boot::new("stock", Machine::Model).cpu(cpu.path().to_string_lossy());
    let doctor = lab().run(&boot.script("wary doctor --json"))?.text()?;
    let doctor: Value = doctor.parse()?;
    assert_eq!(doctor["verdict"], "strict-only", "{doctor}");
    assert!(doctor["notes"].to_string().contains("not count LLC misses"));
    Ok(())
}

#[track_caller]
fn is_near(value: &Value, expected: f64, most: f64) {
    let is_near = value
        .as_f64()
        .is_some_and(|it| (it - expected).abs() <= most);
    assert!(is_near, "{value} is not within {most} of {expected}");
}

/// The model's clock is exact, so its costs are the right answers, with one cycle for each
/// instruction. A spinning process shares the one CPU all the while.
#[test]
#[ignore = "slow: times every mitigation on the model"]
fn measuring_finds_the_models_costs_and_counts_on_a_busy_cpu() -> Result<()> {
    let mut shell = Shell::start(Boot::new("stock", Machine::Model))?;
    let reads = "dd if=/dev/zero of=/dev/null bs=1";
    let pid = shell.succeeds(&format!("sh -c '{reads}; :' >/dev/null 2>&1 & echo $!"))?;
    let busy = shell.json(&format!("wary doctor --json --pid {pid} --duration 20ms"))?;
    shell.succeeds("killall dd; wait")?;
    for (key, cycles) in [
        ("verw", 519.0),
        ("lfence", 21.0),
        ("mfence", 34.0),
        ("rdpmc", 41.0),
        // Three instructions more, and a misprediction.
        ("safe_ret", 17.0),
        ("retpoline", 17.0),
    ] {
        is_near(&busy["measured"][key], cycles, 0.5 + cycles / 100.0);
    }
    is_near(&busy["measured"]["core_ghz"], 1.0, 0.01);
    // The shell only waits, so these are its child's.
    assert!(busy["work"]["syscalls"].as_u64() > Some(5000), "{busy}");

    let mut work = |count| {
        let command = format!("wary doctor --json -- {reads} count={count} 2>/dev/null");
        shell
            .json(&command)
            .map(|it| it["work"]["syscalls"].as_u64())
    };
    let (few, many) = (work(1000)?, work(3000)?);
    assert_eq!(few.map(|it| it + 2 * 2000), many);
    shell.finish()
}

#[test]
fn a_refusal_at_boot_is_explained() -> Result<()> {
    let mut shell = Shell::start(Boot::new("wary", Machine::Tcg).append("mitigations=off"))?;
    for command in ["status", "watch", "mark 1 --level isolated"] {
        shell.fails(&format!("wary {command}"), 1, "refused to turn wary on")?;
    }
    shell.fails("wary run --level isolated echo ran", 125, "refused")?;
    shell.prints("wary run --level isolated --if-available echo ran", "ran")?;
    shell.prints("wary metrics | grep -v '^#'", "wary_enabled 0")?;
    assert_eq!(shell.json("wary doctor --json")?["wary"], "refused");
    shell.finish()
}
