//! The three levels, lowest first, and what a cgroup can say of them.

use serde::Serialize;
use strum::{Display, EnumMessage, EnumString, IntoStaticStr, VariantArray};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Display,
    EnumMessage,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    /// Skips the mitigations that can be made per-process
    Trusted,
    /// Gets what a stock kernel gives everyone
    Isolated,
    /// Gets that, IBPB, STIBP, SSBD and the chosen cache measures
    Suspected,
}

/// A value of `cgroup.wary`. The highest on a cgroup's path is in effect.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Display,
    EnumMessage,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Policy {
    /// Leaves the level to the mode, and to the cgroups above
    #[default]
    Default,
    /// Programs that start there are trusted
    Trusted,
    /// Everything there is at least isolated
    Isolated,
    /// Everything there is suspected
    Suspected,
}

impl Policy {
    pub fn floor(self) -> Option<Level> {
        match self {
            Self::Default | Self::Trusted => None,
            Self::Isolated => Some(Level::Isolated),
            Self::Suspected => Some(Level::Suspected),
        }
    }
}
