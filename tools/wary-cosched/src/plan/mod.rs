//! Plans: which groups run together, and for how long. The equations are those of the thesis's chapter 5.

mod beam;

use serde::{Deserialize, Serialize};

use crate::Set;

/// A group that uses less of one CPU than this is never frozen.
const LIGHT: f64 = 0.02;
/// The part of the longest pause that a plan's round may take.
const ROOM: f64 = 0.8;

/// How a group runs alone, and beside all the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub group: usize,
    /// Its share of all the CPUs, alone.
    pub usage: f64,
    /// These four are for each second of CPU time.
    pub instructions_alone: f64,
    pub misses_alone: f64,
    pub instructions_crowded: f64,
    pub misses_crowded: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub groups: Set,
    /// The sum of their shares of the CPUs.
    pub usage: f64,
    pub seconds: f64,
}

pub type Plan = Vec<Slot>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    /// A subset uses from this share of the CPUs to twice as much (equation 5.2).
    pub alpha: f64,
    /// The seconds that a subset gets for each `alpha` that it uses (equation 5.4).
    pub gamma: f64,
    pub longest_pause: f64,
}

pub struct Planner {
    rules: Rules,
    busy: Vec<Profile>,
    light: Set,
}

impl Planner {
    #[must_use]
    pub fn new(rules: Rules, cpus: usize, profiles: &[Profile]) -> Self {
        let (light, busy): (Vec<Profile>, _) = profiles
            .iter()
            .partition(|it| it.usage * (cpus as f64) < LIGHT);
        let light = light.iter().map(|it| it.group).collect();
        Self { rules, busy, light }
    }

    fn usage(&self, groups: Set) -> f64 {
        let members = self.busy.iter().filter(|it| groups.has(it.group));
        members.map(|it| it.usage).sum()
    }

    fn total_usage(&self) -> f64 {
        self.busy.iter().map(|it| it.usage).sum()
    }

    /// Partitions that meet equation 5.2, each with the work that the profiles foretell for it,
    /// as a multiple of the plain scheduler's. The best is first.
    #[must_use]
    pub fn partitions(&self) -> Vec<(Plan, f64)> {
        let (alpha, total) = (self.rules.alpha, self.total_usage());
        // Equation 5.3 gives the most subsets.
        let most = ((total / alpha) as usize).min(self.busy.len());
        let fewest = ((total / alpha / 2.0).ceil() as usize).max(2);
        let found = (fewest..=most).flat_map(|subsets| beam::search(&self.busy, subsets, alpha));
        let mut plans = Vec::from_iter(found.map(|(subsets, gain)| (self.plan(&subsets), gain)));
        plans.sort_by(|a, b| b.1.total_cmp(&a.1));
        plans
    }

    /// Deals the groups out, from the one that misses most, each to the subset that misses least so far.
    #[must_use]
    pub fn missers_apart(&self) -> Option<Plan> {
        let count = (self.total_usage().round() as usize).min(self.busy.len());
        let misses = |it: &Profile| it.usage * it.misses_alone;
        let mut order = self.busy.clone();
        order.sort_by(|a, b| misses(b).total_cmp(&misses(a)));
        let mut subsets = vec![(Set::default(), 0.0); count];
        for profile in &order {
            let is_full = |groups| {
                self.usage(groups) + profile.usage / 2.0 > self.total_usage() / count as f64
            };
            let (groups, load) = subsets.iter_mut().min_by(|a, b| {
                is_full(a.0)
                    .cmp(&is_full(b.0))
                    .then(f64::total_cmp(&a.1, &b.1))
            })?;
            (*groups, *load) = (*groups | Set::only(profile.group), *load + misses(profile));
        }
        let subsets = Vec::from_iter(subsets.iter().map(|it| it.0).filter(|it| !it.is_empty()));
        (subsets.len() > 1).then(|| self.plan(&subsets))
    }

    /// All slots shrink alike if a group would otherwise wait too long.
    fn plan(&self, subsets: &[Set]) -> Plan {
        let Rules {
            alpha,
            gamma,
            longest_pause,
        } = self.rules;
        let least = subsets
            .iter()
            .map(|&it| self.usage(it))
            .fold(f64::MAX, f64::min);
        let per_usage = (gamma / alpha).min(ROOM * longest_pause / (self.total_usage() - least));
        let slot = |&groups: &Set| Slot {
            groups: groups | self.light,
            usage: self.usage(groups),
            seconds: per_usage * self.usage(groups),
        };
        subsets.iter().map(slot).collect()
    }
}
