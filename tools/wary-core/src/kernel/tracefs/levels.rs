//! Changes of level and of guards, from the text of `trace_pipe`.
//!
//! A line holds two process names, unescaped, and a name may hold a line break:
//!
//! ```text
//!             wary-71      [000]     3.250000: wary_level: pid=70 level=isolated from=trusted reason=request comm=sleep
//! ```
//!
//! A name has at most 15 bytes, too few to imitate the start of a record. A record with the
//! process's cgroup may come first, and a cgroup's name cannot hold a line break.

use std::collections::HashMap;
use std::time::Duration;

use crate::detector::rule::Reason;
use crate::kernel::{Error, Result};
use crate::level::Level;
use crate::place::Place;
use crate::text::printable;

pub const SETUP: [(&str, &str); 5] = [
    ("trace_clock", "boot"),
    // Or poll would wait until the buffer is half full.
    ("buffer_percent", "0"),
    ("buffer_size_kb", "256"),
    ("trace_options", "context-info"),
    ("events/wary/enable", "1"),
];

/// The first release's kernel lacks this.
pub const GUARDS: (&str, &str) = ("events/wary_monitor/wary_guard/enable", "1");

/// The first name is padded to this.
const NAME_WIDTH: usize = 16;

#[derive(Debug, PartialEq, Eq)]
pub enum Record {
    Change(Change),
    Guard(Guard),
    /// The reader fell behind, by this many records if the kernel knows.
    Lost(Option<u64>),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Change {
    pub since_boot: Duration,
    pub pid: u32,
    pub level: Level,
    pub from: Level,
    pub reason: String,
    pub command: String,
    pub place: Place,
    /// False if it is only what a verdict would have done.
    pub enforced: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Guard {
    pub since_boot: Duration,
    pub pid: u32,
    pub up: bool,
    pub command: String,
    pub place: Place,
}

impl Change {
    pub fn is_verdict(&self) -> bool {
        self.level == Level::Suspected && self.reason.parse::<Reason>().is_ok()
    }
}

#[derive(Default)]
pub struct Parser {
    /// By pid, until its change comes. Another CPU's records may lie in between.
    places: HashMap<u32, Place>,
}

impl Parser {
    /// Parses what one read returned, which is always whole records.
    pub fn parse(&mut self, mut text: &[u8]) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        while !text.is_empty() {
            if let Some((pid, path, rest)) = cgroup(text) {
                self.places.insert(pid, Place::of(path));
                text = rest;
                continue;
            }
            let next = lost(text).or_else(|| change(text));
            let (mut record, rest) = next.ok_or_else(|| {
                let start = String::from_utf8_lossy(&text[..text.len().min(160)]);
                Error::unexpected("the kernel's trace", start)
            })?;
            match &mut record {
                Record::Change(it) => it.place = self.places.remove(&it.pid).unwrap_or_default(),
                Record::Guard(it) => it.place = self.places.remove(&it.pid).unwrap_or_default(),
                Record::Lost(_) => self.places.clear(),
            }
            records.push(record);
            text = rest;
        }
        Ok(records)
    }
}

fn split<'a>(text: &'a [u8], separator: &str) -> Option<(&'a str, &'a [u8])> {
    let mut windows = text.windows(separator.len());
    let at = windows.position(|window| window == separator.as_bytes())?;
    Some((
        str::from_utf8(&text[..at]).ok()?,
        &text[at + separator.len()..],
    ))
}

fn lost(text: &[u8]) -> Option<(Record, &[u8])> {
    let (line, rest) = split(text.strip_prefix(b"CPU:")?, "\n")?;
    let (_cpu, count) = line.strip_suffix("EVENTS]")?.split_once(" [LOST ")?;
    Some((Record::Lost(count.trim().parse().ok()), rest))
}

/// The pid, the path and the rest.
fn cgroup(text: &[u8]) -> Option<(u32, &[u8], &[u8])> {
    let text = text.get(NAME_WIDTH..)?.strip_prefix(b"-")?;
    let end = text.iter().position(|&byte| byte == b'\n')?;
    let (fields, path) = split(&text[..end], " path=")?;
    let words = Vec::from_iter(fields.split_whitespace());
    let [writer, _cpu, _time, "wary_cgroup:", pid] = words[..] else {
        return None;
    };
    writer.parse::<u32>().ok()?;
    let pid = pid.strip_prefix("pid=")?.parse().ok()?;
    Some((pid, path, &text[end + 1..]))
}

fn change(text: &[u8]) -> Option<(Record, &[u8])> {
    let (mut record, text) = up_to_name(text)?;
    let starts_record = |rest: &[u8]| {
        let is_whole = lost(rest).is_some() || cgroup(rest).is_some();
        rest.is_empty() || is_whole || up_to_name(rest).is_some()
    };
    let ends_name = |&at: &usize| text.get(at) == Some(&b'\n') && starts_record(&text[at + 1..]);
    let end = (0..NAME_WIDTH).find(ends_name)?;
    if let Record::Change(Change { command, .. }) | Record::Guard(Guard { command, .. }) =
        &mut record
    {
        *command = printable(&text[..end]);
    }
    Some((record, &text[end + 1..]))
}

