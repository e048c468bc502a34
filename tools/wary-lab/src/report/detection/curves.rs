//! What goes on each line chart.

use anyhow::Result;
use indexmap::IndexSet;
use wary_core::detector::rule::Kind;

use super::caption;
use crate::experiments::detect::Group;
use crate::report::plot::lines::{Axis, Chart, Panel, Points};
use crate::statistics::detection::{GAMMAS, Judged, MATRIX_GAMMAS, Moment, Study, ratios};

/// How much of a hidden run is drawn, from its probe's start.
const SHOWN_MILLISECONDS: f64 = 300.0;

fn in_pairs(panels: impl IntoIterator<Item = Panel>) -> Vec<Vec<Panel>> {
    let mut panels = panels.into_iter();
    let pair = || Some(Vec::from_iter(panels.by_ref().take(2))).filter(|it| !it.is_empty());
    std::iter::from_fn(pair).collect()
}

pub fn detection_against_false_alarms(study: &Study, machine: &str) -> Result<String> {
    let panel = |rule| {
        let share = |groups: &[Group], gamma| {
            let (count, total) = study.suspected(groups, (rule, gamma));
            (total > 0).then(|| 100.0 * count as f64 / total as f64)
        };
        let point =
            |groups: &[Group], gamma| share(&[Group::Benign], gamma).zip(share(groups, gamma));
        // The census of a process ends at its verdict.
        let highest = match rule {
            Kind::Timers => study.recorded.1,
            _ => 500,
        };
        let line = |groups: &[Group]| {
            GAMMAS
                .iter()
                .filter(|&&gamma| gamma <= highest)
                .filter_map(|&gamma| point(groups, gamma))
                .collect()
        };
        let unconcealed = [Group::Plain, Group::Hidden];
        let note = |gamma| Some((point(&[Group::Evasive], gamma)?, format!("γ = {gamma}")));
        let title = format!("{rule}, γ from 1 to {highest} (replayed)");
        let lines = vec![line(&unconcealed), line(&[Group::Evasive])];
        Panel {
            notes: [1, 100].into_iter().filter_map(note).collect(),
            ..Panel::new(title, Axis::linear("Probes caught, %", -8.0..100.0), lines)
        }
    };
    let panels = Vec::from_iter(study.rules().map(panel));
    let alarms = panels.iter().flat_map(|it| it.lines.iter().flatten());
    // With room for a note to the right of the last point.
    let widest = (1.3 * alarms.fold(5.0, |most: f64, point| most.max(point.0))).min(100.0);
    let chart = Chart {
        title: "Detection against false alarms",
        legend: vec!["plain and hidden probes", "evasive probes"],
        x: Axis::linear("Benign runs suspected, %", -widest / 50.0..widest),
        panels: in_pairs(panels),
        dot: 3,
    };
    chart.draw(machine, &[])
}

pub fn delays(study: &Study, machine: &str) -> Result<String> {
    const LONGEST: f64 = 1000.0;
    let steps = |delays: Vec<f64>| -> Points {
        let share = |count: usize| 100.0 * count as f64 / delays.len() as f64;
        let caught = delays
            .iter()
            .take_while(|&&delay| delay <= LONGEST)
            .enumerate();
        let mut points = Vec::from_iter(
            caught.flat_map(|(n, &delay)| [(delay, share(n)), (delay, share(n + 1))]),
        );
        points.extend(points.last().map(|&(_, share)| (LONGEST, share)));
        points
    };
    let panel = |title, event: &dyn Fn(&Judged) -> Option<Moment>| {
        let groups = [Group::Plain, Group::Evasive, Group::Hidden];
        let lines = groups.map(|group| steps(study.delays(group, event)));
        Panel::new(
            title,
            Axis::linear("Probes by then, %", 0.0..100.0),
            lines.into(),
        )
    };
    let guards = (study.has_guards()).then(|| panel("The guard (kernel)".into(), &|it| it.guard));
    let verdicts = study.rivals();
    let verdicts =
        verdicts.map(|setting| panel(caption(study, setting), &|it| it.verdict(setting)));
    let chart = Chart {
        title: "Windows from a probe's start to its guard and its verdict",
        legend: vec!["plain", "evasive", "hidden, with its host's time"],
        x: Axis::decades("Windows of 2^20 user-mode cycles", [1.0, LONGEST]),
        panels: in_pairs(guards.into_iter().chain(verdicts)),
        dot: 0,
    };
    chart.draw(machine, &[])
}

