//! Writes to a guest's memory through QEMU's debugger port.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};

/// The guest stands still from `attach` until `resume`.
pub struct Gdb(BufReader<UnixStream>);

impl Gdb {
    pub fn attach(socket: &Path) -> Result<Self> {
        let socket = UnixStream::connect(socket)?;
        socket.set_read_timeout(Some(Duration::from_secs(120)))?;
        let mut gdb = Self(BufReader::new(socket));
        // QEMU announces the stop.
        gdb.reply()?;
        // A CPU in user mode may not have the kernel mapped.
        gdb.order("Qqemu.PhyMemMode:1")?;
        Ok(gdb)
    }

    /// The bytes at a physical address, in hexadecimal.
    pub fn read(&mut self, address: u64, bytes: usize) -> Result<String> {
        self.ask(&format!("m{address:x},{bytes:x}"))
    }

    /// Puts bytes, in hexadecimal, at a physical address, and returns those that were there.
    pub fn exchange(&mut self, address: u64, hex: &str) -> Result<String> {
        let bytes = hex.len() / 2;
        let old = self.read(address, bytes)?;
        self.order(&format!("M{address:x},{bytes:x}:{hex}"))?;
        Ok(old)
    }

    pub fn resume(mut self) -> Result<()> {
        self.order("D")
    }

    fn order(&mut self, request: &str) -> Result<()> {
        let reply = self.ask(request)?;
        ensure!(reply == "OK", "QEMU answered `{request}` with `{reply}`");
        Ok(())
    }

    fn ask(&mut self, request: &str) -> Result<String> {
        let sum = request.bytes().fold(0, u8::wrapping_add);
        let packet = format!("+${request}#{sum:02x}");
        self.0.get_mut().write_all(packet.as_bytes())?;
        self.reply()
    }

    fn reply(&mut self) -> Result<String> {
        let mut text = Vec::new();
        self.0.skip_until(b'$')?;
        self.0.read_until(b'#', &mut text)?;
        self.0.read_exact(&mut [0; 2])?;
        Ok(String::from_utf8(text)?.trim_end_matches('#').into())
    }
}
