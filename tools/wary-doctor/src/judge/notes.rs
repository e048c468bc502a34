//! What an operator should know beside the verdict.

use super::mitigations::{Mitigation, NO_IBPB, Selection};
use super::report::{
    Events, Report, State, Verdict, exposes_siblings, is_supported, may_hide_siblings,
};
use crate::machine::Machine;

/// Below this share of busy time in the kernel, no mitigation of its entries matters.
const LEAST_KERNEL_PERCENT: u64 = 2;

pub fn on(report: &Report, machine: &Machine, selection: &Selection) -> Vec<String> {
    let mut notes = Vec::new();
    if matches!(report.verdict, Verdict::WorthTrying | Verdict::StrictOnly) {
        notes.extend(gain(report, machine));
        notes.extend(monitor(report));
        notes.extend(siblings(report, machine));
        notes.extend(barrier(report, selection));
        // A kernel shows the flag only while it enters that way.
        notes.extend(machine.has_flag("fred").then(|| {
            "This kernel uses FRED, as Linux 7.3 does by default. wary does not start with it, so boot with fred=off.".into()
        }));
    }
    if let Some(flaw) = selection.lacks_microcode_for {
        notes.push(format!(
            "This CPU has the {flaw} flaw. Linux {} runs a VERW against it only with newer \
             microcode, and trusted processes would then skip that.",
            machine.linux
        ));
    }
    if machine.wary.is_none() && is_supported(machine) {
        if report.generation.is_none() {
            notes.push(
                "This CPU is not in wary's table, so a flaw that this kernel does not report may \
                 have been missed."
                    .into(),
            );
        }
        let assumed = selection.assumed.iter();
        notes.extend(assumed.map(|it| format!("This answer assumes of the CPU that {it}.")));
    }
    notes
}

fn gain(report: &Report, machine: &Machine) -> Option<String> {
    let off = report.to_shed().filter(|it| it.state == State::Off);
    let off = Vec::from_iter(off.map(|it| it.name.name())).join(", ");
    if !off.is_empty() {
        let refusal = match machine.option("mitigations") {
            Some(it) if it.starts_with("off") => " It does not start under mitigations=off.",
            // The attack vectors of Linux 7.3.
            Some(it) if it.contains(",no_") => {
                " What mitigations= turns off stays off for every process."
            }
            _ => "",
        };
        return Some(format!(
            "This kernel does not run {off}, which Linux {} does by default. For that part \
             wary would add protection here, not speed.{refusal}",
            machine.linux
        ));
    }
    let percent = machine.kernel_percent.filter(|_| report.work.is_none())?;
    let too_little = match percent {
        ..LEAST_KERNEL_PERCENT => ", too little for wary to be worth it",
        _ => "",
    };
    Some(format!(
        "Only programs that enter the kernel often gain. Since boot, {percent}% of this machine's \
         busy time was spent there{too_little}."
    ))
}

fn monitor(report: &Report) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(cost) = report.monitor_cost {
        let exits = match report.virtual_machine {
            true => " In a virtual machine each read (RDPMC) exits to the hypervisor.",
            false => "",
        };
        let slower = match cost.can_outweigh() {
            true => format!(
                " Detect mode is slower than stock for such work if it makes fewer than about {:.0} \
                 system calls for each switch. wary=strict wary.monitor=off has no such cost.",
                cost.break_even.ceil()
            ),
            false => " One system call sheds more than that.".into(),
        };
        notes.push(format!(
            "For threads that miss the last-level cache or the TLB, the monitor reads {} counters \
             at each context switch, which takes {:.0} to {:.0} cycles.{exits}{slower}",
            cost.reads, cost.switch.low, cost.switch.high
        ));
    }
    match &report.events {
        Some(Events::Dead(reason)) => notes.push(format!("When they were tried, {reason}.")),
        Some(Events::Untried(reason)) => notes.push(format!(
            "The monitor's events may not count here. They could not be tried, because {reason}."
        )),
        None if report.monitor_cost.is_some() && report.virtual_machine => notes.push(
            "A hypervisor can filter the monitor's events. Run `wary doctor` on the machine \
             itself to see them count."
                .into(),
        ),
        _ => {}
    }
    if report.verdict == Verdict::WorthTrying {
        notes.push(
            "Detection can be evaded, and it comes after the first leaked bits. If this machine \
             runs code that you do not trust, use wary=strict."
                .into(),
        );
    }
    notes
}

fn barrier(report: &Report, selection: &Selection) -> Option<String> {
    let needs_one = |it: Mitigation| {
        matches!(
            it,
            Mitigation::Ibrs | Mitigation::Untrain | Mitigation::Ibpb | Mitigation::Thunks
        )
    };
    report.to_shed().find(|it| needs_one(it.name))?;
    Some(match selection.barrier_flaw {
        None => "A switch between processes of different levels flushes the branch predictors, so \
                 give trusted work CPUs of its own."
            .into(),
        Some(flaw) => {
            let kept = Vec::from_iter(report.strict_keeps.iter().map(|it| it.name())).join(", ");
            match flaw {
                NO_IBPB => {
                    format!("{flaw}, so nothing goes between the levels. Strict mode keeps {kept}.")
                }
                _ => format!(
                    "{flaw}, so the barrier between levels may be incomplete. Strict mode keeps \
                     {kept} until you vouch for it with wary.trust_barrier=1."
                ),
            }
        }
    })
}

fn siblings(report: &Report, machine: &Machine) -> Vec<String> {
    let kept = Vec::from_iter(report.strict_keeps.iter().map(|it| it.name())).join(", ");
    let keeps = match kept.as_str() {
        "" => String::new(),
        _ if report.strict_keeps.contains(&Mitigation::Ibrs) => {
            format!(" So strict mode keeps IBRS for everyone, and sheds none of {kept}.")
        }
        _ => format!(" So strict mode sheds none of {kept}."),
    };
    let mut notes = Vec::new();
    if may_hide_siblings(machine) {
        notes.push(format!(
            "A hypervisor may hide SMT siblings, so processes of different levels may share a \
             core.{keeps} If the virtual CPUs are pinned and their topology is true, vouch for \
             it with wary.trust_topology=1."
        ));
    }
    if exposes_siblings(machine) {
        let keeps = if notes.is_empty() { &keeps } else { "" };
        notes.push(format!(
            "SMT is on: processes of different levels can share a core.{keeps} \
             wary.core_sched=1 or nosmt keeps them apart."
        ));
    }
    if (machine.wary.as_ref()).is_some_and(|wary| wary.quarantine_shares_llc) {
        notes.push("The quarantine CPUs share a last-level cache with the others.".into());
    }
    notes
}
