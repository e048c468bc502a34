//! `wary trace`

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use wary_core::detector::trace::Record;
use wary_core::kernel::System;

use crate::host::child::{command_of, passed_on};
use crate::host::stop::Stop;
use crate::observe::monitor::{self, Subject};
use crate::output::{NewFile, note};

/// Record the monitor's windows, for `wary replay`
///
/// It needs root and a running monitor. With a command, it records that command
/// and its descendants until it ends, and passes on its exit status. Without one,
/// it records every process until it is interrupted. Changes of the settings are
/// recorded too. The file is readable by its owner alone.
#[derive(clap::Args)]
pub struct Args {
    /// A new file, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "wary.trace")]
    output: PathBuf,
    /// Stop recording after this long, such as 30s. A command is left running
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(system: &System, args: &Args) -> Result<ExitCode> {
    let header = monitor::header(system)?;
    let file = NewFile::create(&args.output)?;
    let mut command = command_of(&args.command);
    let (mut windows, mut lost) = (0_u64, 0);
    let stop = Stop::on_signals()?.writing_to(&args.output);
    let status = file.write_trace(&header, |write| {
        let mut keep = |record| {
            match record {
                Record::Window(_) => windows += 1,
                Record::Lost { count } => lost += count,
                _ => {}
            }
            write(&record)
        };
        monitor::record(
            system,
            &header,
            &stop,
            command
                .as_mut()
                .map_or(Subject::Everything, Subject::Command),
            args.duration,
            &mut keep,
        )
    })?;
    note(format!(
        "{windows} windows are in {}",
        args.output.display()
    ));
    if lost > 0 {
        note(format!(
            "{lost} records were lost, because they came faster than they were read"
        ));
    }
    Ok(status.map_or(ExitCode::SUCCESS, passed_on))
}
