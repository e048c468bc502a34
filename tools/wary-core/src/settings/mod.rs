//! The writable files of /sys/kernel/wary, and the values that each takes.

pub mod file;
pub mod places;

use std::collections::BTreeMap;
use std::fmt;

use toml::Value;

use crate::text::printable;

/// The files to write and their values, in the order of writing.
pub type Values = Vec<(&'static str, String)>;

/// What is wrong with one setting.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0:?} is not NAME=VALUE")]
    NoAssignment(String),
    #[error("there is no setting {0:?}: `man wary.toml` lists them")]
    Unknown(String),
    #[error("{name} is set on the kernel's command line, as {option}")]
    AtBoot {
        name: &'static str,
        option: &'static str,
    },
    #[error("the file has no sections but [units] and [cgroups], and no dotted names: drop {0:?}")]
    Section(String),
    #[error("{0} is a section: write [{0}], and under it lines such as NAME = \"trusted\"")]
    NoSection(&'static str),
    #[error("{0} is a setting, and belongs above [units] and [cgroups]")]
    Misplaced(&'static str),
    #[error("{0:?} is not the name of a systemd service, slice or scope")]
    Unit(String),
    #[error("{0:?} is not the path of a cgroup below the root")]
    Cgroup(String),
    #[error(
        "a unit or cgroup takes \"default\", \"trusted\", \"isolated\" or \"suspected\", \
         with or without the word exempt, not {0}"
    )]
    Terms(String),
    #[error("{0:?} is listed twice")]
    Repeated(String),
    #[error("{name} takes {kind}, not {value}")]
    BadValue {
        name: &'static str,
        kind: Kind,
        value: String,
    },
    #[error("{0} is set twice")]
    Twice(&'static str),
    #[error("this tool reads format {}, not {}", file::FORMAT, .0)]
    Format(String),
}

pub struct Setting {
    pub name: &'static str,
    pub kind: Kind,
    pub default: &'static str,
    pub meaning: &'static str,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Number(i64, i64),
    Thousandths,
    Switch,
    Cpus,
    Word(&'static [&'static str]),
}

const fn setting(
    name: &'static str,
    kind: Kind,
    default: &'static str,
    meaning: &'static str,
) -> Setting {
    Setting {
        name,
        kind,
        default,
        meaning,
    }
}

const MILLION: i64 = 1_000_000;
const THOUSANDTHS: Kind = Kind::Number(0, 100_000);

/// In the order of writing: a monitor starts with its thresholds in place, and branches get the
/// counters that it leaves.
#[rustfmt::skip]
pub const ALL: [Setting; 23] = [
    setting("quarantine_cpus", Kind::Cpus, "\"\"", "The CPUs that suspects are confined to."),
    setting("l1d_flush", Kind::Switch, "false", "Flush the L1 data cache when a suspect is switched in."),
    setting("llc_flush_budget", Kind::Number(0, 500_000), "0", "Microseconds a second that each last-level cache may spend on flushes for suspects."),
    setting("window", Kind::Number(1 << 16, 1 << 30), "1048576", "The user-mode cycles in one window of a thread."),
    setting("window_max", Kind::Number(0, 1 << 30), "0", "If above window, a steady thread's windows grow to this length."),
    setting("rule", Kind::Word(&["timers", "surplus", "ratios"]), "\"timers\"", "timers guards a process with unexplained misses or walks, and suspects one that times them. surplus suspects it for the misses alone. ratios is the thesis's rule."),
    setting("min_events", Kind::Number(0, 1 << 30), "100", "A window with fewer events is evidence of nothing."),
    setting("phi1", Kind::Thousandths, "900", "P1 holds when L2 misses / L1 misses is above this."),
    setting("phi2", Kind::Thousandths, "900", "P2 holds when LLC misses / L1 misses is above this."),
    setting("phi3", Kind::Thousandths, "500", "P3 holds when L2 write-backs / L2 fills is below this."),
    setting("phi4", Kind::Thousandths, "900", "P4 holds when TLB walks / L1 misses is above this."),
    setting("phi5", Kind::Thousandths, "50", "P5 holds when TLB walks / L1 misses is below this."),
    setting("surplus_unit", Kind::Number(1, 1 << 30), "100", "Under surplus, a window's weight is its unexplained events over this."),
    setting("walk_floor", Kind::Number(0, 1 << 30), "2000", "Except under ratios, this many walks in 2^20 cycles need no explanation."),
    setting("max_weight", Kind::Number(1, MILLION), "17", "Except under ratios, no window weighs more than this."),
    setting("alpha", Kind::Number(1, MILLION), "1", "What a window that fires adds to the score, times its weight."),
    setting("beta", Kind::Number(0, MILLION), "1", "What any other window takes off. Except under ratios, a quarter of this."),
    setting("gamma", Kind::Number(1, MILLION), "100", "The score at which a process is suspected."),
    setting("guard_ms", Kind::Number(0, 60_000), "8", "Under timers, the milliseconds that a first guard lasts at least. With 0 there are no guards."),
    setting("enforce", Kind::Switch, "true", "If false, a verdict is reported and changes no level."),
    setting("unwatched", Kind::Word(&["isolated", "trusted"]), "\"isolated\"", "The level of a process that runs where the monitor is blind."),
    setting("monitor", Kind::Word(&["perf", "direct", "off"]), "\"perf\"", "perf shares the counters, direct owns them, and with off levels change only on request."),
    setting("branch", Kind::Word(&["off", "guard", "verdict"]), "\"off\"", "What a trip of the branch monitor may lead to. Honest programs trip too."),
];

