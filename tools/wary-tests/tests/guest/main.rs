//! Tests of the kernel, the model and the tool that boot a guest, in folders by subject.

mod arm;
mod branches;
mod counters;
mod detector;
mod fleets;
mod levels;
mod mitigations;
mod model;
mod monitors;
mod released;
mod scheduling;
mod selftest;
mod tool;
