//! The modelled machine's CPUs, and QEMU's arguments for it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use crate::build::inputs::{Input, Inputs, Keep};
use crate::cache::Cache;
use crate::error::fail;
use crate::guest::qemu::option_value;
use crate::target::Architecture;
use crate::{Boot, Error, Result, files, payload};

/// The part of a CPU's file that the lab reads.
#[derive(Deserialize)]
struct CpuFile {
    qemu_cpu: String,
    vendor: Option<String>,
    #[serde(default)]
    costs: BTreeMap<String, Figure>,
    #[serde(default)]
    latency: BTreeMap<String, Figure>,
}

#[derive(Deserialize)]
struct Figure {
    source: String,
}

pub struct Cpu {
    pub file: Arc<Input>,
    pub arch: &'static Architecture,
    qemu_cpu: String,
    pub kernel_args: &'static str,
    /// A hash of this file and of the model's source.
    pub sha256: String,
    /// The names of the figures that have no source.
    pub assumed: Vec<String>,
}

impl Cpu {
    /// One of ours by name, or the user's own by a path that ends in `.toml`.
    pub fn read(cache: &Cache, inputs: &Inputs, name: &str) -> Result<Self> {
        let path = match name.ends_with(".toml") {
            true => name.into(),
            false => find(&payload::folder(cache, "vm/cpus")?, name)?,
        };
        let file = inputs.file(&path, Keep::Copy)?;
        let text = files::read_text(&file.path).map_err(|error| error.context(name))?;
        let cpu: CpuFile =
            toml::from_str(&text).map_err(|error| Error::Input(format!("{name}: {error}")))?;
        let figures = cpu.costs.into_iter().chain(cpu.latency);
        let assumed = figures.filter(|(_, figure)| figure.source == "assumed");
        let sources = payload::FILES.iter();
        let sources = sources.filter(|(name, _)| name.starts_with("vm/"));
        let makes_it = |arch: &&Architecture| {
            (cpu.vendor.as_deref()).is_none_or(|vendor| arch.vendors.contains(&vendor))
        };
        let Some(arch) = Architecture::ALL.iter().find(makes_it) else {
            let known = Architecture::ALL.iter().map(|arch| arch.vendors.join(", "));
            let known = Vec::from_iter(known).join(", ");
            fail!(Input, "{name}: the vendor must be one of {known}")
        };
        Ok(Self {
            file,
            arch,
            qemu_cpu: cpu.qemu_cpu,
            kernel_args: arch.qemu.model_kernel_args,
            sha256: files::fingerprint(sources.map(|(_, bytes)| *bytes).chain([text.as_bytes()])),
            assumed: assumed.map(|(name, _)| name).collect(),
        })
    }

    /// `flags` are empty, or start with a comma.
    pub fn qemu_args(&self, flags: &str, parallel: bool) -> Vec<String> {
        let cpu = format!("{},{}{flags}", self.qemu_cpu, self.arch.qemu.model_flags);
        let mut args = vec![
            ["-cpu", &cpu],
            ["-rtc", "base=2025-01-01T00:00:00,clock=vm"],
        ];
        if parallel {
            args.push(["-accel", "tcg,thread=multi"]);
        } else {
            args.extend([["-accel", "tcg"], ["-icount", "shift=0,sleep=off"]]);
        }
        args.into_iter().flatten().map(String::from).collect()
    }

    /// The arguments that differ from boot to boot.
    pub fn plugin_args(&self, plugin: &Path, boot: &Boot) -> [String; 4] {
        let (plugin, file) = (option_value(plugin), option_value(&self.file.path));
        let Boot { seed, threads, .. } = boot;
        [
            "-plugin".into(),
            format!("file={plugin},cpu={file},seed={seed},threads={threads}"),
            "-seed".into(),
            seed.to_string(),
        ]
    }
}

fn find(folder: &Path, name: &str) -> Result<PathBuf> {
    let mut known = Vec::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        let stem = path.file_stem().unwrap_or_default();
        if stem.eq_ignore_ascii_case(name) {
            return Ok(path);
        }
        known.push(stem.display().to_string());
    }
    known.sort();
    let known = known.join(", ");
    fail!(
        Input,
        "no modelled CPU is named `{name}`: choose {known}, or give a .toml file"
    )
}
