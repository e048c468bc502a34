//! A bounded search for partitions. It places one group at a time, and keeps the best starts.
//!
//! The guess is that a group loses speed beside others in step with their cache misses, and that
//! beside all of them it loses what it did under the plain scheduler. Only trials show the truth.

use super::Profile;
use crate::Set;
use crate::machine::quotient;

/// With up to eight groups in two subsets, this keeps every start.
const WIDTH: usize = 128;

#[derive(Clone, Copy, Default)]
struct Subset {
    groups: Set,
    usage: f64,
    pressure: f64,
    /// The usage that it loses for each unit of others' pressure.
    tenderness: f64,
    loss: f64,
}

impl Subset {
    fn with(self, other: Self) -> Self {
        let crossed = self.tenderness * other.pressure + other.tenderness * self.pressure;
        Self {
            groups: self.groups | other.groups,
            usage: self.usage + other.usage,
            pressure: self.pressure + other.pressure,
            tenderness: self.tenderness + other.tenderness,
            loss: self.loss + other.loss + crossed,
        }
    }

    /// Its slot is as long as its usage, and leaves CPUs idle if that is below one.
    fn work(&self) -> f64 {
        (self.usage - self.loss) * self.usage.min(1.0)
    }
}

fn singles(profiles: &[Profile]) -> Vec<Subset> {
    let pressure = |it: &Profile| it.usage * it.misses_crowded.max(it.misses_alone);
    let all: f64 = profiles.iter().map(pressure).sum();
    let single = |it: &Profile| {
        let lost = quotient(
            it.instructions_alone - it.instructions_crowded,
            it.instructions_alone,
        );
        Subset {
            groups: Set::only(it.group),
            usage: it.usage,
            pressure: pressure(it),
            tenderness: quotient(it.usage * lost.clamp(0.0, 0.99), all - pressure(it)),
            loss: 0.0,
        }
    };
    let mut singles = Vec::from_iter(profiles.iter().map(single));
    // Those that decide most go first.
    let weight = |it: &Subset| it.usage + it.tenderness * all + quotient(it.pressure, all);
    singles.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
    singles
}

/// Partitions into `count` subsets, each with its work as a multiple of the plain scheduler's.
pub fn search(profiles: &[Profile], count: usize, alpha: f64) -> Vec<(Vec<Set>, f64)> {
    let singles = singles(profiles);
    let plain = singles
        .iter()
        .copied()
        .fold(Subset::default(), Subset::with);
    let mut beam = vec![vec![Subset::default(); count]];
    for (placed, &single) in singles.iter().enumerate() {
        let unplaced: f64 = singles[placed + 1..].iter().map(|it| it.usage).sum();
        let mut moves = Vec::new();
        for start in &beam {
            // Empty subsets are all alike.
            let used = start.iter().take_while(|it| !it.groups.is_empty()).count();
            for place in 0..count.min(used + 1) {
                let grown = start[place].with(single);
                let subsets = || (0..count).map(|it| if it == place { &grown } else { &start[it] });
                let lack = |full: f64| {
                    subsets().map(|it| (full - it.usage).max(0.0)).sum::<f64>() - unplaced
                };
                if grown.usage <= 2.0 * alpha && lack(alpha) <= 0.0 {
                    let loss: f64 = subsets().map(|it| it.loss).sum();
                    moves.push((loss + lack(1.0).max(0.0), start, place, grown));
                }
            }
        }
        moves.sort_by(|a, b| a.0.total_cmp(&b.0));
        let made = moves
            .into_iter()
            .take(WIDTH)
            .map(|(_, start, place, grown)| {
                let mut next = start.clone();
                next[place] = grown;
                next
            });
        beam = made.collect();
    }
    let judged = |subsets: &Vec<Subset>| {
        let work: f64 = subsets.iter().map(Subset::work).sum();
        (
            subsets.iter().map(|it| it.groups).collect(),
            work / plain.work(),
        )
    };
    beam.iter().map(judged).collect()
}
