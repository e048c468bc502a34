//! One thing that `wary watch` has seen: as a line, as JSON and as fields.

use std::fmt;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use humantime::format_rfc3339_micros;
use nix::time::ClockId;
use serde::Serialize;
use wary_core::kernel::tracefs::levels::Record;
use wary_core::level::Level;
use wary_core::place::Place;

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Event {
    Change(Change),
    /// What a verdict would have done.
    Unenforced(Change),
    Lost {
        time: String,
        count: Option<u64>,
    },
}

#[derive(Serialize)]
pub struct Change {
    time: String,
    pid: u32,
    level: Level,
    from: Level,
    reason: String,
    command: String,
    #[serde(flatten)]
    place: Place,
    #[serde(skip)]
    is_verdict: bool,
}

impl Event {
    pub fn of(record: Record) -> Result<Self> {
        let uptime = Duration::from(ClockId::CLOCK_BOOTTIME.now()?);
        let now = SystemTime::now();
        let ago = |age| format_rfc3339_micros((now - age).max(SystemTime::UNIX_EPOCH)).to_string();
        Ok(match record {
            Record::Change(change) => {
                let kind = if change.enforced {
                    Self::Change
                } else {
                    Self::Unenforced
                };
                kind(Change {
                    is_verdict: change.is_verdict(),
                    time: ago(uptime.saturating_sub(change.since_boot)),
                    pid: change.pid,
                    level: change.level,
                    from: change.from,
                    reason: change.reason,
                    command: change.command,
                    place: change.place,
                })
            }
            Record::Lost(count) => Self::Lost {
                time: ago(Duration::ZERO),
                count,
            },
        })
    }

    pub fn change(&self) -> Option<&Change> {
        match self {
            Self::Change(change) | Self::Unenforced(change) => Some(change),
            Self::Lost { .. } => None,
        }
    }

    pub fn time(&self) -> &str {
        match self {
            Self::Change(change) | Self::Unenforced(change) => &change.time,
            Self::Lost { time, .. } => time,
        }
    }

    pub fn is_verdict(&self) -> bool {
        self.change().is_some_and(|change| change.is_verdict)
    }

    /// For the journal and for a command's environment. An ordinary change has none.
    pub fn fields(&self) -> Option<Vec<(&'static str, String)>> {
        let Some(change) = self.change() else {
            return Some(vec![("WARY_EVENT", "lost".into())]);
        };
        let event = match &*change.reason {
            _ if change.is_verdict => "verdict",
            "pardon" => "pardon",
            _ => return None,
        };
        let place = |name: &Option<String>| name.clone().unwrap_or_default();
        let enforced = u8::from(matches!(self, Self::Change(_)));
        Some(vec![
            ("WARY_EVENT", event.into()),
            ("WARY_PID", change.pid.to_string()),
            ("WARY_COMMAND", change.command.clone()),
            ("WARY_FROM", change.from.to_string()),
            ("WARY_LEVEL", change.level.to_string()),
            ("WARY_REASON", change.reason.clone()),
            ("WARY_ENFORCED", enforced.to_string()),
            ("WARY_CGROUP", place(&change.place.cgroup)),
            ("WARY_UNIT", place(&change.place.unit)),
            ("WARY_CONTAINER", place(&change.place.container)),
        ])
    }
}

/// Without its time.
impl fmt::Display for Event {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (change, remark) = match self {
            Self::Change(change) => (change, ""),
            Self::Unenforced(change) => (change, ", not enforced"),
            Self::Lost { count: None, .. } => return write!(out, "lost some changes"),
            Self::Lost {
                count: Some(count), ..
            } => return write!(out, "lost {count} changes"),
        };
        let Change {
            pid,
            from,
            level,
            reason,
            command,
            ..
        } = change;
        write!(
            out,
            "pid {pid} {from} -> {level} ({reason}{remark}) {command}"
        )?;
        let place = change.place.name();
        place.map_or(Ok(()), |name| write!(out, " in {name}"))
    }
}
