//! Each of the detector's events counts when it is made to happen.

use std::os::unix::fs::MetadataExt;

use anyhow::{Result, ensure};
use nix::errno::Errno;
use serde_json::{Map, json};
use strum::VariantArray;
use wary_core::detector::rule::{BASIC_EVENTS, Window};
use wary_core::detector::trace::Record;
use wary_core::kernel::tracefs::{Instance, windows};
use wary_core::kernel::{Error, WARY};
use wary_core::level::Level;
use wary_pmu::liveness::{self, Event, Liveness, Outcome};

use crate::commands::selftest::report::Finding;
use crate::commands::selftest::subject::{Order, Subject};
use crate::commands::selftest::trial::Trial;

/// PROC_PID_INIT_INO, in the kernel's linux/proc_ns.h.
const INITIAL_PID_NAMESPACE: u64 = 0xEFFF_FFFC;

pub fn count(trial: &Trial) -> Result<Finding> {
    if trial.machine.is_arm() {
        return super::activity::count();
    }
    match trial.system.parsed(&format!("{WARY}/events"))? {
        0 => through_perf(trial),
        events => in_windows(trial, events),
    }
}

fn through_perf(trial: &Trial) -> Result<Finding> {
    let machine = trial.machine;
    if !machine.has_counters {
        return Ok(Finding::skip("there are no performance counters"));
    }
    let Some(codes) = machine.event_codes() else {
        return Ok(Finding::skip("no events are known for this CPU"));
    };
    // The others are the `ratios` rule's alone.
    let codes = match &*trial.system.value("rule")? {
        "ratios" => codes,
        _ => &codes[..BASIC_EVENTS],
    };
    let liveness = liveness::check(machine.field("vendor_id"), codes)?;
    Ok(judge(&liveness, "perf"))
}

/// A running monitor may leave perf no counter. Its windows show what its own counters gained.
fn in_windows(trial: &Trial, events: usize) -> Result<Finding> {
    let system = trial.system;
    let unseen = |why: &str| Ok(Finding::skip(format!("the monitor has them, and {why}")));
    if system.value("monitor_state")? != "running" {
        return unseen("it is blind on some CPUs");
    }
    // A kernel without pid namespaces has no such file.
    let namespace = system.path("/proc/self/ns/pid").metadata();
    if namespace.is_ok_and(|it| it.ino() != INITIAL_PID_NAMESPACE) {
        return unseen("its windows do not have this container's pids");
    }
    let mut subject = Subject::start(trial, Level::Isolated)?;
    let only_ours = format!("pid == {}", subject.pid);
    let setup = [
        &[("events/wary_monitor/filter", &*only_ours)],
        &windows::SETUP[..],
    ]
    .concat();
    let mut instance = match Instance::open(system, &setup) {
        Err(error @ (Error::TracingForbidden | Error::NoTracefs)) => {
            return unseen(&error.to_string());
        }
        opened => opened?,
    };
    subject.ask::<()>(Order::Cause { events: 1 + events })?;
    // Its exit hands in its last window, however long windows are.
    drop(subject);
    instance.stop()?;
    let (mut sum, mut seen) = (Window::default(), false);
    while let text @ [_, ..] = instance.read()? {
        for record in windows::records(text)? {
            if let Record::Window(counts) | Record::ThreadExit(counts) = record {
                sum += counts.window;
                seen = true;
            }
        }
    }
    ensure!(seen, "the monitor gave a test process no window");
    let counts = [sum.cycles].into_iter().chain(sum.events).take(1 + events);
    let outcomes = (Event::VARIANTS.iter().copied()).zip(counts.map(Outcome::of_count));
    Ok(judge(&Liveness(outcomes.collect()), "the monitor"))
}

fn judge(liveness: &Liveness, reader: &str) -> Finding {
    let finding = match (liveness.none_dead(), liveness.untried()) {
        (Err(dead), _) => Finding::fail(dead.to_string()),
        (_, Some((_, Outcome::Unopened(Errno::EACCES | Errno::EPERM)))) => {
            Finding::skip("this user may not use perf events")
        }
        (_, Some((event, Outcome::Unopened(errno)))) => {
            Finding::skip(format!("perf refused to count {event}: {}", errno.desc()))
        }
        (_, Some((event, _))) => Finding::skip(format!("perf had no counter free for {event}")),
        (_, None) => {
            let events = liveness.0.len() - 1;
            Finding::pass(format!("{reader} counts cycles and all {events} events"))
        }
    };
    let counts = liveness.0.iter().filter_map(|&(event, outcome)| {
        let count = match outcome {
            Outcome::Counted(count) => json!(count),
            Outcome::Dead => json!(0),
            Outcome::Unscheduled | Outcome::Unopened(_) => json!(null),
        };
        Some((json!(event).as_str()?.to_owned(), count))
    });
    finding.with("counts", Map::from_iter(counts))
}
