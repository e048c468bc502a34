use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf, absolute};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use wary_rig::{Boot, Error, Flavour, Kernel, Machine, files, say, terminal};

use super::source::follow_cpu;

#[derive(clap::Args)]
pub struct Args {
    /// The kernel and command line to boot. Arm takes wary-strict in place of the default [default: wary]
    #[arg(long)]
    arm: Option<String>,
    /// [default: kvm where the arm's monitor works on it, else model]
    #[arg(long, value_parser = machine_parser())]
    machine: Option<Machine>,
    /// How many CPUs the guest has
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=64))]
    cpus: u32,
    /// How many of them share each core, as SMT siblings
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=2))]
    threads: u32,
    /// Put a program on the guest's PATH, with its libraries
    #[arg(long, value_name = "PROGRAM")]
    with: Vec<PathBuf>,
    /// Carry a file or a folder into the guest, by default to the same path
    ///
    /// If a path in the guest is relative, the command starts in a folder that is named like the
    /// current one.
    #[arg(long, value_name = "HOST[:GUEST]")]
    file: Vec<OsString>,
    /// Boot a Debian root with systemd and wary's package, on the debug kernel. It needs root
    #[arg(long)]
    debian: bool,
    /// Install this package of Debian's in that root
    #[arg(
        long,
        value_name = "PACKAGE",
        requires = "debian",
        value_delimiter = ','
    )]
    install: Vec<String>,
    /// Add to the kernel's command line
    #[arg(long, value_name = "ARGS")]
    append: Vec<String>,
    /// A modelled CPU's name on the model, and QEMU's -cpu elsewhere. `neoverse` boots Arm
    #[arg(long, value_name = "NAME")]
    cpu: Option<String>,
    /// The guest's memory [default: 640, and more if its files need it]
    #[arg(long, value_name = "MB", value_parser = value_parser!(u32).range(128..))]
    memory: Option<u32>,
    /// On the model, equal seeds give equal runs
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Give up after this long
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u64).range(1..))]
    timeout: Option<u64>,
    /// Boot this build instead of the arm's
    #[arg(long, value_parser = super::source::flavours())]
    flavour: Option<Flavour>,
    #[command(flatten)]
    source: super::source::Source,
    /// Boot this kernel image
    #[arg(long, value_name = "IMAGE", conflicts_with_all = ["tree", "flavour"])]
    kernel: Option<PathBuf>,
    /// Put the *.ko files under this folder in the guest's /lib/modules
    #[arg(long, value_name = "DIR", requires = "kernel")]
    modules: Option<PathBuf>,
    /// Write the kernel's console to this file
    #[arg(long, value_name = "FILE")]
    console: Option<PathBuf>,
    /// The program and its arguments; use `sh -c` for a shell's syntax
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn machine_parser() -> impl TypedValueParser<Value = Machine> {
    let values = Machine::ALL.map(|it| PossibleValue::new(it.name()).help(it.description()));
    PossibleValuesParser::new(values).try_map(|name| name.parse::<Machine>())
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    let lab = follow_cpu(args.source.lab()?, args.cpu.as_deref(), &mut args.machine)?;
    let usual = if lab.target().arch.can_detect {
        "wary"
    } else {
        "wary-strict"
    };
    let name = args.arm.unwrap_or(usual.into());
    let mut arm = lab.arm(&name)?;
    arm.cmdline = format!("{} {}", arm.cmdline, args.append.join(" "));
    // Whoever names the machine may want to look at a blind monitor.
    let arms = Vec::from_iter(args.machine.is_none().then_some(arm));
    let mut boot = Boot::new(name, Machine::choose(args.machine, &arms)?)
        .cpus(args.cpus)
        .threads(args.threads)
        .seed(args.seed)
        .deadline(args.timeout.map(Duration::from_secs))
        .command(args.command);
    boot = args.with.into_iter().fold(boot, Boot::with);
    boot = args.append.into_iter().fold(boot, Boot::append);
    if let Some(cpu) = args.cpu {
        boot = boot.cpu(cpu);
    }
    for file in &args.file {
        let (from, to) = split(file)?;
        if to.is_relative() {
            boot = boot.folder(std::env::current_dir()?);
        }
        boot = boot.carry(from, absolute(to)?);
    }
    boot = match args.memory {
        Some(megabytes) => boot.memory_mb(megabytes),
        None => boot.room_for_files(),
    };
    if let Some(flavour) = args.flavour {
        boot = boot.flavour(flavour);
    }
    if args.debian {
        boot = boot.debian(args.install);
    }
    if let Some(image) = args.kernel {
        boot = boot.kernel(Kernel {
            image,
            modules: args.modules,
        });
    }

    let outcome = match terminal::run(&lab, boot) {
        // As in `vm -- yes | head`, where a local command would die quietly of SIGPIPE.
        Err(Error::Io(error)) if error.kind() == ErrorKind::BrokenPipe => {
            return Ok(ExitCode::from(128 + 13));
        }
        outcome => outcome?,
    };
    if let Some(path) = args.console {
        files::write_atomic(path, &outcome.console)?;
    }
    for warning in outcome.kernel_warnings() {
        say!("warning: the guest's kernel said: {warning}");
    }
    Ok(ExitCode::from(u8::try_from(outcome.status)?))
}

/// The host's path and the guest's. A colon that is part of a name on the host divides nothing.
fn split(file: &OsStr) -> Result<(&Path, &Path)> {
    let bytes = file.as_bytes();
    let path = |bytes| Path::new(OsStr::from_bytes(bytes));
    let colons = (0..bytes.len()).filter(|&at| bytes[at] == b':');
    let divided = colons.map(|at| (path(&bytes[..at]), path(&bytes[at + 1..])));
    let mut readings = divided.chain([(path(bytes), path(bytes))]).rev();
    let plainest = readings.clone().next_back();
    let reading = readings.find(|(from, _)| from.exists()).or(plainest);
    let (from, to) = reading.unwrap_or((path(bytes), path(bytes)));
    ensure!(
        from != Path::new("") && to != Path::new(""),
        "--file {file:?} lacks a path: write HOST or HOST:GUEST"
    );
    std::fs::metadata(from).map_err(Error::file("read", from))?;
    Ok((from, to))
}
