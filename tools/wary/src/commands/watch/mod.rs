//! `wary watch`

mod event;

use std::ffi::OsString;
use std::io::{self, Write};
use std::num::NonZeroU64;
use std::os::fd::AsFd;
use std::process::{Command, Stdio};

use anyhow::Result;
use nix::poll::PollFlags;
use wary_core::kernel::System;
use wary_core::kernel::tracefs::Instance;
use wary_core::kernel::tracefs::levels::{self, Parser};

use self::event::Event;
use crate::host::child::spawn;
use crate::host::journal;
use crate::host::stop::Stop;
use crate::output::{self, note};

const PATIENCE_MILLISECONDS: u16 = 10;

/// Print each change of level, and each guard, as it happens
///
/// It needs root, and reads the kernel's tracepoints through a tracefs instance of
/// its own, which it removes when it ends. If it falls behind, a line says how many
/// changes were lost at most. Times are in UTC, and pids are those of the initial
/// pid namespace.
#[derive(clap::Args)]
pub struct Args {
    /// Print a JSON object on each line
    #[arg(long)]
    json: bool,
    /// End after this many changes of level, and print no guards
    #[arg(long, value_name = "N")]
    count: Option<NonZeroU64>,
    /// Print nothing, and send verdicts and pardons to the journal
    #[arg(long, conflicts_with = "json")]
    journal: bool,
    /// Run this shell command for each verdict, and wait for it
    ///
    /// Its environment has WARY_PID, WARY_COMMAND, WARY_REASON, WARY_ENFORCED, WARY_UNIT,
    /// WARY_CONTAINER and WARY_CGROUP. A process chooses its own name, so quote them. Its output
    /// goes to standard error.
    #[arg(long, value_name = "COMMAND")]
    exec: Option<OsString>,
}

pub fn run(system: &System, args: &Args, out: &mut impl Write) -> Result<()> {
    system.require_wary()?;
    let mut stop = Stop::on_signals()?;
    match args.journal {
        true => journal::check(system)?,
        false => stop = stop.writing_to("-"),
    }
    let shows_guards = !args.journal && args.count.is_none() && system.value("guard_ms").is_ok();
    let mut setup = Vec::from(levels::SETUP);
    setup.extend(shows_guards.then_some(levels::GUARDS));
    let mut instance = Instance::open(system, &setup)?;
    note("watching for changes of level");
    let (mut parser, mut left) = (Parser::default(), args.count.map_or(u64::MAX, u64::from));
    while stop.until_ready(instance.as_fd(), PollFlags::POLLIN)? {
        for record in parser.parse(instance.read()?)? {
            let event = Event::of(record)?;
            // A write to a full pipe would be deaf to signals.
            if !args.journal && !stop.until_ready(io::stdout().as_fd(), PollFlags::POLLOUT)? {
                return Ok(());
            }
            if args.journal {
                // One entry is lost, and not all the later ones.
                log(system, &event).unwrap_or_else(|error| note(format!("{error:#}")));
            } else if args.json {
                output::json(out, &event)?;
            } else {
                writeln!(out, "{} {event}", event.time())?;
            }
            if let Some(script) = args.exec.as_ref().filter(|_| event.is_verdict()) {
                execute(script, &event, &stop).unwrap_or_else(|error| note(format!("{error:#}")));
            }
            left -= u64::from(event.change().is_some());
            if left == 0 {
                return Ok(());
            }
        }
    }
    Ok(())
}

fn log(system: &System, event: &Event) -> Result<()> {
    let Some(fields) = event.fields() else {
        return Ok(());
    };
    let (warning, notice) = ("4", "5");
    let is_pardon = event.change().is_some() && !event.is_verdict();
    let message = event.to_string();
    let mut entry = vec![
        ("MESSAGE", message.as_str()),
        ("PRIORITY", if is_pardon { notice } else { warning }),
        ("SYSLOG_IDENTIFIER", "wary"),
    ];
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_empty()) {
        entry.push((name, value));
        // So that `journalctl -u` and `systemctl status` show it with the unit's own lines.
        entry.extend((*name == "WARY_UNIT").then_some(("OBJECT_SYSTEMD_UNIT", value.as_str())));
    }
    journal::send(system, entry.into_iter())
}

fn execute(script: &OsString, event: &Event, stop: &Stop) -> Result<()> {
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(script);
    shell.envs(event.fields().unwrap_or_default());
    let mut child = spawn(shell.stdin(Stdio::null()).stdout(io::stderr()))?;
    while stop.pause(PATIENCE_MILLISECONDS)? {
        if let Some(status) = child.try_wait()? {
            anyhow::ensure!(
                status.success(),
                "the command of --exec ended with {status}"
            );
            break;
        }
    }
    Ok(())
}
