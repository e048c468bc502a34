//! One file for each subcommand: its arguments, and what it prints.

pub mod bench;
pub mod branches;
pub mod build;
mod campaign;
pub mod checkpoints;
pub mod clean;
pub mod compare;
pub mod cosched;
pub mod demo;
pub mod detect;
pub mod merge;
pub mod output;
pub mod package;
pub mod patches;
pub mod plot;
pub mod report;
pub mod sampling;
mod show;
mod source;
pub mod test;
pub mod vm;
