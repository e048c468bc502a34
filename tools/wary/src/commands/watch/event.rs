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
    Guard(Guard),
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

#[derive(Serialize)]
pub struct Guard {
    time: String,
    pid: u32,
    up: bool,
    command: String,
    #[serde(flatten)]
    place: Place,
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
            Record::Guard(guard) => Self::Guard(Guard {
                time: ago(uptime.saturating_sub(guard.since_boot)),
                pid: guard.pid,
                up: guard.up,
                command: guard.command,
                place: guard.place,
            }),
            Record::Lost(count) => Self::Lost {
                time: ago(Duration::ZERO),
                count,
            },
        })
    }

    pub fn change(&self) -> Option<&Change> {
        match self {
            Self::Change(change) | Self::Unenforced(change) => Some(change),
            Self::Guard(_) | Self::Lost { .. } => None,
        }
    }

    pub fn time(&self) -> &str {
        match self {
            Self::Change(change) | Self::Unenforced(change) => &change.time,
            Self::Guard(Guard { time, .. }) | Self::Lost { time, .. } => time,
        }
    }

    pub fn is_verdict(&self) -> bool {
        self.change().is_some_and(|change| change.is_verdict)
    }

    /// For the journal and for a command's environment. An ordinary change has none.
    pub fn fields(&self) -> Option<Vec<(&'static str, String)>> {
        let Some(change) = self.change() else {
            return matches!(self, Self::Lost { .. }).then(|| vec![("WARY_EVENT", "lost".into())]);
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
        let (pid, what, command, place) = match self {
            Self::Change(it) | Self::Unenforced(it) => {
                let remark = match self {
                    Self::Unenforced(_) => ", not enforced",
                    _ => "",
                };
                let what = format!("{} -> {} ({}{remark})", it.from, it.level, it.reason);
                (it.pid, what, &it.command, &it.place)
            }
            Self::Guard(it) => {
                let what = if it.up { "guard up" } else { "guard lapsed" };
                (it.pid, what.into(), &it.command, &it.place)
            }
            Self::Lost { count: None, .. } => return write!(out, "lost some changes"),
            Self::Lost {
                count: Some(count), ..
            } => return write!(out, "lost {count} changes"),
        };
        write!(out, "pid {pid} {what} {command}")?;
        place
            .name()
            .map_or(Ok(()), |name| write!(out, " in {name}"))
    }
}
