//! The reference: one thread, every event in order, and no checkpoint.

use std::collections::BTreeSet;

use wary_checkpoint::{Result, Tracker};

use crate::model::{Committed, Model, State};

/// Runs the events before the time `end`.
pub fn run(model: &dyn Model, seed: u64, end: u64) -> Result<Committed> {
    let mut sent = Vec::new();
    let start = |object| State::start(model, object, seed, Tracker::Full, &mut sent);
    let mut states = (0..model.objects())
        .map(start)
        .collect::<Result<Vec<_>>>()?;
    let (mut pending, mut events) = (BTreeSet::from_iter(sent.drain(..)), 0);
    while let Some(event) = pending.pop_first().filter(|event| event.time < end) {
        states[event.target].handle(model, &event, &mut sent)?;
        states[event.target].commit(&event);
        pending.extend(sent.drain(..));
        events += 1;
    }
    let digests = states.iter().map(|state| state.digest(model));
    let digests = digests.collect::<Result<_>>()?;
    Ok(Committed { events, digests })
}
