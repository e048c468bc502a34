//! The tables `[units]` and `[cgroups]` of wary.toml.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use toml::Value;

use super::Fault;
use crate::level::Policy;
use crate::place::is_unit_character;
use crate::text::printable;

pub const UNITS: &str = "units";
pub const CGROUPS: &str = "cgroups";
const EXEMPT: &str = "exempt";
/// systemd's own limit.
const LONGEST_UNIT: usize = 255;
const OTHER_KINDS: [&str; 8] = [
    "socket",
    "target",
    "device",
    "mount",
    "automount",
    "swap",
    "timer",
    "path",
];

#[derive(Debug, Default, PartialEq)]
pub struct Places {
    pub units: BTreeMap<Unit, Terms>,
    /// Each starts with `/`.
    pub cgroups: BTreeMap<PathBuf, Terms>,
}

/// What the processes of a cgroup are to get.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    pub policy: Policy,
    pub exempt: bool,
}

impl FromStr for Terms {
    type Err = Fault;

    fn from_str(text: &str) -> Result<Self, Fault> {
        let lower = text.to_lowercase().replace(',', " ");
        let mut words = Vec::from_iter(lower.split_whitespace());
        let exempt = words.contains(&EXEMPT);
        words.retain(|word| *word != EXEMPT);
        let policy = match words[..] {
            [] if exempt => Some(Policy::Default),
            [word] => word.parse().ok(),
            _ => None,
        };
        let policy = policy.ok_or_else(|| Fault::Terms(format!("{text:?}")))?;
        Ok(Self { policy, exempt })
    }
}

impl fmt::Display for Terms {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (self.policy, self.exempt) {
            (Policy::Default, true) => out.write_str(EXEMPT),
            (policy, true) => write!(out, "{policy} {EXEMPT}"),
            (policy, false) => write!(out, "{policy}"),
        }
    }
}

/// The whole name of a service, a slice or a scope. It is safe as a file's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unit(String);

impl FromStr for Unit {
    type Err = Fault;

    /// As for systemctl, a name with no kind is a service's.
    fn from_str(text: &str) -> Result<Self, Fault> {
        let text = text.trim();
        let (stem, kind) = match text.rsplit_once('.') {
            Some(parts @ (_, "service" | "slice" | "scope")) => parts,
            Some((_, kind)) if OTHER_KINDS.contains(&kind) => return Err(Fault::Unit(text.into())),
            _ => (text, "service"),
        };
        let name = format!("{stem}.{kind}");
        // Each part of a slice's name is a cgroup, and "-" alone is the root.
        let is_whole = kind != "slice" || stem.split('-').all(|part| !part.is_empty());
        let is_name = !stem.is_empty() && !stem.starts_with(['@', '.', '-']);
        let fits = name.len() <= LONGEST_UNIT && name.chars().all(is_unit_character);
        (is_whole && is_name && fits)
            .then_some(Self(name))
            .ok_or_else(|| Fault::Unit(text.into()))
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl Unit {
    pub fn is_service(&self) -> bool {
        self.0.ends_with(".service")
    }

    pub fn is_scope(&self) -> bool {
        self.0.ends_with(".scope")
    }

    pub fn is_template(&self) -> bool {
        self.0.ends_with("@.service")
    }

    /// Where systemd puts a slice: `a-b.slice` is in `a.slice`.
    pub fn slice_path(&self) -> Option<PathBuf> {
        let stem = self.0.strip_suffix(".slice")?;
        let ends = stem.match_indices('-').map(|(at, _)| at);
        let slices = ends.chain([stem.len()]);
        let slices = slices.map(|end| format!("{}.slice", &stem[..end]));
        Some(Path::new("/").join(PathBuf::from_iter(slices)))
    }
}

/// TOML reads `a.service = 1` as a table `a`, which is not what its writer meant.
pub(super) fn undotted(key: String, value: Value) -> Vec<(String, Value)> {
    let Value::Table(table) = value else {
        return vec![(key, value)];
    };
    let below = |(name, value)| undotted(format!("{key}.{name}"), value);
    table.into_iter().flat_map(below).collect()
}

fn cgroup_path(text: &str) -> Result<PathBuf, Fault> {
    let path = Path::new("/").join(text.trim());
    let below = path.strip_prefix("/sys/fs/cgroup").unwrap_or(&path);
    let path = Path::new("/").join(PathBuf::from_iter(below.components()));
    let climbs = path.components().any(|part| part == Component::ParentDir);
    let is_valid = !climbs && path.parent().is_some() && !text.contains(['\n', '\0']);
    is_valid.then_some(path).ok_or(Fault::Cgroup(text.into()))
}

impl Places {
    pub fn is_empty(&self) -> bool {
        self.units.is_empty() && self.cgroups.is_empty()
    }

    pub(super) fn add(&mut self, table: &str, name: &str, value: &Value) -> Result<(), Fault> {
        let refusal = || Fault::Terms(printable(value.to_string()));
        let terms = value.as_str().ok_or_else(refusal)?.parse()?;
        let earlier = match table {
            UNITS => self.units.insert(name.parse()?, terms),
            _ => self.cgroups.insert(cgroup_path(name)?, terms),
        };
        earlier.map_or(Ok(()), |_| Err(Fault::Repeated(name.into())))
    }
}

#[cfg(test)]
mod tests {
    use super::Unit;

    #[test]
    fn a_units_name_is_completed_or_refused() {
        for (text, expected) in [
            ("redis", Some("redis.service")),
            ("php8.2-fpm", Some("php8.2-fpm.service")),
            ("postgresql@", Some("postgresql@.service")),
            (r"a\x2db.slice", Some(r"a\x2db.slice")),
            ("a.socket", None),
            ("-.slice", None),
            ("a--b.slice", None),
            ("../a", None),
            ("a\nb", None),
            ("a%n", None),
            ("", None),
        ] {
            let name = text.parse::<Unit>().ok().map(|unit| unit.to_string());
            assert_eq!(name.as_deref(), expected);
        }
    }

    #[test]
    fn a_slice_is_below_those_that_its_name_starts_with() {
        let path = "a-b-c.slice".parse::<Unit>().unwrap().slice_path();
        assert_eq!(path, Some("/a.slice/a-b.slice/a-b-c.slice".into()));
    }
}
