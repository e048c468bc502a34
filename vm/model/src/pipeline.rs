//! What a core does in each cycle. It does exactly one of these, which gives counter masks a meaning.

use serde::Deserialize;

use crate::{Count, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It runs one instruction.
    Running,
    /// It pays one of the costs in the CPU's file.
    Slow,
    /// It pays for a mispredicted branch.
    Recovering,
    /// The rest wait: first for code, and for a store's translation or line.
    Fetch,
    StoreTlb,
    Store,
    LoadTlb,
    LoadL2,
    LoadLlc,
    /// Or for a device.
    LoadMemory,
    /// For a turn on the way to memory.
    LoadQueue,
}

impl State {
    pub const ALL: [Self; 11] = {
        use State::*;
        [
            Running, Slow, Recovering, Fetch, StoreTlb, Store, LoadTlb, LoadL2, LoadLlc,
            LoadMemory, LoadQueue,
        ]
    };

    /// The cycles that were spent so.
    #[inline]
    pub fn cycles(self) -> Count {
        match self {
            Self::Running => Count::RunningCycles,
            Self::Slow => Count::SlowCycles,
            Self::Recovering => Count::RecoveringCycles,
            Self::Fetch => Count::FetchCycles,
            Self::StoreTlb => Count::StoreTlbCycles,
            Self::Store => Count::StoreCycles,
            Self::LoadTlb => Count::LoadTlbCycles,
            Self::LoadL2 => Count::LoadL2Cycles,
            Self::LoadLlc => Count::LoadLlcCycles,
            Self::LoadMemory => Count::LoadMemoryCycles,
            Self::LoadQueue => Count::LoadQueueCycles,
        }
    }

    /// What counts the times that it began, where the model knows them.
    pub fn beginnings(self) -> &'static [Count] {
        match self {
            Self::Recovering => &[
                Count::DirectionMisses,
                Count::TargetMisses,
                Count::ReturnMisses,
            ],
            _ => &[],
        }
    }

    pub fn translating(kind: Kind) -> Self {
        match kind {
            Kind::Load => Self::LoadTlb,
            Kind::Store => Self::StoreTlb,
            Kind::Fetch => Self::Fetch,
        }
    }

    /// The state of an access of this `kind`, where a load's would be `self`.
    pub fn of(self, kind: Kind) -> Self {
        match kind {
            Kind::Load => self,
            Kind::Store => Self::Store,
            Kind::Fetch => Self::Fetch,
        }
    }
}
