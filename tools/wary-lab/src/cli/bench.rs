use std::path::PathBuf;

use anyhow::Result;
use wary_lab::campaign::{Results as _, Selection};
use wary_lab::experiments::bench::{Bench, Phoronix, Results, Suite};

use super::campaign::{self, Campaign, Sharding};
use super::show::Detection;

#[derive(clap::Args)]
pub struct Args {
    /// quick, full, targets, mixed, services, or a file of your own. Arm takes its own in place of
    /// the default [default: quick]
    suite: Option<String>,
    /// Where the results go. Those there that still hold are kept, and the others move to a subfolder
    #[arg(long, value_name = "DIR", default_value = "wary-bench")]
    out: PathBuf,
    /// Run only this arm of the suite. On the machine host, the arm that it booted
    #[arg(long, value_name = "ARM")]
    arm: Vec<String>,
    /// Run only this test of the suite
    #[arg(long, value_name = "NAME")]
    test: Vec<String>,
    #[command(flatten)]
    sharding: Sharding,
    /// Arms of your own
    #[arg(long, value_name = "FILE", env = "WARY_ARMS")]
    arms: Option<PathBuf>,
    /// Your copy of the Phoronix Test Suite. Without it, its tests are left out
    #[arg(long, value_name = "DIR", env = "WARY_PHORONIX")]
    phoronix: Option<PathBuf>,
    /// The folder with its installed-tests and test-profiles [default: where it keeps yours]
    #[arg(long, value_name = "DIR", requires = "phoronix")]
    phoronix_data: Option<PathBuf>,
    #[command(flatten)]
    detection: Detection,
    #[command(flatten)]
    campaign: Campaign,
}

pub fn run(mut args: Args) -> Result<()> {
    let lab = args.campaign.lab_for_any_cpu()?.with_arms(args.arms);
    let arch = lab.target().arch;
    let usual = if arch.can_detect { "quick" } else { arch.name };
    let name = args.suite.unwrap_or(usual.into());
    let suite = Suite::find(&name)?;
    let study = args.detection.study(Results::FILE)?;
    let selection = Selection {
        arms: args.arm,
        tests: args.test,
        ..args.sharding.selection()
    };
    let request = args.campaign.request(lab, &suite.arms, selection)?;
    let open = |path: PathBuf| Phoronix::open(&request.lab, &path, args.phoronix_data.as_deref());
    let phoronix = args.phoronix.map(open).transpose()?;
    let bench = Bench::new(&request, &name, suite, phoronix)?;
    campaign::run(&bench, &request, &args.out, study.as_ref())
}
