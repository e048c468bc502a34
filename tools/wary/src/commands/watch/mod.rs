//! `wary watch`

use std::io::{self, Write};
use std::num::NonZeroU64;
use std::os::fd::AsFd;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use humantime::format_rfc3339_micros;
use nix::poll::PollFlags;
use nix::time::ClockId;
use serde::Serialize;
use wary_core::kernel::System;
use wary_core::kernel::tracefs::Instance;
use wary_core::kernel::tracefs::levels::{self, Record};
use wary_core::level::Level;

use crate::host::stop::Stop;
use crate::output::{self, note};

/// Print each change of level as it happens
///
/// It needs root, and reads the wary:wary_level tracepoint through a tracefs
/// instance of its own, which it removes when it ends. If it falls behind, a line
/// says how many changes were lost. Times are in UTC, and pids are those of the
/// initial pid namespace.
#[derive(clap::Args)]
pub struct Args {
    /// Print a JSON object on each line
    #[arg(long)]
    json: bool,
    /// End after this many changes
    #[arg(long, value_name = "N")]
    count: Option<NonZeroU64>,
}

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
enum Event {
    Change {
        time: String,
        pid: u32,
        level: Level,
        from: Level,
        reason: String,
        command: String,
    },
    Lost {
        time: String,
        count: Option<u64>,
    },
}

pub fn run(system: &System, args: &Args, out: &mut impl Write) -> Result<()> {
    system.require_wary()?;
    let stop = Stop::on_signals()?.writing_to("-");
    let mut instance = Instance::open(system, &levels::SETUP)?;
    note("watching for changes of level");
    let mut left = args.count.map_or(u64::MAX, u64::from);
    while stop.until_ready(instance.as_fd(), PollFlags::POLLIN)? {
        for record in levels::parse(instance.read()?)? {
            // A write to a full pipe would be deaf to signals.
            if !stop.until_ready(io::stdout().as_fd(), PollFlags::POLLOUT)? {
                return Ok(());
            }
            left -= u64::from(matches!(record, Record::Change(_)));
            print(out, &event(record)?, args.json)?;
            if left == 0 {
                return Ok(());
            }
        }
    }
    Ok(())
}

fn event(record: Record) -> Result<Event> {
    let uptime = Duration::from(ClockId::CLOCK_BOOTTIME.now()?);
    let now = SystemTime::now();
    let ago = |age| format_rfc3339_micros((now - age).max(SystemTime::UNIX_EPOCH)).to_string();
    Ok(match record {
        Record::Change(change) => Event::Change {
            time: ago(uptime.saturating_sub(change.since_boot)),
            pid: change.pid,
            level: change.level,
            from: change.from,
            reason: change.reason,
            command: change.command,
        },
        Record::Lost(count) => Event::Lost {
            time: ago(Duration::ZERO),
            count,
        },
    })
}

fn print(out: &mut impl Write, event: &Event, json: bool) -> Result<()> {
    match event {
        _ if json => output::json(out, event)?,
        Event::Change {
            time,
            pid,
            level,
            from,
            reason,
            command,
        } => {
            writeln!(
                out,
                "{time} pid {pid} {from} -> {level} ({reason}) {command}"
            )?;
        }
        Event::Lost { time, count } => {
            let count = count.map_or("some".into(), |count| count.to_string());
            writeln!(out, "{time} lost {count} changes")?;
        }
    }
    Ok(())
}
