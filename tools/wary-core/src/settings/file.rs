//! Reads /etc/wary.toml.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use toml::de::DeTable;
use toml::{Spanned, Value};

use super::places::{CGROUPS, Places, UNITS, undotted};
use super::{ALL, Fault, Values, accept, in_order};
use crate::kernel::System;
use crate::text::printable;

pub const PATH: &str = "/etc/wary.toml";
pub const CALIBRATION: &str = "/etc/wary.calibration.toml";
pub const FORMAT: &str = "1";
const MOST_BYTES: u64 = 1 << 20;

#[derive(Debug, Default)]
pub struct Config {
    pub values: Values,
    pub places: Places,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}", path.display())]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("in {}", path.display())]
    Invalid { path: PathBuf, source: Flaw },
}

#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    #[error("it is over 1 MiB, which is the limit for a file of settings")]
    TooLarge,
    #[error("it is not UTF-8 text")]
    NotText,
    #[error("line {line}: `{written}` is not TOML: {cause}")]
    NotToml {
        line: usize,
        written: String,
        cause: String,
    },
    /// Every bad setting, with its line.
    #[error("{}", list(.0))]
    Settings(Vec<(usize, Fault)>),
}

fn list(faults: &[(usize, Fault)]) -> String {
    let lines = faults
        .iter()
        .map(|(line, fault)| format!("line {line}: {fault}"));
    Vec::from_iter(lines).join("\n  and ")
}

pub fn read(path: &Path) -> Result<Config, Error> {
    let (path, mut bytes) = (path.to_owned(), Vec::new());
    let size = File::open(&path).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes));
    let values = match size {
        Err(source) => return Err(Error::Unreadable { path, source }),
        Ok(size) if size as u64 > MOST_BYTES => Err(Flaw::TooLarge),
        Ok(_) => str::from_utf8(&bytes).map_or(Err(Flaw::NotText), parse),
    };
    values.map_err(|source| Error::Invalid { path, source })
}

/// The administrator's file, which may be absent.
pub fn read_own(system: &System) -> Result<Config, Error> {
    let own = system.path(PATH);
    if own.exists() {
        read(&own)
    } else {
        Ok(Config::default())
    }
}

/// The administrator's file, over the calibration if there is one.
pub fn read_usual(system: &System) -> Result<Config, Error> {
    let calibration = system.path(CALIBRATION);
    if !calibration.exists() {
        return read(&system.path(PATH));
    }
    let Config { values, places } = read_own(system)?;
    let values = in_order([read(&calibration)?.values, values].concat());
    Ok(Config { values, places })
}

pub fn parse(text: &str) -> Result<Config, Flaw> {
    let breaks = Vec::from_iter(text.match_indices('\n').map(|(offset, _)| offset));
    let line_at = |offset| 1 + breaks.partition_point(|&at| at < offset);
    let table: BTreeMap<Spanned<String>, Value> = toml::from_str(text).map_err(|error| {
        let line = line_at(error.span().unwrap_or_default().start);
        let written = text.lines().nth(line - 1).unwrap_or_default();
        let written = printable(String::from_iter(written.chars().take(100)));
        let cause = printable(error.message());
        Flaw::NotToml {
            line,
            written,
            cause,
        }
    })?;
    let mut entries = Vec::from_iter(table);
    entries.sort_by_key(|(key, _)| key.span().start);

    // Only this form of the file knows where each key of a section is.
    let spans = DeTable::parse(text).map(Spanned::into_inner).ok();
    let start_of = |section: &str, name: &str| {
        let table = spans.as_ref()?.get(section)?.get_ref().as_table()?;
        Some(table.get_key_value(name)?.0.span().start)
    };

    let (mut values, mut places, mut faults) = (BTreeMap::new(), Places::default(), Vec::new());
    for (key, value) in entries {
        let (start, key) = (key.span().start, key.into_inner());
        let mut sections = [UNITS, CGROUPS].into_iter();
        match (sections.find(|it| key.eq_ignore_ascii_case(it)), value) {
            (Some(section), Value::Table(table)) => {
                for (name, value) in table {
                    let line = line_at(start_of(&key, &name).unwrap_or(start));
                    let fault = add_place(&mut places, section, name, value).err();
                    faults.extend(fault.map(|fault| (line, fault)));
                }
            }
            (Some(section), _) => faults.push((line_at(start), Fault::NoSection(section))),
            (None, value) => {
                let fault = add(&mut values, &key, value).err();
                faults.extend(fault.map(|fault| (line_at(start), fault)));
            }
        }
    }
    faults.sort_by_key(|(line, _)| *line);
    let values = in_order(values);
    match faults.is_empty() {
        true => Ok(Config { values, places }),
        false => Err(Flaw::Settings(faults)),
    }
}