pub fn in_order(values: impl IntoIterator<Item = (&'static str, String)>) -> Values {
    let mut values = BTreeMap::from_iter(values);
    let names = ALL.iter().map(|setting| setting.name);
    names.filter_map(|name| values.remove_entry(name)).collect()
}

/// `NAME=VALUE`, from a command line.
pub fn assignment(word: &str) -> Result<(&'static str, String), Fault> {
    let pair = word.split_once('=');
    let (name, value) = pair.ok_or_else(|| Fault::NoAssignment(word.into()))?;
    accept(name.trim(), value)
}

/// The name and the value as the kernel spells them, if it would take them.
pub fn accept(name: &str, value: impl Into<Value>) -> Result<(&'static str, String), Fault> {
    let (name, value) = (name.to_lowercase().replace('-', "_"), value.into());
    let Some(&Setting { name, kind, .. }) = ALL.iter().find(|setting| setting.name == name) else {
        let at_boot = |name, option| Fault::AtBoot { name, option };
        return Err(match name.as_str() {
            "mode" => at_boot("the mode", "wary=MODE"),
            "core_sched" => at_boot("this", "wary.core_sched=1"),
            _ if value.is_table() => Fault::Section(name),
            _ => Fault::Unknown(name),
        });
    };
    let refusal = || Fault::BadValue {
        name,
        kind,
        value: printable(value.to_string()),
    };
    Ok((name, kind.accept(&value).ok_or_else(refusal)?))
}

impl Kind {
    /// The value as the kernel takes it, if it is of this kind.
    fn accept(self, value: &Value) -> Option<String> {
        let text = match value {
            Value::String(text) => text.trim().to_lowercase(),
            Value::Integer(number) => number.to_string(),
            Value::Boolean(on) if matches!(self, Self::Switch) => on.to_string(),
            _ => return None,
        };
        match self {
            Self::Number(least, most) => {
                let number = text.parse().ok()?;
                (least..=most).contains(&number).then(|| number.to_string())
            }
            Self::Thousandths => THOUSANDTHS.accept(value),
            Self::Switch => match text.as_str() {
                "true" | "on" | "1" => Some("1".into()),
                "false" | "off" | "0" => Some("0".into()),
                _ => None,
            },
            Self::Cpus if text.is_empty() => Some(text),
            Self::Cpus => {
                let ranges: Option<Vec<_>> = text.split(',').map(cpu_range).collect();
                Some(ranges?.join(","))
            }
            Self::Word(words) => words.contains(&&*text).then_some(text),
        }
    }
}

fn cpu_range(text: &str) -> Option<String> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let [first, last] = [first, last].map(|number| number.trim().parse::<u32>().ok());
    match (first?, last?) {
        (first, last) if first == last => Some(first.to_string()),
        (first, last) => (first < last).then(|| format!("{first}-{last}")),
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(least, most) => write!(formatter, "a whole number from {least} to {most}"),
            Self::Thousandths => write!(formatter, "{THOUSANDTHS}, in thousandths (900 is 0.9)"),
            Self::Switch => formatter.write_str("true or false"),
            Self::Cpus => formatter.write_str("a list such as \"2-3,7\", or \"\" for none"),
            Self::Word(words) => {
                let (others, last) = words.split_at(words.len() - 1);
                write!(
                    formatter,
                    "\"{}\" or \"{}\"",
                    others.join("\", \""),
                    last[0]
                )
            }
        }
    }
}
