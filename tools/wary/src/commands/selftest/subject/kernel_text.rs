//! Reads a piece of the kernel's text, as this process's own page tables map it.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind};
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use goblin::elf::Elf;
use goblin::elf::program_header::{PT_LOAD, ProgramHeader};

/// Every kernel has it, and the functions that follow it have many returns.
const FUNCTION: &str = " __x64_sys_getppid";
const BYTES: usize = 4096;
/// Room for the program headers.
const HEAD_BYTES: usize = 64 << 10;

/// None where /proc/kcore is missing or locked down, or addresses are hidden.
pub fn read() -> Result<Option<Vec<u8>>> {
    let is_hidden = |kind| matches!(kind, ErrorKind::NotFound | ErrorKind::PermissionDenied);
    let (core, symbols) = match (File::open("/proc/kcore"), File::open("/proc/kallsyms")) {
        (Err(error), _) | (_, Err(error)) if is_hidden(error.kind()) => return Ok(None),
        (core, symbols) => (core?, symbols?),
    };
    let mut lines = BufReader::new(symbols).lines().map_while(Result::ok);
    let line = lines.find(|line| line.ends_with(FUNCTION));
    let line = line.with_context(|| format!("the kernel has no symbol{FUNCTION}"))?;
    let address = u64::from_str_radix(line.split(' ').next().unwrap_or_default(), 16)?;
    if address == 0 {
        return Ok(None);
    }
    let mut text = vec![0; BYTES];
    core.read_exact_at(&mut text, offset(&core, address)?)?;
    Ok(Some(text))
}

fn offset(core: &File, address: u64) -> Result<u64> {
    let mut head = vec![0; HEAD_BYTES];
    core.read_exact_at(&mut head, 0)?;
    let header = Elf::parse_header(&head)?;
    let layout = goblin::container::Ctx::new(header.container()?, header.endianness()?);
    let (start, count) = (header.e_phoff as usize, header.e_phnum.into());
    let segments = ProgramHeader::parse(&head, start, count, layout)?;
    let holds =
        |it: &&ProgramHeader| it.p_type == PT_LOAD && address.wrapping_sub(it.p_vaddr) < it.p_memsz;
    let segment = segments.iter().find(holds);
    let segment = segment.context("/proc/kcore lacks the kernel's text")?;
    Ok(segment.p_offset + (address - segment.p_vaddr))
}
