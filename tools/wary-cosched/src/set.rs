//! Some of the groups, by their numbers.

use std::ops::{BitAnd, BitOr, Sub};

use serde::{Deserialize, Serialize};

pub const MOST_GROUPS: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Vec<usize>", try_from = "Vec<usize>")]
pub struct Set(pub(crate) u64);

impl Set {
    #[must_use]
    pub fn only(group: usize) -> Self {
        Self(1 << group)
    }

    #[must_use]
    pub fn has(self, group: usize) -> bool {
        self.0 >> group & 1 == 1
    }

    #[must_use]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = usize> + Clone {
        (0..MOST_GROUPS - self.0.leading_zeros() as usize).filter(move |&group| self.has(group))
    }

    #[must_use]
    pub fn filter(self, keeps: impl Fn(usize) -> bool) -> Self {
        self.iter().filter(|&group| keeps(group)).collect()
    }
}

impl FromIterator<usize> for Set {
    fn from_iter<I: IntoIterator<Item = usize>>(groups: I) -> Self {
        groups
            .into_iter()
            .map(Self::only)
            .fold(Self(0), BitOr::bitor)
    }
}

impl BitOr for Set {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Set {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Set {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl From<Set> for Vec<usize> {
    fn from(set: Set) -> Self {
        set.iter().collect()
    }
}

impl TryFrom<Vec<usize>> for Set {
    type Error = &'static str;

    fn try_from(groups: Vec<usize>) -> Result<Self, Self::Error> {
        let fit = groups.iter().all(|&group| group < MOST_GROUPS);
        fit.then(|| groups.into_iter().collect())
            .ok_or("a group's number is too high")
    }
}
