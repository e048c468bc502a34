//! `wary run`

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueHint;
use wary_core::kernel::cgroup::Cgroup;
use wary_core::kernel::{NEXT_EXEC, OWN_LEVEL, Support, System};
use wary_core::level::{Level, Policy};
use wary_core::text::printable;

use super::options::choice;
use crate::host::user::Account;
use crate::output::note;

// The statuses of env(1).
pub const FAILED: u8 = 125;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Run a command at a level
///
/// The command takes this program's place, and keeps its pid. Anyone may ask
/// for their own level or a higher one. A lower level needs CAP_SYS_ADMIN in the
/// initial user namespace, as does any trust in strict mode.
///
/// The exit status is the command's, or 125 if the level could not be set, 126
/// if the command could not be run, and 127 if it was not found.
#[derive(clap::Args)]
pub struct Args {
    /// The command's level
    #[arg(long, ignore_case = true, value_parser = choice::<Level>())]
    level: Level,
    /// In strict mode, pass trust on to the programs that the command runs
    #[arg(long)]
    inherit: bool,
    /// Once the level is set, become this user, with its groups
    #[arg(long, value_hint = ValueHint::Username)]
    user: Option<String>,
    /// With --user, take this group in place of the user's own
    #[arg(long, requires = "user")]
    group: Option<String>,
    /// Where the kernel lacks wary or has it off, run the command anyway
    #[arg(long)]
    if_available: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

pub fn run(system: &System, args: &Args) -> ExitCode {
    if let Err(error) = prepare(system, args) {
        note(format!("{error:#}"));
        return FAILED.into();
    }
    let program = &args.command[0];
    let error = Command::new(program).args(&args.command[1..]).exec();
    note(format!("{}: {error}", printable(program.as_bytes())));
    match error.kind() {
        ErrorKind::NotFound => NOT_FOUND.into(),
        _ => CANNOT_RUN.into(),
    }
}

fn prepare(system: &System, args: &Args) -> Result<()> {
    ensure!(
        !args.inherit || args.level == Level::Trusted,
        "--inherit is for --level trusted: the other levels always pass on"
    );
    let account = args.user.as_deref();
    let account = account.map(|user| Account::find(user, args.group.as_deref()));
    let account = account.transpose()?;
    match system.support()? {
        Support::On => set_level(system, args.level, args.inherit)?,
        _ if args.if_available => {}
        other => bail!(other.explanation()),
    }
    account.map_or(Ok(()), |account| account.assume())
}

/// Arranges that the next exec gives `level`.
fn set_level(system: &System, level: Level, inherit: bool) -> Result<()> {
    let cgroup = Cgroup::own(system);
    if let Some((floor, source)) = cgroup.as_ref().and_then(Cgroup::floor) {
        ensure!(
            level >= floor,
            "nothing in the cgroup {source} runs below {floor}"
        );
    }
    let is_granted = cgroup.is_some_and(|it| it.in_effect().0 == Policy::Trusted);
    let Some(obstacle) = obstacle(system, level, is_granted && !inherit)? else {
        let raised = system.write(OWN_LEVEL, &level.to_string());
        return raised.with_context(|| format!("cannot become {level}"));
    };
    let request = format!("{level}{}", if inherit { " inherit" } else { "" });
    match system.write(NEXT_EXEC, &request) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => bail!(
            "{obstacle}, so --level {level} needs CAP_SYS_ADMIN in the initial user namespace"
        ),
        result => result.with_context(|| format!("cannot write {NEXT_EXEC}")),
    }
}

/// Why raising this process and then a plain exec may not give `level`.
fn obstacle(system: &System, level: Level, is_granted: bool) -> Result<Option<String>> {
    if level == Level::Trusted && !is_granted {
        if let Ok(state) = system.value("monitor_state")
            && state.starts_with("blind")
            && !system.trusts_unwatched()
        {
            return Ok(Some(format!("the monitor is {state}")));
        }
        match system.value("mode").as_deref() {
            Ok("detect") => {}
            Ok(mode) => return Ok(Some(format!("the kernel is in {mode} mode"))),
            Err(_) => return Ok(Some("/sys does not show the kernel's mode".into())),
        }
    }
    let own: Level = system.parsed(OWN_LEVEL)?;
    Ok((own > level).then(|| format!("the caller is {own}")))
}
