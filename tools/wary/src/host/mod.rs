//! The machine that the tool runs on: its CPU, users, signals, child processes and systemd.

pub mod child;
pub mod journal;
pub mod places;
pub mod stop;
pub mod systemd;
pub mod user;

pub use wary_doctor::machine;
