use std::path::PathBuf;

use anyhow::Result;
use wary_lab::campaign::Folder;
use wary_lab::experiments::demo::Results;
use wary_lab::report;
use wary_rig::say;

use super::output;
use super::show::{self, Detection, ForAnyResults, Shown};

#[derive(clap::Args)]
pub struct Args {
    /// The demo's results, or a folder from any other campaign, whose page and plots are redrawn
    results: PathBuf,
    /// Write the results, the page and the plots here instead; earlier ones are moved to a subfolder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    detection: Detection,
}

pub fn run(args: Args) -> Result<()> {
    if let Some(shown) = args.run_for(&args.results) {
        return shown;
    }
    args.detection.study(report::RESULTS)?;
    let results = match args.results.is_dir() {
        true => Results::read(&args.results.join(report::RESULTS))?,
        false => Results::read(&args.results)?,
    };
    match args.out {
        Some(out) => show::publish_demo(&results, &show::claim_for_demo(&out)?),
        None => output::line(report::table(&results).trim_end()),
    }
}

impl ForAnyResults for Args {
    fn run<R: Shown>(&self) -> Result<()> {
        let (results, source) = (R::read(&self.results)?, show::folder_of(&self.results));
        let view = results.view(source, self.detection.study(R::FILE)?.as_ref())?;
        let is_elsewhere = |out: &&PathBuf| out.canonicalize().ok() != source.canonicalize().ok();
        if let Some(out) = self.out.as_ref().filter(is_elsewhere) {
            let folder = Folder::claim(out, R::drawn())?;
            folder.replace(&results, &[source])?;
            return show::publish(&view, &folder);
        }
        match Folder::claim(source, R::drawn()) {
            Ok(folder) => show::publish(&view, &folder),
            Err(error) => {
                say!("The page is not redrawn: {error:#}. --out draws it elsewhere.");
                output::line(view.table.trim_end())
            }
        }
    }
}
