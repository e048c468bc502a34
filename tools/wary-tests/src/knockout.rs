//! Takes a mechanism out of a running kernel, by making one function return at once.
//! That needs neither a build nor any help from the kernel.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use wary_rig::Boot;

use crate::gdb::Gdb;
use crate::ktap::Ktap;
use crate::shell::Shell;
use crate::{lab, selftests};

/// `xor eax, eax; ret` and `mov al, 1; ret`
pub const RETURN_ZERO: &str = "31c0c3";
pub const RETURN_TRUE: &str = "b001c3";
/// `mov eax, 1; or rdx, -1; ret`: any register, with every bit writable.
pub const ALLOW_ALL: &str = "b8010000004883caffc3";
/// `wbinvd; ret`, so that the model counts the calls.
pub const COUNT_CALL: &str = "0f09c3";
/// Without KASLR, where physical address 0 would be in the kernel's image.
const KERNEL_MAP: u64 = 0xffff_ffff_8000_0000;
const LARGE_PAGE: u64 = 1 << 21;
/// The bits of a page-table entry that hold a large page's address.
const LARGE_FRAME: u64 = (1 << 52) - LARGE_PAGE;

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
    symbols: String,
    socket: PathBuf,
    _folder: TempDir,
}

/// Bytes in hexadecimal, each with its physical address.
type Edits = Vec<(u64, String)>;

impl Guest {
    pub fn start(boot: Boot) -> Result<Self> {
        let folder = TempDir::new()?;
        let socket = folder.path().join("gdb");
        let port = format!("unix:{},server=on,wait=off", socket.display());
        let symbols = lab().symbols(&boot)?;
        let mut shell = Shell::start(boot.append("nokaslr").qemu_args(["-gdb", &port]))?;
        // The text is in place only once the guest answers.
        shell.succeeds("true")?;
        Ok(Self {
            symbols,
            shell,
            socket,
            _folder: folder,
        })
    }

    pub fn without<T>(
        &mut self,
        function: &str,
        code: &str,
        action: impl FnOnce(&mut Shell) -> Result<T>,
    ) -> Result<T> {
        let old = self.replace(function, code)?;
        let result = action(&mut self.shell)?;
        let mut gdb = Gdb::attach(&self.socket)?;
        for (address, bytes) in old {
            gdb.exchange(address, &bytes)?;
        }
        gdb.resume()?;
        Ok(result)
    }

    /// Replaces the start of a function in each copy of the text, and returns what was there.
    pub fn replace(&mut self, function: &str, code: &str) -> Result<Edits> {
        let stock = self.address(function)? - KERNEL_MAP;
        let mut gdb = Gdb::attach(&self.socket)?;
        let twin = self.in_twin(&mut gdb, stock)?;
        let old = (twin.into_iter().chain([stock]))
            .map(|address| Ok((address, gdb.exchange(address, code)?)))
            .collect();
        gdb.resume()?;
        old
    }

    /// Has every call of `function` go to `other`.
    pub fn divert(&mut self, function: &str, other: &str) -> Result<()> {
        const JUMP_BYTES: u64 = 5;
        let after_jump = self.address(function)? + JUMP_BYTES;
        let distance = self.address(other)?.wrapping_sub(after_jump) as u32;
        let jump = format!("e9{:08x}", distance.swap_bytes());
        self.replace(function, &jump).map(drop)
    }

    /// Where trusted processes fetch a byte of the stock text from, if this boot has the twin.
    fn in_twin(&self, gdb: &mut Gdb, stock: u64) -> Result<Option<u64>> {
        let table = self.address("twin_pmd")? - KERNEL_MAP;
        let bytes = gdb.read(table + stock / LARGE_PAGE * 8, 8)?;
        let entry = u64::from_str_radix(&bytes, 16)?.swap_bytes();
        Ok((entry != 0).then_some((entry & LARGE_FRAME) + stock % LARGE_PAGE))
    }

    fn address(&self, symbol: &str) -> Result<u64> {
        let mut lines = self.symbols.lines();
        let line = lines.find(|line| line.rsplit(' ').next() == Some(symbol));
        let digits = line.and_then(|line| line.split(' ').next());
        let digits = digits.with_context(|| format!("the kernel has no {symbol}"))?;
        Ok(u64::from_str_radix(digits, 16)?)
    }
}
