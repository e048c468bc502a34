//! Changes several settings as one.

use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind};

use nix::errno::Errno;

use super::{Error, Result, System, WARY, errno};
use crate::settings::Values;

pub struct Applied {
    pub name: &'static str,
    pub old: String,
    pub new: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("only root may set {0}")]
    Forbidden(&'static str),
    /// The kernel knows more than a file's checks do, such as which CPUs there are.
    #[error("the kernel refused {name} = {}", or_none(value))]
    Value {
        name: &'static str,
        value: String,
        source: io::Error,
    },
    #[error("there are too few counters for both branches and the monitor, so branch stays off")]
    TooFewCounters,
    #[error("no PMU here counts mispredicted returns, so branch stays off")]
    NoBranchEvents,
    #[error(transparent)]
    Unreadable(Box<Error>),
}

fn or_none(value: &str) -> &str {
    if value.is_empty() { "none" } else { value }
}

impl fmt::Display for Applied {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { name, old, new } = self;
        write!(out, "{name}: {} -> {}", or_none(old), or_none(new))
    }
}

impl System {
    /// Sets every value or none, and returns those that differed.
    pub fn apply(&self, values: Values) -> Result<Vec<Applied>> {
        self.require_wary()?;
        // Or one run could undo another's work.
        let turn = File::open(self.path(WARY)).map_err(Error::io("open", WARY))?;
        turn.lock().map_err(Error::io("lock", WARY))?;
        let mut changes = Vec::new();
        for (name, new) in values {
            let old = self.value(name);
            let old = old.map_err(|error| Error::Undone(Refusal::Unreadable(error.into())))?;
            changes.extend((old != new).then_some(Applied { name, old, new }));
        }
        for (done, &Applied { name, ref new, .. }) in changes.iter().enumerate() {
            let source = match self.set(name, new) {
                Ok(()) => continue,
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    Refusal::Forbidden(name)
                }
                Err(error) if name == "branch" && errno(&error) == Errno::EBUSY => {
                    Refusal::TooFewCounters
                }
                Err(error) if name == "branch" && errno(&error) == Errno::ENODEV => {
                    Refusal::NoBranchEvents
                }
                Err(source) => Refusal::Value {
                    name,
                    value: new.clone(),
                    source,
                },
            };
            let undone = changes[..done].iter().rev();
            let stuck = undone.filter(|change| self.set(change.name, &change.old).is_err());
            let names = Vec::from_iter(stuck.map(|change| change.name));
            return Err(match names.is_empty() {
                true => Error::Undone(source),
                false => Error::Stuck { names, source },
            });
        }
        Ok(changes)
    }

    fn set(&self, name: &str, value: &str) -> io::Result<()> {
        self.write(format!("{WARY}/{name}"), value)
    }
}
