//! Tests of the series as a series: its patches, its groups, and its code on the host.

mod arm;
mod cover;
mod events;
mod formulas;
mod history;
mod objects;
mod oldest;
mod parts;
mod pool;
mod ports;
mod rule;
mod workshop;

use wary_rig::{Lab, Project, Series, files, payload};
use wary_tests::sandbox;

/// That of the default version, which the cover letter describes.
fn shared_series() -> anyhow::Result<Series> {
    Ok(Series::open(&payload::checkout()?.join("patches"))?)
}

/// The whole patches for a lab's version of Linux.
fn series(lab: &Lab) -> anyhow::Result<Series> {
    Ok(Series::carried(lab.cache(), lab.target(), Project::Linux)?)
}

/// Each patch of a series, in order.
fn texts(series: &Series) -> anyhow::Result<Vec<String>> {
    let paths = series.paths();
    paths
        .iter()
        .map(|path| Ok(files::read_text(path)?))
        .collect()
}
