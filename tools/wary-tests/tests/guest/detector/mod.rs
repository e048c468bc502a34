//! Probes really leak, their evidence follows them, and an operator can tune the rule.

mod dead_events;
mod evidence;
mod guards;
mod probes;
mod traces;
mod tuning;
mod windows;
