//! Chains of stubs that do nothing, in code that this program writes for itself.

use anyhow::Result;
use memmap2::{Mmap, MmapMut};

const NOP: u8 = 0x90;
const RET: u8 = 0xC3;
const PUSH_RAX: u8 = 0x50;
const LEA_RAX: [u8; 3] = [0x48, 0x8D, 0x05];
/// `add rdi, 8` and `jmp [rdi - 8]`
const JUMP_ON: [u8; 7] = [0x48, 0x83, 0xC7, 0x08, 0xFF, 0x67, 0xF8];
const JUMP_TO_NEXT: [u8; 2] = [0xEB, 0x00];
/// A call of a return, and a jump over that return.
const CALL_AND_RETURN: [u8; 8] = [0xE8, 2, 0, 0, 0, 0xEB, 1, RET];

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    /// Each stub returns to the next
    Returns,
    /// Each stub jumps to the next, through a table
    Jumps,
    /// Jumps that the predictor has been shown many times
    TrainedJumps,
    /// Returns, with a direct jump in each stub
    BrokenReturns,
    /// Returns, with an honest call in each stub
    PairedReturns,
    /// Returns, just after many mispredictions that are too far apart to trip
    CoveredReturns,
}

pub struct Chain {
    code: Mmap,
    entry: usize,
    table: Vec<usize>,
}

impl Chain {
    /// Each stub has `padding` instructions before its last ones.
    pub fn new(
        kind: Kind,
        stubs: usize,
        padding: usize,
        chance: &mut fastrand::Rng,
    ) -> Result<Self> {
        let jumps = matches!(kind, Kind::Jumps | Kind::TrainedJumps);
        let ending: &[u8] = match kind {
            _ if jumps => &JUMP_ON,
            Kind::BrokenReturns => &[&JUMP_TO_NEXT[..], &[RET]].concat(),
            Kind::PairedReturns => &[&CALL_AND_RETURN[..], &[RET]].concat(),
            _ => &[RET],
        };
        let stub = [&vec![NOP; padding], ending].concat();
        let mut code = stub.repeat(stubs);
        let mut order = Vec::from_iter((0..stubs).map(|index| index * stub.len()));
        chance.shuffle(&mut order);

        let entry = code.len();
        if jumps {
            code.extend(JUMP_ON);
            order.push(code.len());
        } else {
            for &start in order.iter().rev() {
                let distance = start as i32 - (code.len() + LEA_RAX.len() + 4) as i32;
                code.extend([&LEA_RAX[..], &distance.to_le_bytes(), &[PUSH_RAX]].concat());
            }
        }
        code.push(RET);

        let mut map = MmapMut::map_anon(code.len())?;
        map.copy_from_slice(&code);
        let code = map.make_exec()?;
        let table = order
            .iter()
            .map(|start| code.as_ptr().addr() + start)
            .collect();
        Ok(Self { code, entry, table })
    }

    pub fn run(&self) {
        // SAFETY: the code changes only rax and rdi, and leaves the stack as it found it.
        unsafe {
            let entry: extern "C" fn(*const usize) =
                std::mem::transmute(self.code.as_ptr().add(self.entry));
            entry(self.table.as_ptr());
        }
    }
}
