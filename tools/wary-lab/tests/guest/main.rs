//! Tests of the lab's commands that boot a guest.

mod arm;
mod bench;
mod cosched;
mod demo;
mod detect;
mod forecast;
mod inputs;
mod install;
mod package;
mod project;
mod released;
mod resuming;
mod sampling;
mod server;
mod steps;
mod vm;

use wary_tests::{counts, foreground, lab, shell, skip, wait};
