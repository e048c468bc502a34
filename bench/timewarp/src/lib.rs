//! Time Warp: threads run their objects' events without waiting for each other, and roll an object
//! back when an earlier event reaches it. Two models run on it, and on a sequential simulator.

mod audit;
mod gvt;
pub mod model;
mod object;
pub mod optimistic;
pub mod pcs;
pub mod phold;
pub mod sequential;
