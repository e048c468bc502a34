//! Times the planner on made-up profiles.

use std::time::{Duration, Instant};

use wary_cosched::plan::{Planner, Profile, Rules};

const TRIES: usize = 20;
const RULES: Rules = Rules {
    alpha: 0.75,
    gamma: 0.2,
    longest_pause: 1.0,
};

fn main() {
    let mut random = fastrand::Rng::with_seed(1);
    for groups in [10, 20, 64] {
        let time = |_| -> Duration {
            let profile = |group| Profile {
                group,
                usage: 0.05 + 0.95 * random.f64(),
                instructions_alone: 1e9,
                misses_alone: 0.0,
                instructions_crowded: 1e9 * random.f64(),
                misses_crowded: 1e7 * random.f64(),
            };
            let (profiles, start) = (Vec::from_iter((0..groups).map(profile)), Instant::now());
            std::hint::black_box(Planner::new(RULES, 4, &profiles).partitions());
            start.elapsed()
        };
        let slowest = (0..TRIES).map(time).max().unwrap_or_default();
        println!("{groups} groups: {slowest:.1?}, the slowest of {TRIES}");
    }
}
