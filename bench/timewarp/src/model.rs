//! What a simulator asks of a model, and what it gives one.

use std::hash::{DefaultHasher, Hash, Hasher};

use bytemuck::{Pod, Zeroable};
use wary_checkpoint::{Block, Region, Result, Tracker};

/// The mean time between one object's events is of this order.
pub const TICKS: f64 = 1e6;

/// Their order is the order in which they happen, and no two are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Event {
    pub time: u64,
    pub sender: usize,
    pub serial: u64,
    pub target: usize,
    pub kind: u8,
    pub data: u64,
}

/// All of an object's state is in its region, and a handler has no other effect than to send.
pub trait Model: Sync {
    fn objects(&self) -> usize;
    fn region_bytes(&self) -> usize;
    /// Returns the block from which the rest of the state is found.
    fn start(&self, turn: &mut Turn<'_>) -> Result<Block>;
    fn handle(&self, turn: &mut Turn<'_>, root: Block, event: &Event) -> Result<()>;
    /// All the blocks of the state.
    fn blocks(&self, region: &Region, root: Block) -> Result<Vec<Block>>;
}

/// An object's turn to handle an event.
pub struct Turn<'a> {
    pub region: &'a mut Region,
    pub object: usize,
    pub chance: fastrand::Rng,
    now: u64,
    serial: u64,
    sent: &'a mut Vec<Event>,
}

impl Turn<'_> {
    pub fn send(&mut self, target: usize, delay: u64, kind: u8, data: u64) {
        self.serial += 1;
        self.sent.push(Event {
            time: self.now + delay.max(1),
            sender: self.object,
            serial: self.serial,
            target,
            kind,
            data,
        });
    }

    /// An exponential delay, whose mean is that many times [`TICKS`].
    pub fn delay(&mut self, mean: f64) -> u64 {
        (-mean * TICKS * (1.0 - self.chance.f64()).ln()) as u64
    }

    #[inline]
    pub fn edit<T: Pod>(&mut self, block: Block) -> Result<&mut T> {
        Ok(bytemuck::from_bytes_mut(self.region.bytes_mut(block)?))
    }
}

#[inline]
pub fn view<T: Pod>(region: &Region, block: Block) -> Result<&T> {
    Ok(bytemuck::from_bytes(region.bytes(block)?))
}

/// The simulator's own part of a state.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Header {
    chance: u64,
    serial: u64,
}

pub struct State {
    pub region: Region,
    header: Block,
    root: Block,
    /// Of the events that are past undoing.
    committed: DefaultHasher,
}

impl State {
    pub fn start(
        model: &dyn Model,
        object: usize,
        seed: u64,
        tracker: Tracker,
        sent: &mut Vec<Event>,
    ) -> Result<Self> {
        let mut region = Region::new(model.region_bytes(), tracker)?;
        region.set_tracing(false);
        let header = region.alloc(size_of::<Header>())?;
        let chance = fastrand::Rng::with_seed(seed ^ (object as u64) << 32).u64(..);
        let first = Header { chance, serial: 0 };
        region
            .bytes_mut(header)?
            .copy_from_slice(bytemuck::bytes_of(&first));
        let mut state = Self {
            region,
            header,
            root: header,
            committed: DefaultHasher::new(),
        };
        state.root = state.take_turn(object, 0, sent, |turn| model.start(turn))?;
        Ok(state)
    }

    pub fn handle(
        &mut self,
        model: &dyn Model,
        event: &Event,
        sent: &mut Vec<Event>,
    ) -> Result<()> {
        let root = self.root;
        self.take_turn(event.target, event.time, sent, |turn| {
            model.handle(turn, root, event)
        })
    }

    fn take_turn<T>(
        &mut self,
        object: usize,
        now: u64,
        sent: &mut Vec<Event>,
        work: impl FnOnce(&mut Turn<'_>) -> Result<T>,
    ) -> Result<T> {
        let &Header { chance, serial } = view(&self.region, self.header)?;
        let mut turn = Turn {
            region: &mut self.region,
            object,
            chance: fastrand::Rng::with_seed(chance),
            now,
            serial,
            sent,
        };
        let result = work(&mut turn)?;
        let (chance, serial) = (turn.chance.get_seed(), turn.serial);
        *turn.edit(self.header)? = Header { chance, serial };
        Ok(result)
    }

    pub fn commit(&mut self, event: &Event) {
        event.hash(&mut self.committed);
    }

    pub fn blocks(&self, model: &dyn Model) -> Result<Vec<Block>> {
        let mut blocks = model.blocks(&self.region, self.root)?;
        blocks.push(self.header);
        Ok(blocks)
    }

    /// Of every committed event, in order, and every byte of the state now.
    pub fn digest(&self, model: &dyn Model) -> Result<u64> {
        let mut hasher = self.committed.clone();
        for block in self.blocks(model)? {
            (block, self.region.bytes(block)?).hash(&mut hasher);
        }
        Ok(hasher.finish())
    }
}

/// What a run has committed. It is the same however the run was made.
#[derive(Debug, PartialEq, Eq)]
pub struct Committed {
    pub events: u64,
    /// For each object.
    pub digests: Vec<u64>,
}
