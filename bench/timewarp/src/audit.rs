//! What would happen if checkpoints believed PEBS, as the thesis's do.
//!
//! A mirror of an object's region takes the same checkpoints, but is told only of the recorded
//! stores and of new blocks. It is given the true state after each event, so errors do not add up.

use std::collections::HashSet;

use wary_checkpoint::stores::Trace;
use wary_checkpoint::{Block, Id, Region, Result, Tracker};

use crate::model::{Model, State};

pub struct Mirror {
    region: Region,
    whole: Block,
    known: HashSet<Block>,
}

fn offset(state: &State, address: usize) -> usize {
    address.wrapping_sub(state.region.contents().as_ptr().addr())
}

impl Mirror {
    pub fn new(model: &dyn Model, state: &State) -> Result<Self> {
        let bytes = 2 * model.region_bytes();
        let mut region = Region::new(bytes, Tracker::Marked)?;
        let mut mirror = Self {
            whole: region.alloc(bytes)?,
            region,
            known: HashSet::new(),
        };
        mirror.follow(model, state, &Trace::default())?;
        Ok(mirror)
    }

    /// Takes a checkpoint, whose id is that of the object's next.
    pub fn follow(&mut self, model: &dyn Model, state: &State, trace: &Trace) -> Result<()> {
        let (truth, start) = (state.region.contents(), self.region.as_ptr(self.whole)?);
        assert!(truth.len() <= self.region.bytes(self.whole)?.len());
        // SAFETY: the block is that long, and in another region. This write is not marked.
        unsafe { start.copy_from_nonoverlapping(truth.as_ptr(), truth.len()) };

        let blocks = HashSet::from_iter(state.blocks(model)?);
        let mut told = Vec::from_iter(
            trace
                .stores
                .iter()
                .map(|it| (it.address, it.size.unwrap_or(1))),
        );
        for &block in blocks.difference(&self.known) {
            let bytes = state.region.bytes(block)?;
            told.push((bytes.as_ptr().addr(), bytes.len()));
        }
        for (address, size) in told {
            if offset(state, address) < truth.len() {
                (self.region).mark(start.wrapping_add(offset(state, address)), size)?;
            }
        }
        self.known = blocks;
        self.region.checkpoint().map(drop)
    }

    /// `state` has been restored to `id`. Only the model's own bytes are compared.
    pub fn restores_alike(&mut self, model: &dyn Model, state: &State, id: Id) -> Result<bool> {
        self.region.restore(id)?;
        self.known = HashSet::from_iter(state.blocks(model)?);
        let mirrored = self.region.bytes(self.whole)?;
        for &block in &self.known {
            let bytes = state.region.bytes(block)?;
            if !mirrored[offset(state, bytes.as_ptr().addr())..].starts_with(bytes) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn forget_before(&mut self, id: Id) -> Result<()> {
        self.region.forget_before(id)
    }
}
