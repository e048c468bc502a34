//! From raw samples to the figures that tables and plots show. It does not know how they are shown.

pub mod checkpoints;
pub mod compare;
mod confusion;
pub mod cosched;
pub mod cycles;
pub mod detection;
pub mod estimates;
mod gather;
mod overhead;
pub mod sampling;
pub mod timeline;

pub use confusion::{Answer, Confusion};
pub use overhead::{Cell, Overhead, Row, Side, Status};
