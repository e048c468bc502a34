//! A level rises, is inherited and is guarded as promised, in each mode and under stress.

mod floors;
mod knockouts;
mod modes;
mod selftests;
mod server;
mod storm;
