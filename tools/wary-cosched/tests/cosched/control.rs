//! What the controller does with jobs whose best plan is known.

use wary_cosched::control::{Score, Settings};
use wary_cosched::record::{Phase, Record};
use wary_cosched::timeline;

use crate::simulated::{Job, SETTINGS, Simulated, job};

/// Either of the first two fits in the cache, but not both.
fn rivals() -> [Job; 4] {
    [6.0, 6.0, 0.0, 0.0].map(|megabytes| job(2.0, megabytes, 20.0))
}

fn seconds_in(record: &Record, phase: Phase) -> f64 {
    let spans = record.timeline.iter().filter(|it| it.phase == phase);
    spans.map(|it| it.end - it.start).sum()
}

#[test]
fn rivals_are_kept_apart_by_either_score_with_or_without_energy() {
    let plain = Simulated::new(&rivals()).plain_seconds();
    for (score, watts) in [
        (Score::Progress, None),
        (Score::Thesis, Some(10.0)),
        (Score::Thesis, None),
    ] {
        let mut machine = Simulated::new(&rivals());
        machine.watts = watts;
        let record = machine.schedule(Settings { score, ..SETTINGS });
        assert!(
            record.seconds < 0.65 * plain,
            "{} of {plain}",
            record.seconds
        );
        let mut planned = record.timeline.iter().filter(|it| it.phase == Phase::Plan);
        assert!(planned.all(|it| !(it.running.has(0) && it.running.has(1))));
        let best = &record.searches[0].trials[1];
        assert!(
            (best.thesis - 0.25 / watts.unwrap_or(1.0)).abs() < 1e-9
                && (best.progress - 1.0).abs() < 1e-9,
            "{best:?}"
        );
    }
}

#[test]
fn jobs_that_do_not_fight_lose_little_and_get_no_trial_and_an_idle_machine_no_search() {
    // The second kind misses as much alone as together.
    for (megabytes, seconds) in [
        (0.5, 1.0),
        (0.5, 30.0),
        (1000.0, 0.3),
        (1000.0, 3.0),
        (1000.0, 9.0),
    ] {
        let jobs = [job(1.0, megabytes, seconds); 8];
        let record = Simulated::new(&jobs).schedule(SETTINGS);
        assert!(record.seconds < 1.015 * Simulated::new(&jobs).plain_seconds());
        assert!(record.searches.iter().all(|it| it.trials.len() == 1));
        assert_eq!(record.searches.is_empty(), seconds < 2.0, "{record:?}");
    }
    let record = Simulated::new(&[job(1.0, 9.0, 3.0); 3]).schedule(SETTINGS);
    assert!(record.searches.is_empty() && record.groups.iter().all(|it| it.longest_pause == 0.0));
}

#[test]
fn the_plain_scheduler_wins_unless_a_plan_is_clearly_better() {
    let chosen = |megabytes: f64| {
        let jobs = [megabytes, megabytes, 0.0, 0.0].map(|it| job(2.0, it, 20.0));
        let search = Simulated::new(&jobs)
            .schedule(Settings {
                explores: true,
                ..SETTINGS
            })
            .searches
            .remove(0);
        assert!(search.trials[1].progress > search.trials[0].progress);
        search.chosen
    };
    assert_eq!([4.05, 4.3].map(chosen), [Some(0), Some(1)]);
}

#[test]
fn it_looks_again_when_a_group_changes_and_when_one_ends() {
    let mut jobs = rivals();
    (jobs[1].grows_at, jobs[3].left) = (3.0, 8.0);
    let record = Simulated::new(&jobs).schedule(Settings {
        explores: true,
        ..SETTINGS
    });
    let [first, second, third, ..] = &record.searches[..] else {
        panic!("{record:?}")
    };
    assert_eq!([first.chosen, second.chosen], [Some(0), Some(1)]);
    assert!((3.0..4.0).contains(&second.start), "{}", second.start);
    assert!((0.0..0.31).contains(&(third.start - record.groups[3].ended.unwrap())));
    assert_eq!(third.profiles.len(), 3);
}

#[test]
fn no_pause_is_longer_than_the_limit_and_no_group_starves() {
    let mut random = fastrand::Rng::with_seed(15);
    for _ in 0..60 {
        let mut any = || {
            job(
                random.u8(1..7).into(),
                random.u8(..8).into(),
                1.0 + 9.0 * random.f64(),
            )
        };
        let jobs = Vec::from_iter((0..12).map(|_| any()));
        let mut settings = Settings {
            score: random.choice([Score::Progress, Score::Misses]).unwrap(),
            ..SETTINGS
        };
        settings.rules.longest_pause = random.choice([0.05, 0.3, 2.0]).unwrap();
        settings.tau = random.choice([0.01, 0.5]).unwrap();
        let record = Simulated::new(&jobs).schedule(settings);
        for (number, group) in record.groups.iter().enumerate() {
            let spans = record.timeline.iter().filter(|it| it.running.has(number));
            let gaps = spans
                .clone()
                .zip(spans.skip(1))
                .map(|(a, b)| b.start - a.end);
            let longest = gaps.fold(0.0, f64::max);
            assert!(longest <= settings.rules.longest_pause && group.ended.is_some());
            assert!(
                (longest - group.longest_pause).abs() < 1e-6,
                "{longest}, {group:?}"
            );
        }
    }
}

#[test]
fn a_long_run_has_a_bounded_record_and_hardly_runs_groups_alone() {
    let mut machine = Simulated::new(&rivals().map(|it| Job { left: 1e9, ..it }));
    machine.stops_at = 86400.0;
    let record = machine.schedule(SETTINGS);
    assert_eq!((record.timeline.len(), record.searches.len()), (10_000, 1));
    assert_eq!(seconds_in(&record, Phase::Alone), 0.0);
    assert!(record.groups.iter().all(|it| it.ended.is_none()));
}

#[test]
fn a_record_survives_json_and_its_plot_keeps_names_as_text() {
    let mut record = Simulated::new(&rivals()).schedule(SETTINGS);
    record.groups[0].name = "<b>&".into();
    let text = serde_json::to_string(&record).unwrap();
    assert_eq!(serde_json::from_str::<Record>(&text).unwrap(), record);
    let plot = timeline::svg(&record, "\"here\"");
    assert!(plot.contains(">&lt;b&gt;&amp;<") && !plot.contains("<b>") && !plot.contains("NaN"));
}

#[test]
fn it_searches_once_the_groups_come_to_fill_the_machine() {
    let mut machine = Simulated::new(&rivals());
    machine.shared_until = 2.0;
    let search = machine.schedule(SETTINGS).searches.remove(0);
    assert!(
        (2.0..3.0).contains(&search.start) && search.chosen == Some(1),
        "{search:?}"
    );
}

#[test]
fn the_turn_that_a_stop_cuts_short_counts_towards_cpu_time() {
    for stops_at in [0.01, 0.77, 3.33, 9.99] {
        let mut machine = Simulated::new(&[job(4.0, 6.0, 1e3); 2]);
        machine.stops_at = stops_at;
        let record = machine.schedule(SETTINGS);
        let used: f64 = record.groups.iter().map(|it| it.cpu_seconds).sum();
        let all = stops_at * record.cpus as f64;
        assert!((used - all).abs() < 1e-6, "{used} of {all}");
    }
}
