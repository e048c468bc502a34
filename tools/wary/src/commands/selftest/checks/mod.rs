//! The checks, in the order in which they run.

mod activity;
mod cost;
mod counters;
mod detection;
mod levels;
mod monitor;
mod text;

use anyhow::Result;

use super::report::Finding;
use super::trial::Trial;

type Check = fn(&Trial) -> Result<Finding>;

pub const ALL: [(&str, Check); 8] = [
    ("inheritance", levels::are_inherited),
    ("shedding", levels::cannot_be_shed),
    ("system_calls", cost::trust_is_cheaper),
    ("monitor", monitor::runs),
    ("counters", counters::count),
    ("probes", detection::catches_probes),
    ("honest_loads", detection::spares_honest_loads),
    ("twin_text", text::only_the_trusted_have_the_twin),
];