fn up_to_name(text: &[u8]) -> Option<(Record, &[u8])> {
    let (fields, rest) = split(text.get(NAME_WIDTH..)?.strip_prefix(b"-")?, " comm=")?;
    let words = Vec::from_iter(fields.split_whitespace());
    let [writer, _cpu, time, ref event @ ..] = words[..] else {
        return None;
    };
    writer.parse::<u32>().ok()?;
    let (seconds, micros) = time.strip_suffix(':')?.split_once('.')?;
    let since_boot =
        Duration::from_secs(seconds.parse().ok()?) + Duration::from_micros(micros.parse().ok()?);
    let id = |word: &str| word.strip_prefix("pid=")?.parse().ok();
    let record = match *event {
        [
            name @ ("wary_level:" | "wary_unenforced:"),
            pid,
            level,
            from,
            reason,
        ] => Record::Change(Change {
            since_boot,
            pid: id(pid)?,
            level: level.strip_prefix("level=")?.parse().ok()?,
            from: from.strip_prefix("from=")?.parse().ok()?,
            reason: reason.strip_prefix("reason=")?.into(),
            command: String::new(),
            place: Place::default(),
            enforced: name == "wary_level:",
        }),
        ["wary_guard:", _time, pid, up] => Record::Guard(Guard {
            since_boot,
            pid: id(pid)?,
            up: up == "up=1",
            command: String::new(),
            place: Place::default(),
        }),
        _ => return None,
    };
    Some((record, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(name: &[u8]) -> Vec<u8> {
        let fields = b"-71      [000]     3.000250: wary_level: pid=70 level=suspected \
                       from=trusted reason=direct comm=";
        [
            &b" ".repeat(NAME_WIDTH - name.len()),
            name,
            fields,
            name,
            b"\n",
        ]
        .concat()
    }

    fn record(name: &[u8]) -> Record {
        Record::Change(Change {
            since_boot: Duration::from_micros(3_000_250),
            pid: 70,
            level: Level::Suspected,
            from: Level::Trusted,
            reason: "direct".into(),
            command: printable(name),
            place: Place::default(),
            enforced: true,
        })
    }

    fn parse(text: &[u8]) -> Result<Vec<Record>> {
        Parser::default().parse(text)
    }

    #[test]
    fn a_cgroup_goes_with_the_next_change_of_its_process_alone() {
        let cgroup = |pid| {
            format!(
                "{:>16}-71 [000] 3.000250: wary_cgroup: pid={pid} path=/{pid} comm=x\n",
                "a\nb"
            )
        };
        let mut parser = Parser::default();
        let text = [line(b"\n"), (cgroup(70) + &cgroup(9)).into()].concat();
        assert_eq!(parser.parse(&text).unwrap(), [record(b"\n")]);
        let records = parser.parse(&line(b"x").repeat(2)).unwrap();
        let [Record::Change(first), second] = &records[..] else {
            panic!("{records:?}");
        };
        assert_eq!(first.place.name(), Some("/70 comm=x"));
        assert_eq!(*second, record(b"x"));
    }

    #[test]
    fn no_name_disturbs_its_record_or_the_next() {
        let names: [&[u8]; 9] = [
            b"sleep",
            b"",
            b"\n",
            b"a\n\n\n\n\n\n\n\n\n\n\n\n\nb",
            b"-1 comm=x pid=1",
            b"---------------",
            b"\nCPU:0 [LOST EV",
            b"\nCPU:",
            b"\xff\x1b[2J",
        ];
        for first in names {
            for second in names {
                let lost = b"CPU:1 [LOST 9 EVENTS]\n".into();
                let text = [line(first), line(second), lost, line(first)].concat();
                let expected = [
                    record(first),
                    record(second),
                    Record::Lost(Some(9)),
                    record(first),
                ];
                assert_eq!(parse(&text).unwrap(), expected);
            }
        }
    }

    #[test]
    fn a_guard_has_its_direction_and_its_name() {
        let text = format!(
            "{:>16}-71 [000] 3.000250: wary_guard: time=9 pid=70 up=1 comm=a b\n",
            "a"
        );
        let guard = Record::Guard(Guard {
            since_boot: Duration::from_micros(3_000_250),
            pid: 70,
            up: true,
            command: "a b".into(),
            place: Place::default(),
        });
        let text = [line(b"\n"), text.into()].concat();
        assert_eq!(parse(&text).unwrap(), [record(b"\n"), guard]);
    }

    #[test]
    fn an_unknown_loss_is_reported_and_other_text_is_an_error() {
        assert_eq!(
            parse(b"CPU:0 [LOST EVENTS]\n").unwrap(),
            [Record::Lost(None)]
        );
        assert!(parse(b"something else\n").is_err());
    }
}
