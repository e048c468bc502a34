//! The report, for a person.

use std::io::Write;

use anyhow::Result;
use wary_core::kernel::Support;
use wary_core::text::printable;
use wary_doctor::cost::{Measured, Span, Work};
use wary_doctor::judge::{Events, Mitigation, Report, State, Verdict};

use crate::output;

pub fn print(out: &mut impl Write, report: &Report) -> Result<()> {
    summary(out, report)?;
    writeln!(out)?;
    mitigations(out, report)?;
    writeln!(out)?;
    vulnerabilities(out, report)?;
    if let Some(measured) = &report.measured {
        timings(out, measured)?;
    }
    if let Some(work) = &report.work {
        forecast(out, work, report)?;
    }
    let verdict = match report.verdict {
        Verdict::WorthTrying => "worth trying",
        Verdict::StrictOnly => "worth trying with wary=strict wary.monitor=off only",
        Verdict::NotWorthIt => "not worth it",
        Verdict::Unknown => "unknown",
    };
    writeln!(out, "\nVerdict: {verdict}. {}", report.reason)?;
    for note in &report.notes {
        writeln!(out, "- {note}")?;
    }
    Ok(())
}

fn summary(out: &mut impl Write, report: &Report) -> Result<()> {
    let kernel = match (report.wary, &report.mode, &report.monitor_state) {
        (Support::Stock, ..) => "stock: it shows no sign of wary".into(),
        (Support::On, Some(mode), Some(state)) => format!("wary in {mode} mode, monitor {state}"),
        (support, ..) => support.explanation().into(),
    };
    let counters = match (report.counters, report.monitor_knows_cpu, &report.events) {
        _ if report.activity_monitors => "activity monitors, which cannot drive the monitor",
        _ if report.is_arm => "none that the monitor can use",
        (false, ..) => "none (a virtual machine gets them only from its hypervisor)",
        (true, false, _) => "present, but the monitor does not know this CPU's events",
        (true, true, Some(Events::Counting)) => "present, and each of the monitor's events counts",
        (true, true, Some(Events::Dead(_))) => "present, but not all of the monitor's events count",
        (true, true, _) => "present, and the monitor knows this CPU's events",
    };
    let place = match report.virtual_machine {
        _ if report.is_arm => "arm64",
        true => "in a virtual machine",
        false => "on bare metal",
    };
    let kind = format!("{}, {place}", report.generation.unwrap_or("unlisted"));
    let smt = match (report.smt, report.virtual_machine) {
        (true, _) => "on",
        (false, true) => "off, or hidden by the hypervisor",
        (false, false) => "off",
    };
    let rows = [
        ["CPU", &printable(&report.cpu)],
        ["Kind", &kind],
        ["Kernel", &printable(kernel)],
        ["Counters", counters],
        ["SMT", smt],
    ];
    output::table(out, rows.map(|row| row.map(String::from)))
}

fn mitigations(out: &mut impl Write, report: &Report) -> Result<()> {
    let linux = report.linux;
    let unused = format!("{linux} does not use it here");
    let mut rows = vec![["MITIGATION", "COST", "HERE", "TRUSTED PROCESSES"].map(String::from)];
    // Arm has only these two.
    let is_own = |name| !report.is_arm || matches!(name, Mitigation::Pti | Mitigation::Bhb);
    for it in report.mitigations.iter().filter(|it| is_own(it.name)) {
        let state = match it.state {
            State::On => "paid",
            State::Off => "off",
            State::NotNeeded => "not needed",
        };
        let trusted = match (it.skipped, report.wary) {
            (true, Support::On) => "skip it",
            (true, _) if report.strict_keeps.contains(&it.name) => "would skip it in detect mode",
            (true, _) => "would skip it",
            (false, _) if it.state != State::On => "-",
            (false, _) if it.runs || it.is_global => "pay too",
            (false, _) => &unused,
        };
        rows.push([it.name.name(), it.description, state, trusted].map(String::from));
    }
    output::table(out, rows)?;
    if !report.stays.is_empty() {
        writeln!(
            out,
            "\nUnder Linux {linux}, trusted processes still pay for:"
        )?;
    }
    let stays = report.stays.iter();
    let rows = stays.map(|it| [format!("  {}", it.name.name()), it.description.into()]);
    output::table(out, rows)
}

fn vulnerabilities(out: &mut impl Write, report: &Report) -> Result<()> {
    writeln!(
        out,
        "wary leaves every other mitigation as it is. The kernel reports:"
    )?;
    let all = report.vulnerabilities.iter();
    let affected = all.filter(|(_, text)| *text != "Not affected");
    let rows: Vec<_> = affected
        .map(|(name, text)| [format!("  {}", printable(name)), printable(text)])
        .collect();
    if rows.is_empty() {
        writeln!(out, "  nothing")?;
    }
    output::table(out, rows)
}

fn timings(out: &mut impl Write, it: &Measured) -> Result<()> {
    let ghz = it.core_ghz;
    writeln!(
        out,
        "\nMeasured at {ghz:.2} GHz, in core cycles over the plain form:"
    )?;
    let rows = [
        ("safe RET", it.safe_ret),
        ("retpoline", it.retpoline),
        ("LFENCE", it.lfence),
        ("VERW", it.verw),
        ("BHB loop", it.bhb_loop),
        ("RSB fill", it.rsb_fill),
        ("MFENCE", it.mfence),
        ("RDTSC", it.rdtsc),
        ("CPUID", it.cpuid),
        ("RDPMC", it.rdpmc),
        ("system call", Some(it.syscall)),
        ("page fault", Some(it.fault)),
        ("context switch", Some(it.switch)),
    ];
    let row = |(name, cycles): (&str, Option<f64>)| {
        Some([format!("  {name}"), format!("{:6.0}", cycles?)])
    };
    output::table(out, rows.into_iter().filter_map(row))
}

fn forecast(out: &mut impl Write, work: &Work, report: &Report) -> Result<()> {
    let (user, kernel) = (work.user_seconds, work.kernel_seconds);
    let (faults, switches) = (work.faults, work.switches);
    let calls = (work.syscalls).map_or(String::new(), |it| format!("{it} system calls, "));
    writeln!(
        out,
        "\nThe work took {user:.3} s in user mode and {kernel:.3} s in the kernel, with \
         {calls}{faults} faults and {switches} switches."
    )?;
    let Some(forecast) = report.forecast else {
        return Ok(writeln!(out, "There is no gain to forecast.")?);
    };
    writeln!(
        out,
        "Trusted, it would save this share of its CPU time against a stock Linux {}:",
        report.linux
    )?;
    let range = |gain: Span| format!("{:.1}% to {:.1}%", gain.low, gain.high);
    let detect = forecast
        .detect
        .map_or("it has no monitor here".into(), range);
    let rows = [
        ["  in strict mode".into(), range(forecast.strict)],
        ["  in detect mode".into(), detect],
    ];
    output::table(out, rows)?;
    if work.syscalls.is_none() {
        writeln!(
            out,
            "The range is wide because system calls were not counted, which takes root and tracefs."
        )?;
    }
    Ok(())
}
