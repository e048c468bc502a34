//! Every turn goes through here, so that no pause is too long and the timeline is whole.

use std::collections::VecDeque;

use crate::machine::{Machine, Window};
use crate::record::{Phase, Span};
use crate::{MOST_GROUPS, Set};

/// The part of the longest pause that is planned. The rest is for the controller's own delays.
const PLANNED: f64 = 0.9;
/// The part after which the machine is to thaw a group, if the controller has not.
const LATEST: f64 = 0.96;
/// The part of it for which an overdue group runs.
const BREATH: f64 = 0.05;
/// Older ones are forgotten, so that a run of months needs no more memory.
const MOST_SPANS: usize = 10_000;

/// Why a turn did not run to its end.
pub enum Break<E> {
    GroupsEnded(Set),
    Stopped,
    Failed(E),
}

pub struct Pacer<'a, M> {
    pub machine: &'a mut M,
    limit: f64,
    frozen_since: [Option<f64>; MOST_GROUPS],
    pub longest_pauses: [f64; MOST_GROUPS],
    pub cpu_seconds: [f64; MOST_GROUPS],
    pub timeline: VecDeque<Span>,
}

impl<'a, M: Machine> Pacer<'a, M> {
    pub fn new(machine: &'a mut M, limit: f64) -> Self {
        Self {
            machine,
            limit,
            frozen_since: [None; _],
            longest_pauses: [0.0; _],
            cpu_seconds: [0.0; _],
            timeline: VecDeque::new(),
        }
    }

    /// The window leaves out any moments that were given to overdue groups.
    pub fn run(
        &mut self,
        phase: Phase,
        groups: Set,
        seconds: f64,
    ) -> Result<Window, Break<M::Error>> {
        let (frozen, planned) = (self.machine.alive() - groups, PLANNED * self.limit);
        let parts = if frozen.is_empty() {
            1.0
        } else {
            (seconds / planned).ceil()
        };
        let mut window = Window::default();
        for _ in 0..parts as usize {
            let end = self.machine.now() + seconds / parts;
            let is_overdue =
                |group: usize| self.frozen_since[group].is_some_and(|since| end - since > planned);
            if frozen.iter().any(is_overdue) {
                self.turn(phase, frozen | groups, BREATH * self.limit)?;
            }
            window += self.turn(phase, groups, seconds / parts)?;
        }
        Ok(window)
    }

    fn turn(
        &mut self,
        phase: Phase,
        running: Set,
        seconds: f64,
    ) -> Result<Window, Break<M::Error>> {
        let (start, alive) = (self.machine.now(), self.machine.alive());
        for group in alive.iter() {
            let since = &mut self.frozen_since[group];
            let longest = &mut self.longest_pauses[group];
            *longest = longest.max(start - since.unwrap_or(start));
            *since = (!running.has(group)).then(|| since.unwrap_or(start));
        }
        let frozen = (alive - running)
            .iter()
            .filter_map(|group| Some((group, self.frozen_since[group]?)));
        let earliest = frozen
            .clone()
            .map(|(_, since)| since)
            .fold(f64::INFINITY, f64::min);
        let window = self
            .machine
            .run(running, seconds, earliest + LATEST * self.limit);
        let end = self.machine.now();
        for (group, since) in frozen {
            self.longest_pauses[group] = self.longest_pauses[group].max(end - since);
        }
        self.note(Span {
            start,
            end,
            phase,
            running,
        });

        let window = window.map_err(Break::Failed)?;
        for (total, work) in self.cpu_seconds.iter_mut().zip(&window.work) {
            *total += work.cpu_seconds;
        }
        match alive - self.machine.alive() {
            _ if self.machine.must_stop() => Err(Break::Stopped),
            ended if ended.is_empty() => Ok(window),
            ended => Err(Break::GroupsEnded(ended)),
        }
    }

    fn note(&mut self, span: Span) {
        match self.timeline.back_mut() {
            Some(last) if (last.phase, last.running) == (span.phase, span.running) => {
                last.end = span.end
            }
            _ => self.timeline.push_back(span),
        }
        if self.timeline.len() > MOST_SPANS {
            self.timeline.pop_front();
        }
    }
}
