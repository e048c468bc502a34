use anyhow::Result;
use wary_rig::Flavour;

use super::output;
use super::source::{self, Source};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    cpu: source::ForCpu,
    /// Which kernel to build
    #[arg(long, default_value = "guest", value_parser = source::flavours())]
    flavour: Flavour,
}

pub fn run(args: Args) -> Result<()> {
    let kernel = args.cpu.choose(args.source.lab()?)?.kernel(args.flavour)?;
    output::line(kernel.image.display())
}