pub fn secret_read(study: &Study, machine: &str) -> Result<String> {
    let names = study.among(&[Group::Secret]).map(|it| &*it.run.case.name);
    let names = Vec::from_iter(IndexSet::<_>::from_iter(names));
    let panel = |title, event: &dyn Fn(&Judged, u32) -> Option<Moment>| {
        let point = |name: &str, gamma: u32| {
            let runs = study.among(&[Group::Secret]);
            let shares = runs.filter(|it| it.run.case.name == name).filter_map(|it| {
                let bytes = it.bytes_before(event(it, gamma))?;
                Some(100.0 * bytes as f64 / it.probe()?.secret.bytes as f64)
            });
            Some((gamma.into(), shares.reduce(f64::max)?))
        };
        let line = |name: &&str| {
            let points = MATRIX_GAMMAS.into_iter();
            points.filter_map(|gamma| point(name, gamma)).collect()
        };
        let y = Axis::linear("Of the secret, %", 0.0..100.0);
        Panel::new(title, y, names.iter().map(line).collect())
    };
    let guards = study.has_guards();
    let guards = guards.then(|| panel("The guard (kernel)".into(), &|it, _| it.guard));
    let verdicts = study.rules().map(|rule| {
        panel(format!("{rule} (replayed)"), &|it, gamma| {
            it.verdict((rule, gamma))
        })
    });
    let chart = Chart {
        title: "The secret read before each answer, by the victim's rate",
        legend: names.clone(),
        x: Axis::decades("γ", [1.0, 100.0]),
        panels: in_pairs(guards.into_iter().chain(verdicts)),
        dot: 3,
    };
    chart.draw(machine, &[])
}

/// Of the first hidden run, or else the first of any kind.
pub fn ratios_over_time(study: &Study, machine: &str) -> Result<String> {
    let judged = study.among(&[Group::Hidden]).next().or(study.runs.first());
    let panel = |judged: &Judged| {
        let first = judged.windows.first().map_or(0, |(time, _)| *time);
        let start = judged.probe().map_or(first, |probe| probe.started);
        let since = |time: u64| time.saturating_sub(start) as f64 / 1e6;
        let shown = || {
            judged
                .windows
                .iter()
                .filter(|(time, _)| since(*time) <= SHOWN_MILLISECONDS)
        };
        let line = |n: usize| {
            shown()
                .map(|(time, window)| (since(*time), ratios(window)[n]))
                .collect()
        };
        let mark = |setting| {
            Some((
                since(judged.verdict(setting)?.time),
                format!("verdict: {}", caption(study, setting)),
            ))
        };
        let marks = study.rivals().filter_map(mark);
        let y = Axis::linear("Ratio in each window, cut at 1.2", 0.0..1.2);
        Panel {
            marks: marks.filter(|(at, _)| *at <= SHOWN_MILLISECONDS).collect(),
            ..Panel::new(judged.run.case.name.clone(), y, (0..3).map(line).collect())
        }
    };
    let chart = Chart {
        title: "One run's ratios over time",
        legend: vec!["L2 / L1 misses", "LLC / L1 misses", "TLB walks / L1 misses"],
        x: Axis::linear(
            "Milliseconds from the probe's start",
            0.0..SHOWN_MILLISECONDS,
        ),
        panels: vec![judged.map(panel).into_iter().collect()],
        dot: 0,
    };
    chart.draw(machine, &[])
}
