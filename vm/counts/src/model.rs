//! Asks the model questions.

use anyhow::{Result, ensure};
use wary_model::{Count, Counts, query};

pub fn ask(request: u32) -> u64 {
    query::ask(request).unwrap_or(0)
}

pub fn check_present() -> Result<()> {
    ensure!(
        query::ask(query::SPEC_CTRL).is_some(),
        "this is not the modelled machine; run it in a guest started with --machine model"
    );
    Ok(())
}

/// The calling CPU's running totals, all from one instant.
#[inline(never)]
pub fn counts() -> Counts {
    ask(query::LATCH);
    latched()
}

/// The copy that the last program to ask left on this CPU.
pub fn latched() -> Counts {
    let mut counts = Counts::default();
    for &count in Count::ALL {
        counts[count] = ask(query::READ + count as u32);
    }
    counts
}

pub fn spec_ctrl() -> u64 {
    ask(query::SPEC_CTRL)
}