fn add_place(places: &mut Places, section: &str, name: String, value: Value) -> Result<(), Fault> {
    // `unwatched = "trusted"` at the end of the file would else pass for a service.
    if let Some(setting) = ALL.iter().find(|it| name.eq_ignore_ascii_case(it.name)) {
        return Err(Fault::Misplaced(setting.name));
    }
    let mut entries = undotted(name, value).into_iter();
    entries.try_for_each(|(name, value)| places.add(section, &name, &value))
}

fn add(values: &mut BTreeMap<&'static str, String>, name: &str, value: Value) -> Result<(), Fault> {
    if name.eq_ignore_ascii_case("format") {
        let shown = printable(value.to_string());
        return (shown.trim_matches('"') == FORMAT)
            .then_some(())
            .ok_or(Fault::Format(shown));
    }
    let (name, value) = accept(name, value)?;
    values
        .insert(name, value)
        .map_or(Ok(()), |_| Err(Fault::Twice(name)))
}

#[cfg(test)]
mod tests {
    use super::parse;

    fn pairs(text: &str) -> String {
        let config = parse(text).unwrap().values.into_iter();
        Vec::from_iter(config.map(|(name, value)| format!("{name}={value}"))).join(" ")
    }

    #[test]
    fn a_file_is_read_as_people_type_it() {
        let text = "\u{feff}format = 1\r\n\r\nMonitor = 'Direct' # ours\r\n  window = 2_097_152\r\n\
                    l1d-flush = true\r\nquarantine_cpus = \"2 - 3, 7\"\r\ngamma = \"50\"";
        let expected = "quarantine_cpus=2-3,7 l1d_flush=1 window=2097152 gamma=50 monitor=direct";
        assert_eq!(pairs(text), expected);
    }

    #[test]
    fn units_and_cgroups_are_read_as_people_type_them() {
        let clean = "[units]\n'db.service' = 'trusted exempt'\n'user.slice' = 'isolated'\n\
                     [cgroups]\n'/ci/jobs' = 'suspected'\n'/fft' = 'exempt'";
        let typed = "\u{feff}[Units]\r\ndb = 'Exempt, Trusted'\r\n\r\nuser.slice = ' isolated'\r\n\
                     [CGROUPS]\r\n'/sys/fs/cgroup/ci//jobs/' = 'SUSPECTED'\r\nfft = 'default exempt'";
        let places = parse(clean).unwrap().places;
        let terms = places.units.values().chain(places.cgroups.values());
        assert_eq!(
            Vec::from_iter(terms.map(ToString::to_string)),
            ["trusted exempt", "isolated", "suspected", "exempt"]
        );
        assert_eq!(parse(typed).unwrap().places, places);
    }

    #[test]
    fn each_fault_names_its_line_and_cause() {
        for (text, cause) in [
            (
                "\nphi1 = 0.9",
                "line 2: phi1 takes a whole number from 0 to 100000, in thous",
            ),
            ("alpha = 0", "from 1 to 1000000, not 0"),
            ("alpha = true", "not true"),
            ("window = 65535", "from 65536 to 1073741824"),
            ("quarantine_cpus = '3-1'", "a list such as"),
            ("quarantine_cpus = '1,'", "a list such as"),
            ("monitor = perf", "line 1: `monitor = perf` is not TOML"),
            (
                "gamma = 1\ngamma = 2",
                "line 2: `gamma = 2` is not TOML: duplicate key",
            ),
            ("gamma = 1\nGamma = 2", "line 2: gamma is set twice"),
            (
                "gama = 1\nbeta = -1",
                "\"gama\": `man wary.toml` lists them\n  and line 2",
            ),
            ("mode = 'strict'", "kernel's command line"),
            ("[wary]\ngamma = 5", "no sections"),
            ("wary.gamma = 5", "dotted names"),
            ("units = 'redis'", "units is a section"),
            (
                "[units]\na = 'trusted'\nb = 'safe'",
                "line 3: a unit or cgroup takes",
            ),
            (
                "[units]\na = 'trusted isolated'",
                "not \"trusted isolated\"",
            ),
            ("[units]\na = true", "not true"),
            (
                "[units]\n\nunwatched = 'trusted'",
                "line 3: unwatched is a setting",
            ),
            ("[units]\n'a b' = 'trusted'", "not the name of a systemd"),
            (
                "[units]\na = 'trusted'\n'a.service' = 'isolated'",
                "listed twice",
            ),
            (
                "[cgroups]\n'/a/' = 'trusted'\na = 'isolated'",
                "listed twice",
            ),
            (
                "[cgroups]\n'/a/../b' = 'trusted'",
                "not the path of a cgroup",
            ),
            ("[cgroups]\n'/sys/fs/cgroup/' = 'trusted'", "below the root"),
            ("format = 2", "reads format 1, not 2"),
            ("\x1b[2J", "`\\u{1b}[2J`"),
        ] {
            let error = parse(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{text:?}: {error}");
        }
    }
}
