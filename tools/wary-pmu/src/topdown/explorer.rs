//! Decides, as a subject runs, which branches of the tree to measure, and adds up each one's events.
//!
//! A core has few counters. So a branch has them only while its node matters.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::formulas::{Formulas, Node, TOP, Whole};
use crate::meter::Reading;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unmeasured {
    #[error("nothing ran")]
    Idle,
    #[error(
        "an event never had a counter: the run was too short, or they are taken (`wary lend` borrows the monitor's)"
    )]
    NoCounter,
    #[error("the top-down events read zero here, as when a hypervisor filters them")]
    Dead,
}

#[derive(Debug, Serialize)]
pub struct Share {
    pub name: String,
    pub under: Option<String>,
    pub level: u8,
    pub share: f64,
    pub of: Whole,
    /// It is above its threshold, and so is each node over it.
    pub matters: bool,
    /// The share of the run for which its branch was open.
    pub open: f64,
    /// The least share of that for which one of the branch's events had a counter.
    pub counted: f64,
}

pub struct Breakdown {
    /// Each node is followed by those under it.
    pub nodes: Vec<Share>,
    /// The nodes that matter, but whose branch had too little time or no counters.
    pub unexplored: Vec<String>,
}

/// The nodes that are under one node.
struct Branch {
    level: u8,
    is_open: bool,
    sums: BTreeMap<String, Reading>,
}

impl Branch {
    fn time(&self) -> f64 {
        self.sums.values().map(|it| it.enabled).max().unwrap_or(0) as f64
    }
}

pub struct Explorer<'a> {
    formulas: &'a Formulas,
    opens_all: bool,
    /// By the node that it is under.
    branches: BTreeMap<Option<&'a str>, Branch>,
}

impl<'a> Explorer<'a> {
    #[must_use]
    pub fn new(formulas: &'a Formulas, deepest: u8, opens_all: bool) -> Self {
        let (mut branches, mut levels) = (BTreeMap::new(), BTreeMap::<&str, u8>::new());
        for node in formulas.nodes() {
            let under = node.under.as_deref();
            let level = under.map_or(1, |parent| levels[parent].saturating_add(1));
            levels.insert(&node.name, level);
            if level <= deepest {
                let branch = branches.entry(under).or_insert(Branch {
                    level,
                    is_open: opens_all || level == 1,
                    sums: BTreeMap::new(),
                });
                let events = formulas.events_of(&node.name).into_iter();
                branch
                    .sums
                    .extend(events.map(|name| (name, Reading::default())));
            }
        }
        // A branch also adds up the events above it, to know its node's share while it was open.
        for node in formulas.nodes() {
            let above = branches
                .get(&node.under.as_deref())
                .map(|it| it.sums.clone());
            if let Some(branch) = branches.get_mut(&Some(node.name.as_str())) {
                branch.sums.extend(above.unwrap_or_default());
            }
        }
        Self {
            formulas,
            opens_all,
            branches,
        }
    }

    /// Whether the event may ever be wanted.
    #[must_use]
    pub fn may_want(&self, event: &str) -> bool {
        self.branches.values().any(|it| it.sums.contains_key(event))
    }

    #[must_use]
    pub fn wants(&self, event: &str) -> bool {
        (self.branches.values()).any(|it| it.is_open && it.sums.contains_key(event))
    }

    /// Takes what the wanted events have counted since the last call.
    pub fn take(&mut self, gains: &BTreeMap<&str, Reading>) {
        for branch in self.branches.values_mut().filter(|it| it.is_open) {
            for (event, sum) in &mut branch.sums {
                *sum += gains.get(event.as_str()).copied().unwrap_or_default();
            }
        }
        let shares = self.shares();
        let that_matter = BTreeSet::from_iter(
            shares
                .iter()
                .filter(|it| it.matters)
                .map(|it| it.name.as_str()),
        );
        for (under, branch) in &mut self.branches {
            branch.is_open = self.opens_all || under.is_none_or(|node| that_matter.contains(node));
        }
    }

    /// In the file's order.
    fn shares(&self) -> Vec<Share> {
        let mut shares = Vec::new();
        let while_open = BTreeMap::from_iter(
            self.branches
                .iter()
                .map(|(under, it)| (*under, self.while_open(it))),
        );
        for node in self.formulas.nodes() {
            let share = while_open
                .get(&node.under.as_deref())
                .and_then(|it| self.share(node, it, &shares));
            shares.extend(share);
        }
        shares
    }

    /// The shares that the branch's own sums give.
    fn while_open(&self, branch: &Branch) -> BTreeMap<&'a str, f64> {
        let mut shares = BTreeMap::new();
        for node in self.formulas.nodes() {
            let known = |name: &str| match branch.sums.get(name) {
                Some(sum) => sum.estimate().filter(|_| sum.enabled != 0),
                None => shares.get(name).copied(),
            };
            let share = self.formulas.share(&node.name, &known);
            shares.extend(share.map(|it| (node.name.as_str(), it)));
        }
        shares
    }

    fn share(
        &self,
        node: &Node,
        while_open: &BTreeMap<&str, f64>,
        earlier: &[Share],
    ) -> Option<Share> {
        let branch = self.branches.get(&node.under.as_deref())?;
        let mut share = *while_open.get(node.name.as_str())?;
        let mut parent_matters = true;
        if let Some(name) = node.under.as_deref() {
            // The parent's share of the whole run is split as it was while the branch was open.
            let (parent, then) = (
                earlier.iter().find(|it| it.name == name)?,
                *while_open.get(name)?,
            );
            share = if then > 0.0 {
                (share * parent.share / then).min(1.0)
            } else {
                share
            };
            parent_matters = parent.matters;
        }
        let counted = branch.sums.values().map(|it| it.counted_share());
        Some(Share {
            name: node.name.clone(),
            under: node.under.clone(),
            level: branch.level,
            share,
            of: node.of,
            matters: parent_matters && share >= node.matters,
            open: (branch.time() / self.branches[&None].time()).min(1.0),
            counted: counted.fold(1.0, f64::min),
        })
    }

    pub fn breakdown(&self) -> Result<Breakdown, Unmeasured> {
        let mut shares = self.shares();
        let top = &self.branches[&None];
        let share = |name: &str| shares.iter().find(|it| it.name == name).map(|it| it.share);
        if top.time() == 0.0 {
            return Err(Unmeasured::Idle);
        } else if top.sums.values().any(|it| it.running == 0) {
            return Err(Unmeasured::NoCounter);
        } else if TOP.iter().any(|name| share(name).is_none()) || share("retiring") == Some(0.0) {
            return Err(Unmeasured::Dead);
        }
        let mut breakdown = Breakdown {
            nodes: Vec::new(),
            unexplored: Vec::new(),
        };
        self.descend(None, &mut shares, &mut breakdown);
        Ok(breakdown)
    }

    fn descend(&self, under: Option<&str>, shares: &mut Vec<Share>, into: &mut Breakdown) {
        let children = Vec::from_iter(shares.extract_if(.., |it| it.under.as_deref() == under));
        let all = self
            .formulas
            .nodes()
            .iter()
            .filter(|it| it.under.as_deref() == under);
        if self.branches.contains_key(&under) && children.len() < all.count() {
            into.unexplored.extend(under.map(String::from));
        }
        for child in children {
            let (name, goes_on) = (child.name.clone(), child.matters || self.opens_all);
            into.nodes.push(child);
            if goes_on {
                self.descend(Some(&name), shares, into);
            }
        }
    }
}
