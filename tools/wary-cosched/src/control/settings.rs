//! What the user can choose.

use serde::{Deserialize, Serialize};
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use crate::plan::Rules;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    EnumMessage,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Score {
    /// The work done, with each group measured against its speed alone
    Progress,
    /// CPU usage, times the share of slots that retire, over power
    Thesis,
    /// No trials: only keep the groups that miss the cache most apart
    Misses,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    #[serde(flatten)]
    pub rules: Rules,
    /// The seconds in a sample of a group alone.
    pub tau: f64,
    pub score: Score,
    pub trials: usize,
    /// By how much a plan must beat the plain scheduler.
    pub margin: f64,
    /// Partitions are tried even if the profiles foretell no gain.
    pub explores: bool,
}
