//! Puts the model behind the hooks of the patched QEMU:
//! `-plugin libwary_plugin.so,cpu=FILE,seed=N,threads=N`.
//!
//! It only translates between QEMU's interface and the model's. It must not know what anything
//! costs, which is the model's business, nor which kernel the guest runs.

mod abi;
mod hooks;
mod ram;

use anyhow::{Context, Result, bail, ensure};
use std::{
    ffi::{CStr, OsStr, c_char, c_int, c_void},
    num::NonZeroUsize,
    os::unix::ffi::OsStrExt,
    path::Path,
    sync::OnceLock,
};
use wary_model::Spec;

struct Settings {
    spec: Spec,
    seed: u64,
    threads: NonZeroUsize,
}

static SETTINGS: OnceLock<Settings> = OnceLock::new();

#[unsafe(no_mangle)]
static qemu_plugin_version: c_int = 1;

/// # Safety
/// `argv` holds `argc` C strings.
#[unsafe(no_mangle)]
unsafe extern "C" fn qemu_plugin_install(
    _id: u64,
    _info: *const c_void,
    argc: c_int,
    argv: *const *const c_char,
) -> c_int {
    // SAFETY: as the caller promises.
    let arguments = (0..argc as usize).map(|index| unsafe { CStr::from_ptr(*argv.add(index)) });
    match install(arguments.map(CStr::to_bytes)) {
        Ok(()) => 0,
        Err(error) => {
            eprintln!("CPU model: {error:#}");
            1
        }
    }
}

fn install<'a>(arguments: impl Iterator<Item = &'a [u8]>) -> Result<()> {
    let (mut file, mut seed, mut threads) = (None, 0, NonZeroUsize::MIN);
    for argument in arguments {
        if let Some(path) = argument.strip_prefix(b"cpu=") {
            file = Some(Path::new(OsStr::from_bytes(path)));
        } else if let Some(number) = argument.strip_prefix(b"seed=") {
            seed = str::from_utf8(number)?.parse().context("seed")?;
        } else if let Some(number) = argument.strip_prefix(b"threads=") {
            threads = str::from_utf8(number)?.parse().context("threads")?;
        } else {
            bail!("unknown argument `{}`", argument.escape_ascii());
        }
    }
    let file = file.context("the argument cpu=FILE is missing")?;
    let name = || file.display().to_string();
    let spec =
        Spec::parse(&std::fs::read_to_string(file).with_context(name)?).with_context(name)?;
    ensure!(
        SETTINGS
            .set(Settings {
                spec,
                seed,
                threads
            })
            .is_ok(),
        "loaded twice"
    );
    // SAFETY: the table lives for ever, and has the layout of the version that it names.
    let accepted = unsafe { abi::qemu_plugin_timing_model((&raw const hooks::OPS).cast()) };
    ensure!(accepted, "this QEMU has another version of the hooks");
    Ok(())
}
