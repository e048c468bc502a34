use std::path::PathBuf;

use anyhow::{Context, Result};
use wary_lab::campaign::Folder;
use wary_lab::experiments::bench;

use super::show::{self, Detection, ForAnyResults, Shown};

#[derive(clap::Args)]
pub struct Args {
    /// Folders from any campaign but the demo, or their JSON files. They are only read
    #[arg(required = true, value_name = "RESULTS")]
    parts: Vec<PathBuf>,
    /// Where the whole goes. Results of another campaign there are moved to a subfolder
    #[arg(long, value_name = "DIR", default_value = "wary-bench")]
    out: PathBuf,
    #[command(flatten)]
    detection: Detection,
}

pub fn run(args: &Args) -> Result<()> {
    let known = args.run_for(&args.parts[0]);
    known.unwrap_or_else(|| args.run::<bench::Results>())
}

impl ForAnyResults for Args {
    fn run<R: Shown>(&self) -> Result<()> {
        let mut whole = R::read(&self.parts[0])?;
        for part in &self.parts[1..] {
            let merged = whole.merged(R::read(part)?);
            whole =
                merged.with_context(|| format!("cannot join {} to the others", part.display()))?;
        }
        let study = self.detection.study(R::FILE)?;
        let sources = Vec::from_iter(self.parts.iter().map(|part| show::folder_of(part)));
        let folder = Folder::claim(&self.out, R::drawn())?;
        let results = folder.take_in(whole, &sources)?;
        show::publish(&results.view(&self.out, study.as_ref())?, &folder)
    }
}
