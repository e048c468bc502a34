use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use wary_rig::patches::{self, Port, Tree};
use wary_rig::target::Linux;
use wary_rig::{Project, Series, Target, payload};

use super::output;
use super::source::TargetArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    target: TargetArgs,
    /// A git checkout or an unpacked release [default: a checkout in the cache]
    #[arg(long, global = true, value_name = "PATH")]
    tree: Option<PathBuf>,
    /// Work on QEMU's series instead of Linux's
    #[arg(long, global = true)]
    qemu: bool,
    /// The folder with the patches and their `series` file [default: the project's]
    #[arg(long, global = true, value_name = "DIR")]
    series: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Apply the patches that the tree lacks, and print the tree's path
    Apply,
    /// Tell whether the series applies, and change nothing
    Check,
    /// Replace the series with the tree's commits
    Export {
        /// The commit under the series [default: the one it was applied to]
        #[arg(long, value_name = "COMMIT")]
        base: Option<String>,
    },
    /// Write the whole series to a new folder, for `git am` or quilt
    Write { folder: PathBuf },
}

pub fn run(args: Args) -> Result<()> {
    let lab = args.target.lab(args.tree.as_deref())?;
    let project = if args.qemu {
        Project::Qemu
    } else {
        Project::Linux
    };
    let path = || {
        args.tree
            .clone()
            .map_or_else(|| patches::editing_tree(&lab, project), Ok)
    };
    let series = || match &args.series {
        Some(folder) => Series::open(folder),
        None => Series::carried(lab.cache(), lab.target(), project),
    };

    let said = match &args.action {
        Action::Apply => {
            let (series, path) = (series()?, path()?);
            let had = Tree::open(&lab, project, &path)?.apply(&series)?;
            let (total, path) = (series.names().len(), path.display());
            match total - had {
                0 => format!("The series is already applied.\n{path}"),
                count => format!("Applied {count} of {total} patches.\n{path}"),
            }
        }
        Action::Check => {
            let series = series()?;
            let total = series.names().len();
            if let Some(path) = &args.tree {
                match Tree::open(&lab, project, path)?.check(&series)? {
                    had if had == total => "The series is already applied.".into(),
                    had => format!("The series applies: the tree has {had} of {total} patches."),
                }
            } else {
                let version = patches::check_release(&lab, project, &series)?;
                format!("All {total} patches apply to {project} {version}.")
            }
        }
        Action::Export { base } => {
            let tree = || Ok::<_, anyhow::Error>(Tree::open(&lab, project, &path()?)?);
            match &args.series {
                Some(folder) => exported(tree()?.export(folder, base.as_deref())?, folder),
                None => {
                    let root =
                        payload::checkout().context("name a folder to export to with --series")?;
                    export_to_checkout(&tree()?, &root, project, lab.target(), base.as_deref())?
                }
            }
        }
        Action::Write { folder } => {
            let series = series()?;
            series.write(folder)?;
            format!(
                "Wrote {} patches to {}.",
                series.names().len(),
                folder.display()
            )
        }
    };
    output::line(said)
}

fn exported(count: usize, folder: &Path) -> String {
    format!("Exported {count} patches to {}.", folder.display())
}

fn export_to_checkout(
    tree: &Tree,
    root: &Path,
    project: Project,
    target: Target,
    base: Option<&str>,
) -> Result<String> {
    let folder = root.join(project.series_folder(target));
    if let Some(shared) = project.shared_folder(target) {
        let shared = Series::open(&root.join(shared))?;
        return Ok(exported(tree.export_port(&folder, &shared, base)?, &folder));
    }
    let mut said = exported(tree.export(&folder, base)?, &folder);
    for linux in Linux::ALL {
        let other = Target { linux, ..target };
        let port = root.join(project.series_folder(other));
        if project.shared_folder(other).is_some() && port.exists() {
            for subject in Port::open(&port, &Series::open(&folder)?)?.behind()? {
                said += &format!(
                    "\nThis change still needs porting to {}: {subject}",
                    linux.version
                );
            }
        }
    }
    Ok(said)
}
