//! Tests of the series as a series: its patches, its groups, and its code on the host.

mod arm;
mod cover;
mod events;
mod formulas;
mod history;
mod objects;
mod parts;
mod pool;
mod ports;
mod rule;
mod workshop;

use wary_rig::{Series, payload};
use wary_tests::sandbox;

fn series() -> anyhow::Result<Series> {
    Ok(Series::open(&payload::checkout()?.join("patches"))?)
}
