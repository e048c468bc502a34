//! Top-down analysis: where a core's issue slots went, as a tree of shares.

mod explorer;
mod formulas;
#[cfg(test)]
mod tests;

pub use self::explorer::{Breakdown, Explorer, Share, Unmeasured};
pub use self::formulas::{BUILT_IN, Error, Formulas, TOP, Whole};
