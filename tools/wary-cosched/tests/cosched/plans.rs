//! The partitions, against the thesis's equations and a search of them all.

use wary_cosched::Set;
use wary_cosched::plan::{Plan, Planner, Profile};

use crate::simulated::SETTINGS;

fn profiles(random: &mut fastrand::Rng, count: usize) -> Vec<Profile> {
    let profile = |group| Profile {
        group,
        usage: 0.05 + 0.6 * random.f64(),
        instructions_alone: 1e9,
        misses_alone: 1e6 * random.f64(),
        instructions_crowded: 1e9 * (0.3 + 0.7 * random.f64()),
        misses_crowded: 1e6 + 1e7 * random.f64(),
    };
    (0..count).map(profile).collect()
}

fn planner(profiles: &[Profile]) -> Planner {
    Planner::new(SETTINGS.rules, 4, profiles)
}

#[track_caller]
fn assert_is_fair_partition(plan: &Plan, profiles: &[Profile]) {
    let mut members = Vec::from_iter(plan.iter().flat_map(|it| it.groups.iter()));
    members.sort_unstable();
    assert!(members.into_iter().eq(0..profiles.len()), "{plan:?}");
    let round: f64 = plan.iter().map(|it| it.seconds).sum();
    for slot in plan {
        let usage: f64 = slot.groups.iter().map(|it| profiles[it].usage).sum();
        assert!((slot.seconds / usage - plan[0].seconds / plan[0].usage).abs() < 1e-9);
        assert!(slot.seconds <= 0.2 * usage / 0.75 + 1e-9 && round - slot.seconds < 1.0);
    }
}

#[test]
fn every_plan_is_a_fair_partition_within_the_bounds_on_usage() {
    let mut random = fastrand::Rng::with_seed(1);
    for count in [8, 9, 12, 20, 20, 64] {
        let profiles = profiles(&mut random, count);
        let (planner, plans) = (planner(&profiles), planner(&profiles).partitions());
        assert!(!plans.is_empty() && plans.len() <= 128 * count, "{count}");
        for (plan, _) in &plans {
            assert_is_fair_partition(plan, &profiles);
            assert!(
                plan.iter()
                    .all(|it| (0.75 - 1e-9..=1.5 + 1e-9).contains(&it.usage)),
                "{plan:?}"
            );
        }
        assert_is_fair_partition(&planner.missers_apart().unwrap(), &profiles);
    }
}

/// Of every partition that meets equation 5.2, by the guess that beam.rs states.
fn best_gain(profiles: &[Profile], subsets: &[Set], next: usize) -> f64 {
    if next < profiles.len() {
        let placed = (0..=subsets.len()).map(|place| {
            let mut grown = subsets.to_vec();
            grown.resize(grown.len().max(place + 1), Set::default());
            grown[place] = grown[place] | Set::only(next);
            best_gain(profiles, &grown, next + 1)
        });
        return placed.fold(0.0, f64::max);
    }
    let all: Set = (0..next).collect();
    let sum = |set: Set, part: &dyn Fn(&Profile) -> f64| {
        set.iter().map(|it| part(&profiles[it])).sum::<f64>()
    };
    let pressure = |set: Set, on: &Profile| {
        sum(set - Set::only(on.group), &|it| {
            it.usage * it.misses_crowded
        })
    };
    let usage = |set: Set| sum(set, &|it| it.usage);
    let work = |&set: &Set| {
        let lost = |it: &Profile| {
            (1.0 - it.instructions_crowded / 1e9) * pressure(set, it) / pressure(all, it)
        };
        sum(set, &|it| it.usage * (1.0 - lost(it))) * usage(set).min(1.0)
    };
    match subsets.len() > 1 && subsets.iter().all(|&it| (0.75..=1.5).contains(&usage(it))) {
        true => subsets.iter().map(work).sum::<f64>() / work(&all),
        false => 0.0,
    }
}

#[test]
fn the_search_comes_within_a_percent_of_the_best_of_all_partitions() {
    let mut random = fastrand::Rng::with_seed(2);
    for count in [3, 4, 5, 6, 7, 8, 8, 9, 9] {
        let profiles = profiles(&mut random, count);
        let found = planner(&profiles)
            .partitions()
            .first()
            .map_or(0.0, |it| it.1);
        let best = best_gain(&profiles, &[], 0);
        assert!(
            (0.99 * best..=best + 1e-9).contains(&found),
            "{count}: {found} of {best}"
        );
    }
}

#[test]
fn a_sleeper_is_in_every_slot_and_the_heaviest_missers_in_different_ones() {
    let profile = |(group, (usage, misses_alone))| Profile {
        group,
        usage,
        misses_alone,
        ..Profile::default()
    };
    let groups = [(0.5, 9e6), (0.5, 8e6), (0.5, 2e3), (0.5, 1e3), (0.001, 0.0)];
    let profiles = Vec::from_iter(groups.into_iter().enumerate().map(profile));
    let plan = planner(&profiles).missers_apart().unwrap();
    assert_eq!(
        Vec::from_iter(plan.iter().map(|it| Vec::from(it.groups))),
        [[0, 3, 4], [1, 2, 4]]
    );
}
