//! Takes a mechanism out of a running kernel, by making one function return at once.
//! That needs neither a build nor any help from the kernel.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use wary_rig::Boot;

use crate::gdb::Gdb;
use crate::ktap::Ktap;
use crate::selftests;
use crate::shell::Shell;

/// `xor eax, eax; ret` and `mov al, 1; ret`
pub const RETURN_ZERO: &str = "31c0c3";
pub const RETURN_TRUE: &str = "b001c3";
/// `mov eax, 1; or rdx, -1; ret`: any register, with every bit writable.
pub const ALLOW_ALL: &str = "b8010000004883caffc3";
/// `wbinvd; ret`, so that the model counts the calls.
pub const COUNT_CALL: &str = "0f09c3";
/// Without KASLR, where physical address 0 would be in the kernel's image.
const KERNEL_MAP: u64 = 0xffff_ffff_8000_0000;

/// A function, what it is made to do, a selftest program, and the tests in it that must then fail.
pub type Knockout = (
    &'static str,
    &'static str,
    &'static str,
    &'static [&'static str],
);

/// Checks that the tests fail without their function, and pass once it is back.
pub fn check(boot: Boot, knockouts: &[Knockout]) -> Result<()> {
    let mut guest = Guest::start(boot)?;
    guest.shell.succeeds(selftests::MOUNT_CGROUPS)?;
    for (function, code, program, tests) in knockouts {
        let command = format!("{program} -r {}", tests.join(" -r "));
        let (_, without) = guest.without(function, code, |shell| shell.run(&command))?;
        let failed = Ktap::parse(&without).failed.len();
        ensure!(failed == tests.len(), "without {function}:\n{without}");
        let (_, with) = guest.shell.run(&command)?;
        Ktap::all_passed(&with).with_context(|| format!("with {function} back"))?;
    }
    Ok(())
}

/// A shell in a guest whose kernel's text can be changed.
pub struct Guest {
    pub shell: Shell,
    socket: PathBuf,
    _folder: TempDir,
}

impl Guest {
    pub fn start(boot: Boot) -> Result<Self> {
        let folder = TempDir::new()?;
        let socket = folder.path().join("gdb");
        let port = format!("unix:{},server=on,wait=off", socket.display());
        let mut shell = Shell::start(boot.append("nokaslr").qemu_args(["-gdb", &port]))?;
        // Only these can be replaced: the model is slow to search all the symbols each time.
        shell.succeeds(
            "grep -F -e wary_ -e capab -e cap_task -e rdpmc -e unthrottle -e ptrace_may \
                 -e lapic_init -e kernel_counter -e bm_ -e ' x86_' /proc/kallsyms >/symbols",
        )?;
        Ok(Self {
            shell,
            socket,
            _folder: folder,
        })
    }

    /// Replaces a function for as long as `action` runs.
    pub fn without<T>(
        &mut self,
        function: &str,
        code: &str,
        action: impl FnOnce(&mut Shell) -> Result<T>,
    ) -> Result<T> {
        let old = self.replace(function, code)?;
        let result = action(&mut self.shell)?;
        self.replace(function, &old)?;
        Ok(result)
    }

    /// Replaces the start of a function, and returns what was there.
    pub fn replace(&mut self, function: &str, code: &str) -> Result<String> {
        let address = self.address(function)?;
        let mut gdb = Gdb::attach(&self.socket)?;
        let old = gdb.exchange(address - KERNEL_MAP, code)?;
        gdb.resume()?;
        Ok(old)
    }

    /// Has every call of `function` go to `other`.
    pub fn divert(&mut self, function: &str, other: &str) -> Result<()> {
        const JUMP_BYTES: u64 = 5;
        let after_jump = self.address(function)? + JUMP_BYTES;
        let distance = self.address(other)?.wrapping_sub(after_jump) as u32;
        let jump = format!("e9{:08x}", distance.swap_bytes());
        self.replace(function, &jump).map(drop)
    }

    fn address(&mut self, function: &str) -> Result<u64> {
        let symbol = (self.shell).succeeds(&format!("grep ' {function}$' /symbols"))?;
        let digits = symbol.split(' ').next().context("no address")?;
        Ok(u64::from_str_radix(digits, 16)?)
    }
}
