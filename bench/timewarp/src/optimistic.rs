//! The threads of a Time Warp run, and the messages between them.

use std::collections::{BTreeSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use anyhow::{Result, anyhow, ensure};
use wary_checkpoint::Tracker;
use wary_checkpoint::stores::Tracer;

use crate::gvt::Gvt;
use crate::model::{Committed, Event, Model, State};
use crate::object::Object;
pub use crate::object::Tally;

/// A thread asks for a new GVT after this many turns, which also limits how far it runs ahead.
const TURNS_BETWEEN_GVTS: u32 = 128;

#[derive(Clone, Copy)]
pub struct Settings {
    pub seed: u64,
    /// Only the events before this time are run.
    pub end: u64,
    pub threads: usize,
    pub tracker: Tracker,
    /// Also counts the restores that PEBS alone would get wrong.
    pub audit: bool,
}

/// Those from one thread to another keep their order, so a cancellation finds its event.
enum Message {
    Event(Event),
    Cancel(Event),
}

impl Message {
    fn event(&self) -> &Event {
        let (Self::Event(event) | Self::Cancel(event)) = self;
        event
    }
}

struct Shared<'a> {
    model: &'a dyn Model,
    settings: Settings,
    outboxes: Vec<Sender<Message>>,
    gvt: Gvt,
}

impl Shared<'_> {
    fn post(&self, message: Message) {
        // Its thread has gone only if it has failed, which the next GVT tells.
        let _ = self.outboxes[message.event().target % self.settings.threads].send(message);
    }
}

/// Has every object whose number leaves its own as the remainder.
struct Worker<'a> {
    shared: &'a Shared<'a>,
    number: usize,
    inbox: Receiver<Message>,
    received: VecDeque<Message>,
    pending: BTreeSet<Event>,
    objects: Vec<Object<'a>>,
    tracer: Option<Tracer>,
}

impl Worker<'_> {
    fn start(&mut self) -> Result<()> {
        let Shared {
            model, settings, ..
        } = *self.shared;
        self.tracer = settings.audit.then(|| Tracer::new(1)).transpose()?;
        for object in (self.number..model.objects()).step_by(settings.threads) {
            let mut sent = Vec::new();
            let state = State::start(model, object, settings.seed, settings.tracker, &mut sent)?;
            self.objects
                .push(Object::new(model, state, settings.audit)?);
            (sent.into_iter()).for_each(|event| self.shared.post(Message::Event(event)));
        }
        Ok(())
    }

    fn receive(&mut self) -> Result<()> {
        while let Some(message) = (self.received.pop_front()).or_else(|| self.inbox.try_recv().ok())
        {
            let event = message.event();
            let object = &mut self.objects[event.target / self.shared.settings.threads];
            for undone in object.roll_back(event)? {
                self.pending.insert(undone.event);
                (undone.sent.into_iter()).for_each(|sent| self.shared.post(Message::Cancel(sent)));
            }
            let is_as_expected = match message {
                Message::Event(event) => self.pending.insert(event),
                Message::Cancel(event) => self.pending.remove(&event),
            };
            ensure!(
                is_as_expected,
                "an event came twice, or was cancelled before it came"
            );
        }
        Ok(())
    }

    /// Runs events until some thread wants a GVT.
    fn advance(&mut self) -> Result<()> {
        let Shared { settings, gvt, .. } = self.shared;
        for _ in 0..TURNS_BETWEEN_GVTS {
            self.receive()?;
            if let Some(&event) = self.pending.first().filter(|it| it.time < settings.end) {
                self.pending.pop_first();
                let object = &mut self.objects[event.target / settings.threads];
                for &sent in object.handle(event, self.tracer.as_mut())? {
                    self.shared.post(Message::Event(sent));
                }
            } else {
                thread::yield_now();
            }
            if gvt.is_wanted() {
                break;
            }
        }
        Ok(())
    }

    /// A failure must still reach the GVT, or the other threads would wait there for ever.
    fn attempt(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        catch_unwind(AssertUnwindSafe(|| work(self)))
            .unwrap_or_else(|_| Err(anyhow!("a thread panicked")))
    }

    /// Each object's digest and tally. There are none if another thread has failed.
    fn run(mut self) -> Result<Vec<(u64, Tally)>> {
        let Shared { settings, gvt, .. } = self.shared;
        let mut outcome = self.attempt(Self::start);
        loop {
            gvt.ask();
            let time = gvt.agree(self.number, || {
                self.received.extend(self.inbox.try_iter());
                let events = self
                    .received
                    .iter()
                    .map(Message::event)
                    .chain(self.pending.first());
                let earliest = events.map(|event| event.time).min();
                outcome.is_ok().then_some(earliest.unwrap_or(u64::MAX))
            });
            let Some(time) = time else {
                return outcome.and(Ok(Vec::new()));
            };
            let commit = |worker: &mut Self| {
                Ok((worker.objects.iter_mut()).try_for_each(|it| it.commit_before(time))?)
            };
            if time >= settings.end {
                commit(&mut self)?;
                return self
                    .objects
                    .into_iter()
                    .map(|it| Ok(it.finish()?))
                    .collect();
            }
            outcome = self.attempt(|worker| commit(worker).and_then(|()| worker.advance()));
        }
    }
}

pub fn run(model: &dyn Model, settings: Settings) -> Result<(Committed, Tally)> {
    let (threads, objects) = (settings.threads, model.objects());
    ensure!(
        (1..=objects).contains(&threads),
        "there can be from 1 to {objects} threads"
    );
    let (outboxes, inboxes): (_, Vec<_>) = (0..threads).map(|_| mpsc::channel()).unzip();
    let shared = &Shared {
        model,
        settings,
        outboxes,
        gvt: Gvt::new(threads),
    };
    let finished = thread::scope(|scope| {
        let spawn = |(number, inbox)| {
            let worker = Worker {
                shared,
                number,
                inbox,
                received: VecDeque::new(),
                pending: BTreeSet::new(),
                objects: Vec::new(),
                tracer: None,
            };
            scope.spawn(|| worker.run())
        };
        let workers = Vec::from_iter(inboxes.into_iter().enumerate().map(spawn));
        let joined = workers
            .into_iter()
            .map(|it| it.join().or(Err(anyhow!("a thread panicked")))?);
        joined.collect::<Result<Vec<_>>>()
    })?;

    let (mut digests, mut total) = (Vec::new(), Tally::default());
    for object in 0..objects {
        let (digest, tally) = finished[object % threads][object / threads];
        digests.push(digest);
        total += tally;
    }
    let events = total.committed;
    Ok((Committed { events, digests }, total))
}
