//! From each kind of results to its table, page and plots.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use wary_lab::campaign::{Folder, Results};
use wary_lab::experiments::detect::Trace;
use wary_lab::experiments::{bench, branches, checkpoints, cosched, demo, detect, sampling};
use wary_lab::report;
use wary_lab::statistics::detection::Study;

use super::output;

pub struct View {
    pub table: String,
    files: Vec<(String, Vec<u8>)>,
}

impl View {
    fn new<N: Into<String>, B: Into<Vec<u8>>>(
        table: String,
        files: impl IntoIterator<Item = (N, B)>,
    ) -> Self {
        let files = files.into_iter();
        let files = files.map(|(name, bytes)| (name.into(), bytes.into()));
        Self {
            table,
            files: files.collect(),
        }
    }
}

pub trait Shown: Results {
    /// Every file that a view may have.
    fn drawn() -> Vec<String>;

    /// `folder` holds the results. Only those of `bench` take `detection`.
    fn view(&self, folder: &Path, detection: Option<&Study>) -> Result<View>;
}

impl Shown for bench::Results {
    fn drawn() -> Vec<String> {
        report::bench::FILES.map(Into::into).into()
    }

    fn view(&self, _: &Path, detection: Option<&Study>) -> Result<View> {
        let files = report::bench::render(self, detection)?;
        Ok(View::new(report::bench::table(self), files))
    }
}

impl Shown for detect::Results {
    fn drawn() -> Vec<String> {
        report::detection::FILES.map(Into::into).into()
    }

    fn view(&self, folder: &Path, _: Option<&Study>) -> Result<View> {
        let study = Study::of(self.clone(), |run| Trace::of(run, folder))?;
        let files = report::detection::render(&study)?;
        Ok(View::new(report::detection::table(&study), files))
    }
}

impl Shown for sampling::Results {
    fn drawn() -> Vec<String> {
        report::sampling::files()
    }

    fn view(&self, _: &Path, _: Option<&Study>) -> Result<View> {
        let files = report::sampling::render(self)?;
        Ok(View::new(report::sampling::table(self), files))
    }
}

impl Shown for cosched::Results {
    fn drawn() -> Vec<String> {
        report::cosched::files()
    }

    fn view(&self, _: &Path, _: Option<&Study>) -> Result<View> {
        let files = report::cosched::render(self)?;
        Ok(View::new(report::cosched::table(self), files))
    }
}

impl Shown for checkpoints::Results {
    fn drawn() -> Vec<String> {
        report::checkpoints::files()
    }

    fn view(&self, _: &Path, _: Option<&Study>) -> Result<View> {
        let files = report::checkpoints::render(self)?;
        Ok(View::new(report::checkpoints::table(self), files))
    }
}

impl Shown for branches::Results {
    fn drawn() -> Vec<String> {
        report::branches::FILES.map(Into::into).into()
    }

    fn view(&self, _: &Path, _: Option<&Study>) -> Result<View> {
        let files = report::branches::render(self)?;
        Ok(View::new(report::branches::table(self), files))
    }
}

/// The option that adds a run of `detect` to the page of `bench`.
#[derive(clap::Args)]
pub struct Detection {
    /// A folder from `detect`, whose figures join the page of `bench`
    #[arg(long, value_name = "DIR")]
    detection: Option<PathBuf>,
}

impl Detection {
    /// For a page of the results in `file`.
    pub fn study(&self, file: &str) -> Result<Option<Study>> {
        let study = |folder: &PathBuf| {
            ensure!(
                file == bench::Results::FILE,
                "--detection goes with a folder from bench"
            );
            let results = detect::Results::read(&folder.join(detect::Results::FILE))?;
            Study::of(results, |run| Trace::of(run, folder))
        };
        self.detection.as_ref().map(study).transpose()
    }
}

/// A command that works on the results of any experiment.
pub trait ForAnyResults {
    fn run<R: Shown>(&self) -> Result<()>;

    /// Goes by the file's name, or by the file that the folder holds.
    fn run_for(&self, path: &Path) -> Option<Result<()>> {
        let holds = |file| path.ends_with(file) || path.join(file).exists();
        (holds(bench::Results::FILE).then(|| self.run::<bench::Results>()))
            .or_else(|| holds(sampling::Results::FILE).then(|| self.run::<sampling::Results>()))
            .or_else(|| holds(cosched::Results::FILE).then(|| self.run::<cosched::Results>()))
            .or_else(|| {
                holds(checkpoints::Results::FILE).then(|| self.run::<checkpoints::Results>())
            })
            .or_else(|| holds(branches::Results::FILE).then(|| self.run::<branches::Results>()))
            .or_else(|| holds(detect::Results::FILE).then(|| self.run::<detect::Results>()))
    }
}

/// The folder that `path` is, or is in.
pub fn folder_of(path: &Path) -> &Path {
    match path.parent().filter(|_| !path.is_dir()) {
        Some(parent) if parent.as_os_str().is_empty() => Path::new("."),
        parent => parent.unwrap_or(path),
    }
}

pub fn draw(view: &View, folder: &Folder) -> Result<()> {
    (view.files.iter()).try_for_each(|(name, bytes)| folder.write(name, bytes))
}

/// Draws first, so that a closed pipe loses nothing.
pub fn publish(view: &View, folder: &Folder) -> Result<()> {
    draw(view, folder)?;
    let page = folder.path().join(report::PAGE);
    output::line(format!("{}\nReport: {}", view.table, page.display()))
}

pub fn claim_for_demo(out: &Path) -> Result<Folder> {
    let drawn = [report::PAGE, report::OVERHEAD_PLOT, report::CONFUSION_PLOT];
    Folder::claim(out, drawn.map(Into::into).into())
}

pub fn publish_demo(results: &demo::Results, folder: &Folder) -> Result<()> {
    let earlier = folder.set_aside(&[report::RESULTS])?;
    folder.write_json(report::RESULTS, results)?;
    let mut view = View::new(report::table(results), report::render(results)?);
    if let Some(earlier) = earlier {
        view.table += &format!("\nEarlier results: {}", earlier.display());
    }
    publish(&view, folder)
}
