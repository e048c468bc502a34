//! The planner and the controller, on a simulated machine.

mod control;
mod plans;
mod simulated;
