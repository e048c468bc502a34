//! Finds the upstream sources, and moves the series in and out of them.

mod apt;
pub mod download;
mod fetch;
pub mod git;
pub mod mutation;
pub mod origin;
pub mod patches;
mod port;
pub mod project;
pub mod series;
pub mod snapshot;
pub mod store;
pub mod suite;
mod tree;
