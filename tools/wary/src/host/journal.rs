//! Entries with fields, in the journal's native protocol.

use std::os::unix::net::UnixDatagram;

use anyhow::{Context, Result};
use wary_core::kernel::System;

const SOCKET: &str = "/run/systemd/journal/socket";

pub fn check(system: &System) -> Result<()> {
    let connected = UnixDatagram::unbound()?.connect(system.path(SOCKET));
    connected.with_context(|| format!("the journal does not answer at {SOCKET}"))
}

/// No value may hold a line break. It connects each time, as journald may have been restarted.
pub fn send<'a>(system: &System, fields: impl Iterator<Item = (&'a str, &'a str)>) -> Result<()> {
    let entry = String::from_iter(fields.map(|(name, value)| format!("{name}={value}\n")));
    let sent = UnixDatagram::unbound()?.send_to(entry.as_bytes(), system.path(SOCKET));
    sent.map(drop).context("cannot write to the journal")
}
