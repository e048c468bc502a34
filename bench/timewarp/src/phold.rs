//! PHOLD at the thesis's sizes: each event computes, overwrites part of its object's 16 KB, and
//! sends one more event to any object.

use std::hint::black_box;

use wary_checkpoint::{Block, Region, Result};

use crate::model::{Event, Model, Turn, view};

const OBJECTS: usize = 16;
const BUFFERS: usize = 16;
const BUFFER_BYTES: usize = 1024;
const FIRST_EVENTS: usize = 2;
/// Dependent multiplications in each event: about two microseconds.
const GRAIN: u32 = 1000;

pub struct Phold {
    /// What an event writes on average, from 1 to 15.
    pub written_kb: usize,
}

/// As in the thesis, one instruction writes a whole buffer.
fn overwrite(buffer: &mut [u8], word: u64) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it writes the buffer's whole words, upwards.
    unsafe {
        std::arch::asm!(
            "rep stosq",
            inout("rdi") buffer.as_mut_ptr() => _,
            inout("rcx") buffer.len() / 8 => _,
            in("rax") word,
            options(nostack, preserves_flags),
        );
    }
    #[cfg(not(target_arch = "x86_64"))]
    bytemuck::cast_slice_mut(buffer).fill(word);
}

fn send_anywhere(turn: &mut Turn<'_>, data: u64) {
    let (target, delay) = (
        turn.chance.usize(..OBJECTS),
        turn.delay(FIRST_EVENTS as f64),
    );
    turn.send(target, delay, 0, data);
}

impl Model for Phold {
    fn objects(&self) -> usize {
        OBJECTS
    }

    fn region_bytes(&self) -> usize {
        (BUFFERS + 1) * BUFFER_BYTES
    }

    fn start(&self, turn: &mut Turn<'_>) -> Result<Block> {
        let root = turn.region.alloc(size_of::<[u32; BUFFERS]>())?;
        for index in 0..BUFFERS {
            let buffer = turn.region.alloc(BUFFER_BYTES)?;
            turn.edit::<[u32; BUFFERS]>(root)?[index] = buffer.0;
        }
        (0..FIRST_EVENTS).for_each(|_| send_anywhere(turn, 0));
        Ok(root)
    }

    fn handle(&self, turn: &mut Turn<'_>, root: Block, event: &Event) -> Result<()> {
        let mut word = event.data ^ event.time;
        for _ in 0..GRAIN {
            word = word.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(17);
        }
        let mut buffers: [u32; BUFFERS] = *view(turn.region, root)?;
        turn.chance.shuffle(&mut buffers);
        let count = turn.chance.usize(self.written_kb - 1..=self.written_kb + 1);
        for &buffer in &buffers[..count] {
            // What was there decides what comes next, so a wrong restore shows in the results.
            let old: &[u64; BUFFER_BYTES / 8] = view(turn.region, Block(buffer))?;
            word = black_box(word).wrapping_add(old[word as usize % old.len()] | 1);
            overwrite(turn.region.bytes_mut(Block(buffer))?, word);
        }
        send_anywhere(turn, word);
        Ok(())
    }

    fn blocks(&self, region: &Region, root: Block) -> Result<Vec<Block>> {
        let buffers: &[u32; BUFFERS] = view(region, root)?;
        Ok(buffers.iter().copied().map(Block).chain([root]).collect())
    }
}
