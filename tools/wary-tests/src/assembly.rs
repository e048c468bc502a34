//! Guest programs whose every instruction is known.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use wary_rig::Lab;

use crate::lab;

/// Each of its rounds loads and flushes one line in each of 64 pages.
pub fn known_work(rounds: u64) -> Result<Vec<u8>> {
    let source = include_str!("known_work.S");
    assemble(&format!("#define ROUNDS {rounds}\n{source}"), &["-m64"])
}

/// Where [`known_stores`] has its one store, and the first word that it writes.
pub const STORE_INSTRUCTION: u64 = 0x40_1100;
pub const FIRST_STORED_WORD: u64 = 0x50_0000;

/// Stores to one word after another, every `gap + 4` instructions.
pub fn known_stores(stores: u64, gap: u64) -> Result<Vec<u8>> {
    let source = include_str!("known_stores.S");
    let source = format!("#define STORES {stores}\n#define GAP {gap}\n{source}");
    assemble(&source, &["-m64", "-Wl,-Ttext=0x401000,-Tbss=0x500000"])
}

/// Makes that many calls and returns, and no others.
pub fn known_calls(calls: u64) -> Result<Vec<u8>> {
    let source = include_str!("known_calls.S");
    assemble(&format!("#define CALLS {calls}\n{source}"), &["-m64"])
}

/// Keeps four CPUs busy, and flushes their TLBs, until it is killed.
pub fn busy_threads() -> Result<Vec<u8>> {
    assemble(include_str!("busy_threads.S"), &["-m64"])
}

pub(crate) fn compat_getppid() -> Result<Vec<u8>> {
    assemble(include_str!("compat_getppid.S"), &["-m32"])
}

/// Builds a program that needs no library, so a 32-bit one needs no 32-bit packages.
fn assemble(source: &str, options: &[&str]) -> Result<Vec<u8>> {
    assemble_in(lab(), source, options)
}

pub(crate) fn assemble_in(lab: &Lab, source: &str, options: &[&str]) -> Result<Vec<u8>> {
    let arch = lab.target().arch;
    lab.require(&[&["build-essential"], arch.toolchain()].concat())?;
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("a.S"), source)?;
    let mut gcc = Command::new(arch.tool("gcc"));
    gcc.args(options)
        .args(["-static", "-nostdlib", "-s", "a.S"]);
    let status = gcc.current_dir(&folder).status().context("gcc")?;
    ensure!(status.success(), "gcc could not assemble:\n{source}");
    Ok(std::fs::read(folder.path().join("a.out"))?)
}
