//! What is said as the groups run, and when they have ended.

use std::io::Write;

use anyhow::Result;
use wary_core::kernel::System;
use wary_core::text::printable;
use wary_cosched::Set;
use wary_cosched::control::News;
use wary_cosched::plan::{Plan, Slot};
use wary_cosched::record::{Group, Record};

use crate::host::machine::Machine;
use crate::output;

pub fn news(names: &[String], time: f64, news: &News) -> String {
    let list =
        |groups: Set| Vec::from_iter(groups.iter().map(|it| printable(&names[it]))).join(", ");
    let slot = |slot: &Slot| format!("[{}] {:.0} ms", list(slot.groups), slot.seconds * 1e3);
    let plan = |plan: &Plan| match plan.len() {
        1 => "the plain scheduler".into(),
        _ => Vec::from_iter(plan.iter().map(slot)).join(", "),
    };
    let text = match *news {
        News::Profiled(it) => format!(
            "{} alone uses {:.0}% of the CPUs, and beside the rest has {:.0}% of its speed",
            list(Set::only(it.group)),
            it.usage * 100.0,
            it.instructions_crowded / it.instructions_alone.max(1.0) * 100.0,
        ),
        News::Tried(it) => format!(
            "tried {}: progress {:.2}, thesis {:.4}",
            plan(&it.slots),
            it.progress,
            it.thesis
        ),
        News::Chose(chosen) => format!("running {}", plan(chosen)),
        News::Changed(groups) => format!("{} changed", list(groups)),
        News::Ended(groups) => format!("{} ended", list(groups)),
    };
    format!("{time:.2} s: {text}")
}

pub fn machine(record: &Record) -> String {
    let name = Machine::read(&System::running()).map(|it| it.cpu_name());
    let name = name.ok().filter(|name| !name.is_empty());
    format!(
        "{} CPUs: {}",
        record.cpus,
        printable(name.unwrap_or("unknown".into()))
    )
}

pub fn summary(out: &mut impl Write, record: &Record) -> Result<()> {
    let row = |group: &Group| {
        let status = match (group.status, group.ended) {
            (Some(status), _) => status.to_string(),
            (None, Some(_)) => "ended".into(),
            (None, None) => "running".into(),
        };
        let seconds = |it: f64| format!("{it:.2} s");
        [
            printable(&group.name),
            status,
            group.ended.map_or("-".into(), seconds),
            seconds(group.cpu_seconds),
            seconds(group.longest_pause),
        ]
    };
    let titles = ["GROUP", "STATUS", "ENDED", "CPU TIME", "LONGEST PAUSE"].map(String::from);
    output::table(
        out,
        [titles].into_iter().chain(record.groups.iter().map(row)),
    )?;
    if let Some(joules) = record.joules {
        writeln!(out, "{}", output::energy(joules))?;
    }
    Ok(())
}
