use std::path::PathBuf;
use std::slice;

use anyhow::Result;
use wary_lab::campaign::Selection;
use wary_lab::experiments::cosched::{Cosched, Suite};

use super::campaign::{self, Campaign, Sharding};

#[derive(clap::Args)]
pub struct Args {
    /// full, or a file of your own
    #[arg(default_value = "full")]
    suite: String,
    /// Where the results go. Those there that still hold are kept, and the others move to a subfolder
    #[arg(long, value_name = "DIR", default_value = "wary-cosched")]
    out: PathBuf,
    /// Run only this mix under this policy, such as "cache plain", or a survey such as "survey 2"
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
    let request = args
        .campaign
        .request(lab, slice::from_ref(&suite.arm), selection)?;
    campaign::run(
        &Cosched::new(&request, &args.suite, suite)?,
        &request,
        &args.out,
        None,
    )
}
