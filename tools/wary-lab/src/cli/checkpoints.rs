use std::path::PathBuf;

use anyhow::Result;
use wary_lab::campaign::Selection;
use wary_lab::experiments::checkpoints::{ARM, Checkpoints, Suite};

use super::campaign::{self, Campaign, Sharding};

#[derive(clap::Args)]
#[command(mut_arg("machine", |it| it.help("[default: the suite's]")))]
pub struct Args {
    /// speed, pebs, or a file of your own
    #[arg(default_value = "speed")]
    suite: String,
    /// Where the results go. Those there that still hold are kept, and the others move to a subfolder
    #[arg(long, value_name = "DIR", default_value = "wary-checkpoints")]
    out: PathBuf,
    /// Run only this, such as "speed 1024", "phold 3 compare", "pcs audit" or "tracing"
    #[arg(long, value_name = "NAME")]
    test: Vec<String>,
    #[command(flatten)]
    sharding: Sharding,
    #[command(flatten)]
    campaign: Campaign,
}

pub fn run(mut args: Args) -> Result<()> {
    let suite = Suite::find(&args.suite)?;
    let selection = Selection {
        tests: args.test,
        ..args.sharding.selection()
    };
    args.campaign.machine.get_or_insert(suite.machine);
    let lab = args.campaign.source.lab()?;
    let request = args.campaign.request(lab, &[ARM.into()], selection)?;
    let experiment = Checkpoints::new(&request, &args.suite, suite)?;
    campaign::run(&experiment, &request, &args.out, None)
}
