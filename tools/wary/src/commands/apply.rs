//! `wary apply`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use wary_core::kernel::System;
use wary_core::settings::Values;
use wary_core::settings::file::{self, Config};

use crate::host::places;
use crate::output::note;

/// Apply the configuration file to the running kernel
///
/// It applies every setting or none. A setting that the file leaves out keeps
/// its present value. Then it sets the levels of the file's units and cgroups.
/// wary.service runs this at boot. See wary.toml(5).
#[derive(clap::Args)]
pub struct Args {
    /// The file [default: /etc/wary.toml, over what `wary calibrate` saved]
    file: Option<PathBuf>,
    /// Only check the file, which works on any kernel
    #[arg(long)]
    check: bool,
}

pub fn run(system: &System, args: &Args, out: &mut impl Write) -> Result<()> {
    let config = (args.file.as_deref()).map_or_else(|| file::read_usual(system), file::read);
    if args.check {
        return Ok(config.map(drop)?);
    }
    let Config { values, places } = config.context("nothing was changed")?;
    system.require_wary()?;
    // Another file adds to what the usual one has set, and takes no unit's level away.
    let whole = args.file.is_none();
    let settings = set(system, values, out);
    // A floor holds even where a monitor, say, is refused.
    places::apply(system, &places, whole, out)?;
    match places.is_empty() {
        true => settings,
        false => settings.context("the units and cgroups are set, but as for the settings"),
    }
}

/// Every setting or none.
pub fn set(system: &System, values: Values, out: &mut impl Write) -> Result<()> {
    for change in system.apply(values)? {
        writeln!(out, "{change}")?;
    }
    if let Some(reason) = system.value("monitor_state")?.strip_prefix("blind: ") {
        let outcome = match system.trusts_unwatched() {
            true => "processes stay trusted unwatched",
            false => "only programs that root grants trust are trusted",
        };
        note(format!("the monitor is blind ({reason}), so {outcome}"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::{Args, run};
    use crate::commands::testing::{Fake, printed};

    fn apply(fake: &Fake, text: &str, check: bool) -> Result<String, String> {
        fake.write("/wary.toml", text);
        let file = Some(fake.system.path("/wary.toml"));
        printed(|out| run(&fake.system, &Args { file, check }, out))
    }

    #[test]
    fn only_what_differs_is_written() {
        let fake = Fake::wary();
        let text = "alpha = 1\ngamma = 7\nquarantine_cpus = 1";
        let expected = "quarantine_cpus: none -> 1\ngamma: 100 -> 7\n";
        assert_eq!(apply(&fake, text, false).unwrap(), expected);
        assert_eq!(apply(&fake, text, false).unwrap(), "");
    }

    #[test]
    fn the_administrators_file_wins_over_the_calibration() {
        let fake = Fake::wary();
        fake.write(super::file::CALIBRATION, "gamma = 7\nwindow = 2097152");
        fake.write(super::file::PATH, "gamma = 9");
        let (file, check) = (None, false);
        let changes = printed(|out| run(&fake.system, &Args { file, check }, out));
        assert_eq!(
            changes.unwrap(),
            "window: 1048576 -> 2097152\ngamma: 100 -> 9\n"
        );
    }

    #[test]
    fn a_refusal_undoes_the_earlier_writes() {
        let fake = Fake::wary();
        // Not even root can write this.
        let monitor = fake.system.path("/sys/kernel/wary/monitor");
        fs::remove_file(&monitor).unwrap();
        symlink("/proc/self/status", monitor).unwrap();
        let text = "monitor = 'off'\ngamma = 7\nquarantine_cpus = 1";
        let error = apply(&fake, text, false).unwrap_err();
        assert!(error.starts_with("nothing was changed: "), "{error}");
        assert!(error.contains(" monitor"), "{error}");
        assert_eq!(fake.system.value("gamma").unwrap(), "100");
        assert_eq!(fake.system.value("quarantine_cpus").unwrap(), "");
    }

    #[test]
    fn the_shipped_file_sets_nothing_and_shows_every_default() {
        let (fake, shipped) = (Fake::stock(), include_str!("../../system/wary.toml"));
        let count = |text: &str| {
            fake.write("/wary.toml", text);
            super::file::read(&fake.system.path("/wary.toml"))
                .unwrap()
                .values
                .len()
        };
        assert_eq!(count(shipped), 0);
        for setting in &wary_core::settings::ALL {
            let line = format!("{} = {}\n", setting.name, setting.default);
            assert!(shipped.contains(&format!("\n#{line}")), "{line}");
            assert_eq!(count(&line), 1);
        }
    }

    #[test]
    fn a_check_needs_no_wary_and_changes_nothing() {
        assert_eq!(apply(&Fake::stock(), "gamma = 7", true).unwrap(), "");
        assert!(apply(&Fake::stock(), "gamma = 0", true).is_err());
        let fake = Fake::wary();
        apply(&fake, "gamma = 7", true).unwrap();
        assert_eq!(fake.system.value("gamma").unwrap(), "100");
    }
}
