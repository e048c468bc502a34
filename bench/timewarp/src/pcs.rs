//! A mobile network. Each object is a hexagonal cell, with a list of the calls on its channels.
//!
//! Setting up a call walks that list, fades each call's signal, and works out the power that the
//! new one needs. Records come and go all the time, so the allocator rolls back too.

use bytemuck::{Pod, Zeroable};
use wary_checkpoint::{Block, Region, Result};

use crate::model::{Event, Model, Turn, view};

/// The cells lie on a torus of this many rows and columns.
const SIDE: usize = 4;
const CHANNELS: u32 = 250;
/// Mean times, in units of the time between a cell's new calls. Two fifths of the channels are busy.
const CALL_LENGTH: f64 = 100.0;
const STAY: f64 = 50.0;
const NOISE: f64 = 0.01;
const SIGNAL_TO_INTERFERENCE: f64 = 10.0;
const MOST_POWER: f64 = 100.0;

const NEW_CALL: u8 = 0;
/// Its data is the time that the call has left.
const ARRIVES: u8 = 1;
/// Its data is the call's record.
const LEAVES: u8 = 2;
const NONE: u32 = 0;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Cell {
    first: u32,
    busy: u32,
    completed: u32,
    blocked: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Call {
    next: u32,
    previous: u32,
    /// When it leaves this cell.
    time_left: u64,
    path_gain: f64,
    fading: f64,
    power: f64,
}

pub struct Pcs;

/// Fades every call, and returns the interference that they make.
fn regulate(turn: &mut Turn<'_>, mut next: u32) -> Result<f64> {
    let mut interference = NOISE;
    while next != NONE {
        let weather = turn.chance.f64();
        let call: &mut Call = turn.edit(Block(next))?;
        call.fading = 0.9 * call.fading + 0.2 * weather;
        interference += call.power * call.path_gain * call.fading / f64::from(CHANNELS * 4);
        next = call.next;
    }
    Ok(interference)
}

fn set_up(turn: &mut Turn<'_>, root: Block, length: u64) -> Result<()> {
    let &Cell { first, busy, .. } = view(turn.region, root)?;
    if busy == CHANNELS {
        turn.edit::<Cell>(root)?.blocked += 1;
        return Ok(());
    }
    let interference = regulate(turn, first)?;
    let (stay, path_gain) = (turn.delay(STAY).min(length), 0.1 + turn.chance.f64());
    let record = turn.region.alloc(size_of::<Call>())?;
    *turn.edit(record)? = Call {
        next: first,
        previous: NONE,
        time_left: length - stay,
        path_gain,
        fading: 1.0,
        power: (SIGNAL_TO_INTERFERENCE * interference / path_gain).min(MOST_POWER),
    };
    if first != NONE {
        turn.edit::<Call>(Block(first))?.previous = record.0;
    }
    let cell: &mut Cell = turn.edit(root)?;
    (cell.first, cell.busy) = (record.0, busy + 1);
    turn.send(turn.object, stay, LEAVES, record.0.into());
    Ok(())
}

fn release(turn: &mut Turn<'_>, root: Block, record: Block) -> Result<()> {
    let call: Call = *view(turn.region, record)?;
    turn.region.free(record)?;
    if call.next != NONE {
        turn.edit::<Call>(Block(call.next))?.previous = call.previous;
    }
    match call.previous {
        NONE => turn.edit::<Cell>(root)?.first = call.next,
        previous => turn.edit::<Call>(Block(previous))?.next = call.next,
    }
    let cell: &mut Cell = turn.edit(root)?;
    cell.busy -= 1;
    cell.completed += u32::from(call.time_left == 0);
    if call.time_left != 0 {
        const BACK: usize = SIDE - 1;
        const NEIGHBOURS: [(usize, usize); 6] =
            [(0, 1), (1, 0), (1, BACK), (0, BACK), (BACK, 0), (BACK, 1)];
        let (down, across) = NEIGHBOURS[turn.chance.usize(..NEIGHBOURS.len())];
        let (row, column) = (
            (turn.object / SIDE + down) % SIDE,
            (turn.object + across) % SIDE,
        );
        turn.send(row * SIDE + column, 1, ARRIVES, call.time_left);
    }
    Ok(())
}

fn await_a_call(turn: &mut Turn<'_>) {
    let delay = turn.delay(1.0);
    turn.send(turn.object, delay, NEW_CALL, 0);
}

impl Model for Pcs {
    fn objects(&self) -> usize {
        SIDE * SIDE
    }

    fn region_bytes(&self) -> usize {
        // Room for the allocator's headers, and for its gaps.
        2 * CHANNELS as usize * size_of::<Call>()
    }

    /// The cell starts as busy as it will be.
    fn start(&self, turn: &mut Turn<'_>) -> Result<Block> {
        let root = turn.region.alloc(size_of::<Cell>())?;
        for _ in 0..CALL_LENGTH as u32 {
            let length = turn.delay(CALL_LENGTH);
            set_up(turn, root, length)?;
        }
        await_a_call(turn);
        Ok(root)
    }

    fn handle(&self, turn: &mut Turn<'_>, root: Block, event: &Event) -> Result<()> {
        match event.kind {
            NEW_CALL => {
                await_a_call(turn);
                let length = turn.delay(CALL_LENGTH);
                set_up(turn, root, length)
            }
            ARRIVES => set_up(turn, root, event.data),
            _ => release(turn, root, Block(event.data as u32)),
        }
    }

    fn blocks(&self, region: &Region, root: Block) -> Result<Vec<Block>> {
        let (mut blocks, mut next) = (vec![root], view::<Cell>(region, root)?.first);
        while next != NONE {
            blocks.push(Block(next));
            next = view::<Call>(region, Block(next))?.next;
        }
        Ok(blocks)
    }
}
