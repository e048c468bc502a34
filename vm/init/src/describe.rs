//! Reads files for the lab.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::Path;

use procfs::{CpuInfo, Current};
use walkdir::WalkDir;
use wary_steps::System;

use crate::Result;

/// `None` if it is missing.
pub fn file(path: impl AsRef<Path>) -> io::Result<Option<String>> {
    match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => Ok(Some(String::from_utf8_lossy(&bytes?).into_owned())),
    }
}

/// `None` if it cannot be read.
pub fn trimmed(path: impl AsRef<Path>) -> Option<String> {
    Some(file(path).ok()??.trim().into())
}

pub fn folder(root: &str) -> BTreeMap<String, String> {
    let entries = WalkDir::new(root).min_depth(1).into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file());
    let read = |path: &Path| {
        let name = path.strip_prefix(root).ok()?.to_string_lossy();
        Some((name.into_owned(), trimmed(path)?))
    };
    files.filter_map(|entry| read(entry.path())).collect()
}

/// An Arm CPU has only numbers.
fn cpu_name(info: &CpuInfo) -> String {
    let field = |name| info.get_field(0, name);
    match (field("CPU implementer"), field("CPU part")) {
        (Some(maker), Some(part)) => format!("Arm part {part} of implementer {maker}"),
        _ => info.model_name(0).unwrap_or_default().into(),
    }
}

pub fn system() -> Result<System> {
    let text = |path| trimmed(path).ok_or_else(|| format!("cannot read {path}"));
    Ok(System {
        release: text("/proc/sys/kernel/osrelease")?,
        cmdline: text("/proc/cmdline")?,
        cpu: cpu_name(&CpuInfo::current()?),
        vulnerabilities: folder("/sys/devices/system/cpu/vulnerabilities"),
        wary: folder("/sys/kernel/wary"),
    })
}
