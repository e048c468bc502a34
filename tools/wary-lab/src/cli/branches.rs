use std::path::PathBuf;

use anyhow::Result;
use wary_lab::campaign::Selection;
use wary_lab::experiments::branches::{ARM, Branches, Suite};

use super::campaign::{self, Campaign, Sharding};

#[derive(clap::Args)]
pub struct Args {
    /// full, or a file of your own
    #[arg(default_value = "full")]
    suite: String,
    /// Where the results go. Those there that still hold are kept, and the others move to a subfolder
    #[arg(long, value_name = "DIR", default_value = "wary-branches")]
    out: PathBuf,
    /// Run only this load, or a chain such as "returns 16 4"
    #[arg(long, value_name = "NAME")]
    test: Vec<String>,
    #[command(flatten)]
    sharding: Sharding,
    #[command(flatten)]
    campaign: Campaign,
}

pub fn run(args: Args) -> Result<()> {
    let suite = Suite::find(&args.suite)?;
    let selection = Selection {
        tests: args.test,
        ..args.sharding.selection()
    };
    let lab = args.campaign.source.lab()?;
    let request = args.campaign.request(lab, &[ARM.into()], selection)?;
    campaign::run(
        &Branches::new(&request, &args.suite, suite)?,
        &request,
        &args.out,
        None,
    )
}
