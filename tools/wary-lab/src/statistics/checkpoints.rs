//! Medians over the runs of a checkpoint campaign.

use statrs::statistics::{Data, Median};

use crate::experiments::checkpoints::{Case, Model, Point, Results, Run, Simulated};

/// What a program would do without the library.
pub const PEERS: [&str; 3] = ["copy", "mprotect", "soft-dirty"];

/// Picks a checkpoint's time, or a restore's.
pub type Round = fn(&Point) -> f64;

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    Some(Data::new(Vec::from_iter(values)).median()).filter(|it| it.is_finite())
}

pub fn finished(results: &Results) -> impl Iterator<Item = (&Case, &Run)> {
    let entries = results.runs.iter();
    entries.filter_map(|entry| Some((&entry.task, entry.attempt.finished()?)))
}

#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub results: &'a Results,
    pub kb: u32,
    pub writes: u64,
}

impl Cell<'_> {
    /// In microseconds.
    pub fn time(self, method: &str, round: Round) -> Option<f64> {
        median(finished(self.results).filter_map(|run| {
            match run {
                (&Case::Speed { kb, .. }, Run::Speed { methods, .. }) if kb == self.kb => methods
                    .get(method)?
                    .iter()
                    .find(|it| it.writes == self.writes)
                    .map(round),
                _ => None,
            }
        }))
    }

    /// The default tracker's time, over the quickest peer's.
    pub fn ratio(self, round: Round) -> Option<f64> {
        let peers = PEERS.iter().filter_map(|peer| self.time(peer, round));
        Some(self.time("default", round)? / peers.reduce(f64::min)?)
    }
}

pub fn simulations<'a>(results: &'a Results, model: Model, tracker: &str) -> Vec<&'a Simulated> {
    let wanted = finished(results).filter_map(|run| match run {
        (
            Case::Simulation {
                model: its_model,
                tracker: its_tracker,
                ..
            },
            Run::Simulation(it),
        ) => (*its_model == model && its_tracker == tracker).then_some(it),
        _ => None,
    });
    wanted.collect()
}

/// The percentage of handled events that were not undone.
pub fn efficiency(run: &Simulated) -> Option<f64> {
    (run.handled != 0).then(|| 100.0 * run.committed as f64 / run.handled as f64)
}
