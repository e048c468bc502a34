//! The kernels that a guest can boot.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Flavour {
    Guest,
    Debug,
    Unpatched,
}

impl Flavour {
    pub const ALL: [Self; 3] = [Self::Guest, Self::Debug, Self::Unpatched];

    pub fn name(self) -> &'static str {
        match self {
            Self::Guest => "guest",
            Self::Debug => "debug",
            Self::Unpatched => "unpatched",
        }
    }

    pub fn about(self) -> &'static str {
        match self {
            Self::Guest => "The series, with the guest's configuration",
            Self::Debug => "That, with the kernel's own checks",
            Self::Unpatched => "The guest's configuration without the series",
        }
    }

    /// Its configuration fragments, joined.
    pub fn fragments(self, target: Target) -> Result<String> {
        let names: &[&str] = match self {
            Self::Unpatched => &["guest"],
            Self::Guest => &["guest", "wary"],
            Self::Debug => &["guest", "wary", "debug"],
        };
        let texts = names.iter().map(|name| target.fragment(name));
        Ok(texts.collect::<Result<Vec<_>>>()?.join("\n"))
    }
}

impl fmt::Display for Flavour {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl FromStr for Flavour {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|flavour| flavour.name() == name);
        found.ok_or_else(|| Error::Input(format!("no kernel is named `{name}`")))
    }
}
