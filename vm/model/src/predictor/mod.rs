//! Branch prediction: a return stack for each CPU, and tables that a core's CPUs share.
//!
//! Nothing here knows a thunk. A retpoline or a safe return costs a misprediction only because it
//! returns to somewhere other than where its call came from.

mod tagged;

use crate::spec::{self, Prediction};
use tagged::Tagged;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BranchKind {
    Conditional,
    Jump,
    Call,
    IndirectJump,
    IndirectCall,
    Return,
    /// Also a system call, or a return from one. It is not predicted, and has its own cost.
    Far,
}

#[derive(Clone, Copy, Debug)]
pub struct Branch {
    pub kind: BranchKind,
    /// The address after it, by which it is known.
    pub next: u64,
}

struct Core {
    directions: Tagged,
    targets: Tagged,
}

struct Thread {
    core: usize,
    /// A ring: a deep chain of calls overwrites its oldest entries.
    returns: Vec<u64>,
    top: usize,
    /// The path of the latest taken branches. Each moves it up by two bits.
    history: u128,
}

impl Thread {
    fn push(&mut self, address: u64) {
        self.top = if self.top + 1 == self.returns.len() {
            0
        } else {
            self.top + 1
        };
        self.returns[self.top] = address;
    }

    fn pop(&mut self) -> u64 {
        let address = self.returns[self.top];
        self.top = self.top.checked_sub(1).unwrap_or(self.returns.len() - 1);
        address
    }
}

pub struct Predictor {
    cores: Vec<Core>,
    threads: Vec<Thread>,
    ibpb_clears: Vec<Prediction>,
}

impl Predictor {
    pub fn new(spec: &spec::Predictor, cpus: usize, threads_per_core: usize) -> Self {
        let core = |_| Core {
            directions: Tagged::new(spec.directions.get() as usize),
            targets: Tagged::new(spec.targets.get() as usize),
        };
        let thread = |cpu| Thread {
            core: cpu / threads_per_core,
            returns: vec![0; spec.returns.get() as usize],
            top: 0,
            history: 0,
        };
        Self {
            cores: (0..cpus.div_ceil(threads_per_core)).map(core).collect(),
            threads: (0..cpus).map(thread).collect(),
            ibpb_clears: spec.ibpb_clears.value.clone(),
        }
    }

    /// Learns from a branch that went to `target`, and says whether that was foreseen.
    #[inline]
    pub fn foresaw(&mut self, cpu: usize, Branch { kind, next }: Branch, target: u64) -> bool {
        use BranchKind::*;
        let thread = &mut self.threads[cpu];
        let core = &mut self.cores[thread.core];
        let taken = kind != Conditional || target != next;
        let right = match kind {
            Far => return true,
            Jump | Call => true,
            Conditional => core.directions.foresaw(next, thread.history, taken.into()),
            IndirectJump | IndirectCall => {
                core.targets.foresaw(next, thread.history, target as u32)
            }
            Return => thread.pop() == target,
        };
        if matches!(kind, Call | IndirectCall) {
            thread.push(next);
        }
        if taken {
            thread.history = thread.history << 2 ^ u128::from((next ^ target >> 2) as u8);
        }
        right
    }

    /// IBPB.
    pub fn barrier(&mut self, cpu: usize) {
        let thread = &mut self.threads[cpu];
        let core = &mut self.cores[thread.core];
        for prediction in &self.ibpb_clears {
            match prediction {
                Prediction::Directions => core.directions.clear(),
                Prediction::Targets => core.targets.clear(),
                Prediction::Returns => thread.returns.fill(0),
            }
        }
    }
}
