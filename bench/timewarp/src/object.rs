//! One simulation object, with the history that lets it roll back.

use std::collections::VecDeque;
use std::ops::AddAssign;
use std::time::{Duration, Instant};

use wary_checkpoint::stores::Tracer;
use wary_checkpoint::{Id, Result};

use crate::audit::Mirror;
use crate::model::{Event, Model, State};

/// What was done, and how long it took.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// Also those that were undone. Each is followed by a checkpoint.
    pub handled: u64,
    pub committed: u64,
    pub restores: u64,
    pub anti_messages: u64,
    /// With the switching of any tracing, and any faults.
    pub in_events: Duration,
    /// With the forgetting of old ones.
    pub in_checkpoints: Duration,
    pub in_restores: Duration,
    /// Of the `pebs` tracker, over the checkpoints that follow events.
    pub fallbacks: u64,
    /// Of an audit.
    pub stores: u64,
    pub records: u64,
    pub wrong_restores: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.handled += other.handled;
        self.committed += other.committed;
        self.restores += other.restores;
        self.anti_messages += other.anti_messages;
        self.in_events += other.in_events;
        self.in_checkpoints += other.in_checkpoints;
        self.in_restores += other.in_restores;
        self.fallbacks += other.fallbacks;
        self.stores += other.stores;
        self.records += other.records;
        self.wrong_restores += other.wrong_restores;
    }
}

pub struct Handled {
    pub event: Event,
    pub sent: Vec<Event>,
    /// Of the state after it.
    checkpoint: Id,
}

pub struct Object<'a> {
    model: &'a dyn Model,
    state: State,
    /// Of the state before the first of `history`.
    oldest: Id,
    history: VecDeque<Handled>,
    mirror: Option<Mirror>,
    tally: Tally,
    /// Those of the tracker that followed no event.
    other_fallbacks: u64,
}

impl<'a> Object<'a> {
    pub fn new(model: &'a dyn Model, mut state: State, is_audited: bool) -> Result<Self> {
        Ok(Self {
            oldest: state.region.checkpoint()?,
            other_fallbacks: state.region.statistics().fallbacks,
            mirror: is_audited.then(|| Mirror::new(model, &state)).transpose()?,
            history: VecDeque::new(),
            tally: Tally::default(),
            model,
            state,
        })
    }

    /// Returns what it sent. An audit needs a tracer.
    pub fn handle(&mut self, event: Event, tracer: Option<&mut Tracer>) -> Result<&[Event]> {
        let (model, state, mut sent) = (self.model, &mut self.state, Vec::with_capacity(2));
        let start = Instant::now();
        if let Some((mirror, tracer)) = self.mirror.as_mut().zip(tracer) {
            tracer.set_on(true)?;
            state.handle(model, &event, &mut sent)?;
            tracer.set_on(false)?;
            let trace = tracer.take()?;
            self.tally.stores += trace.counted.unwrap_or(0);
            self.tally.records += trace.stores.len() as u64;
            mirror.follow(model, state, &trace)?;
        } else {
            state.region.set_tracing(true);
            state.handle(model, &event, &mut sent)?;
            state.region.set_tracing(false);
        }
        let handled = Instant::now();
        let checkpoint = state.region.checkpoint()?;
        self.tally.in_checkpoints += handled.elapsed();
        self.tally.in_events += handled - start;
        self.tally.handled += 1;
        self.history.push_back(Handled {
            event,
            sent,
            checkpoint,
        });
        Ok(&self.history[self.history.len() - 1].sent)
    }

    /// Undoes `event`, if it was handled, and all that came after it. Returns them.
    pub fn roll_back(&mut self, event: &Event) -> Result<Vec<Handled>> {
        let kept = self.history.partition_point(|it| it.event < *event);
        let undone = Vec::from_iter(self.history.drain(kept..));
        if !undone.is_empty() {
            let checkpoint = self.history.back().map_or(self.oldest, |it| it.checkpoint);
            let start = Instant::now();
            self.state.region.restore(checkpoint)?;
            self.tally.in_restores += start.elapsed();
            self.tally.restores += 1;
            self.tally.anti_messages += undone.iter().map(|it| it.sent.len() as u64).sum::<u64>();
            if let Some(mirror) = &mut self.mirror {
                let is_right = mirror.restores_alike(self.model, &self.state, checkpoint)?;
                self.tally.wrong_restores += u64::from(!is_right);
            }
        }
        Ok(undone)
    }

    pub fn commit_before(&mut self, time: u64) -> Result<()> {
        let past = self.history.partition_point(|it| it.event.time < time);
        for handled in self.history.drain(..past) {
            self.state.commit(&handled.event);
            self.oldest = handled.checkpoint;
        }
        self.tally.committed += past as u64;
        let start = Instant::now();
        self.state.region.forget_before(self.oldest)?;
        self.tally.in_checkpoints += start.elapsed();
        (self.mirror.as_mut()).map_or(Ok(()), |mirror| mirror.forget_before(self.oldest))
    }

    /// Its digest and its tally. A restore follows a checkpoint with nothing traced between them,
    /// so it does not fall back.
    pub fn finish(mut self) -> Result<(u64, Tally)> {
        self.tally.fallbacks = self.state.region.statistics().fallbacks - self.other_fallbacks;
        Ok((self.state.digest(self.model)?, self.tally))
    }
}
