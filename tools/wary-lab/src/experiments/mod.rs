//! What each kind of campaign boots, and how it reads a boot.

pub mod bench;
pub mod branches;
pub mod checkpoints;
pub mod cosched;
pub mod demo;
pub mod detect;
mod guests;
mod inputs;
pub mod sampling;
mod suites;
mod unpack;

pub use guests::Guests;
