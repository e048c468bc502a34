//! The monitor's windows, from its tracepoints.

use std::collections::HashMap;

use crate::detector::rule::{BranchUse, EVENTS, Settings, Window};
use crate::detector::trace::{Counts, FORMAT, GuardChange, Header, Record, Source, Verdict};
use crate::kernel::{Error, Result, System, WARY};

/// The buffer is read in large, rare steps, so that reading hardly disturbs the caches.
pub const SETUP: [(&str, &str); 5] = [
    ("trace_clock", "mono"),
    ("buffer_percent", "25"),
    ("buffer_size_kb", "1024"),
    ("trace_options", "nocontext-info"),
    ("events/wary_monitor/enable", "1"),
];

pub fn header(system: &System, cpu: &str) -> Result<Header> {
    system.require_wary()?;
    let events = system.parsed(&format!("{WARY}/events"));
    // arm64's kernel has no monitor, and none of its files.
    let is_off = system
        .value("monitor_state")
        .is_ok_and(|state| state == "off");
    let events = events.or_else(|_| is_off.then_some(0).ok_or(Error::OlderKernel))?;
    if events == 0 {
        return Err(Error::NoMonitor(system.value("monitor_state")?));
    }
    let mut settings = Settings::default();
    for name in settings.values().into_keys() {
        let value = match system.value(&name) {
            // The first release's kernel has neither guards nor branch monitoring.
            Err(_) if name == "guard_ms" => "0".into(),
            Err(_) if name == "branch" => "off".into(),
            value => value?,
        };
        let changed = settings.with([(&name, &value)]);
        settings = changed.map_err(|_| Error::unexpected(format!("{WARY}/{name}"), value))?;
    }
    if system
        .value("branch_state")
        .is_ok_and(|state| state.starts_with("blind"))
    {
        settings.branch = BranchUse::Off;
    }
    Ok(Header {
        format: FORMAT,
        source: Source::Kernel,
        cpu: cpu.into(),
        events,
        settings,
    })
}

/// Of what one read returned. The kernel writes `?` for each byte of a name that is not
/// printable ASCII.
pub fn records(text: &[u8]) -> Result<Vec<Record>> {
    let text = String::from_utf8_lossy(text);
    let record = |line| parse(line).ok_or_else(|| Error::unexpected("the kernel's trace", line));
    text.lines().map(record).collect()
}

fn parse(line: &str) -> Option<Record> {
    if let Some((_, notice)) = line
        .strip_prefix("CPU:")
        .and_then(|it| it.split_once(" [LOST "))
    {
        let count = notice.split(' ').next()?.parse().unwrap_or(1);
        return Some(Record::Lost { count });
    }
    let (name, rest) = line.split_once(": ")?;
    let (rest, command) = rest.split_once(" comm=").unwrap_or((rest, ""));
    let fields: HashMap<_, _> = rest
        .split(' ')
        .filter_map(|it| it.split_once('='))
        .collect();
    let number = |name| fields.get(name)?.parse::<u64>().ok();
    let id = |name| u32::try_from(number(name)?).ok();
    let (time, pid, command) = (number("time")?, id("pid")?, command.to_owned());
    let counts = || {
        let events = fields.get("events")?.split(',').map(|it| it.parse().ok());
        let events: [u64; EVENTS] = events.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        let cycles = number("cycles")?;
        Some(Counts {
            time,
            pid,
            tid: id("tid")?,
            window: Window {
                cycles,
                events,
                timed: number("timed").unwrap_or(0),
                trips: number("trips").unwrap_or(0),
            },
            huge: number("huge")? != 0,
            starting: number("starting")? != 0,
            first: number("first")? != 0,
            guarded: number("guarded") == Some(1),
            score: id("score"),
            command: command.clone(),
        })
    };
    Some(match name {
        "wary_window" => Record::Window(counts()?),
        "wary_thread_exit" => Record::ThreadExit(counts()?),
        "wary_fork" => Record::Fork {
            time,
            pid,
            tid: id("tid")?,
            child_pid: id("other_pid")?,
            child_tid: id("other_tid")?,
        },
        "wary_process_exit" => Record::ProcessExit {
            time,
            pid,
            heir: id("other_pid").filter(|&heir| heir != 0),
        },
        "wary_forget" => Record::Forget {
            time,
            pid,
            tid: id("tid")?,
        },
        "wary_verdict" => Record::Verdict(Verdict {
            time,
            pid,
            reason: fields.get("reason")?.parse().ok()?,
            command,
        }),
        "wary_guard" => Record::Guard(GuardChange {
            time,
            pid,
            up: number("up")? != 0,
            command,
        }),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pass_for_a_field() {
        let line = "wary_window: time=5 pid=7 tid=8 cycles=9 events=1,2,3,4,5,6 huge=0 starting=1 first=0 score=2 comm= pid=1 comm=x";
        let Some(Record::Window(counts)) = parse(line) else {
            panic!("not a window");
        };
        assert_eq!((counts.pid, &*counts.command), (7, " pid=1 comm=x"));
        assert_eq!(counts.window.events, [1, 2, 3, 4, 5, 6]);
    }

    #[test]
    fn losses_are_records_whether_counted_or_not() {
        assert_eq!(
            parse("CPU:1 [LOST 12 EVENTS]"),
            Some(Record::Lost { count: 12 })
        );
        assert_eq!(
            parse("CPU:1 [LOST EVENTS]"),
            Some(Record::Lost { count: 1 })
        );
    }
}
