//! The options of every command that builds or boots.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use wary_rig::target::Linux;
use wary_rig::{Flavour, Lab, Machine, Project, Target};

#[derive(clap::Args)]
pub struct Source {
    #[command(flatten)]
    target: TargetArgs,
    /// Build the kernel from this tree of Linux, which is only read
    #[arg(long, value_name = "PATH")]
    tree: Option<PathBuf>,
}

impl Source {
    pub fn lab(&self) -> Result<Lab> {
        Ok(self
            .target
            .lab(self.tree.as_deref())?
            .with_tree(self.tree.clone()))
    }
}

#[derive(clap::Args)]
pub struct TargetArgs {
    #[arg(
        long,
        global = true,
        value_name = "VERSION",
        help = format!(
            "The version of Linux, which --tree also tells [default: ${}, or {}]",
            Lab::LINUX_VARIABLE,
            Target::default().linux.version
        ),
        value_parser = PossibleValuesParser::new(Linux::ALL.iter().map(|linux| linux.version))
            .try_map(|version| version.parse::<&Linux>()),
    )]
    linux: Option<&'static Linux>,
}

impl TargetArgs {
    pub fn lab(&self, tree: Option<&Path>) -> Result<Lab> {
        // Whoever reads a tree of another kind says what is wrong with it.
        let of_tree = || Linux::of_release(&Project::Linux.version_of(tree?).ok()?);
        let lab = Lab::open()?;
        let mut target = lab.target();
        target.linux = self.linux.or_else(of_tree).unwrap_or(target.linux);
        Ok(lab.with_target(target))
    }
}

#[derive(clap::Args)]
pub struct ForCpu {
    /// Build for the architecture of this modelled CPU: `neoverse` for Arm
    #[arg(long, value_name = "NAME")]
    cpu: Option<String>,
}

impl ForCpu {
    pub fn choose(&self, lab: Lab) -> Result<Lab> {
        let Some(cpu) = &self.cpu else {
            return Ok(lab);
        };
        let arch = lab.architecture_of(cpu)?;
        Ok(lab.with_architecture(arch))
    }
}

/// For a command whose `--cpu` may name an Arm CPU, which only QEMU's emulation can be.
pub fn follow_cpu(lab: Lab, cpu: Option<&str>, machine: &mut Option<Machine>) -> Result<Lab> {
    // Any other name may be one of QEMU's.
    let arch = cpu.and_then(|cpu| lab.architecture_of(cpu).ok());
    let Some(arch) = arch.filter(|arch| arch.cross.is_some()) else {
        return Ok(lab);
    };
    ensure!(
        matches!(
            machine.get_or_insert(Machine::Model),
            Machine::Model | Machine::Tcg
        ),
        "a guest for {} runs on the machine model or tcg",
        arch.name
    );
    Ok(lab.with_architecture(arch))
}

/// Reads `--flavour`.
pub fn flavours() -> impl TypedValueParser<Value = Flavour> {
    let values = Flavour::ALL.map(|it| PossibleValue::new(it.name()).help(it.about()));
    PossibleValuesParser::new(values).try_map(|name| name.parse())
}
