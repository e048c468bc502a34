use std::path::{Path, PathBuf};

use anyhow::Result;
use wary_rig::{files, package, say};

use super::output;
use super::source::{ForCpu, Source};

#[derive(clap::Args)]
pub struct Args {
    /// The kernel's .config [default: Debian's, a server's]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    cpu: ForCpu,
    /// Make one of the four packages
    #[arg(long, value_name = "PACKAGE")]
    only: Option<Only>,
    /// Where the packages go. The lab's goes in its subfolder `lab`, apart from those for a server
    #[arg(long, value_name = "DIR", default_value = "packages")]
    out: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Only {
    Kernel,
    Headers,
    Tool,
    Lab,
}

/// Whatever else can fail comes before the long build.
pub fn run(args: Args) -> Result<()> {
    let lab = args.cpu.choose(args.source.lab()?)?;
    let wanted = |package| args.only.is_none_or(|only| only == package);
    let needs_kernel = wanted(Only::Kernel) || wanted(Only::Headers);
    let config = needs_kernel.then(|| package::Config::open(&lab, args.config.as_deref()));
    let config = config.transpose()?;
    if wanted(Only::Tool) {
        output::line(package::tool(&lab, &args.out)?.display())?;
    }
    if wanted(Only::Lab) {
        // Not its path, where Cargo may have put another build by now.
        let running = Path::new("/proc/self/exe");
        // It is for this host, whatever the others are for.
        let deb = package::lab(&args.source.lab()?, running, &args.out.join("lab"))?;
        match args.only {
            Some(_) => output::line(deb.display())?,
            // Scripts install on a server all that is printed.
            None => say!("The lab's own package is {}", deb.display()),
        }
    }
    if let Some(config) = config {
        files::create_folder(&args.out)?;
        let built = config.build(&lab)?;
        if wanted(Only::Headers) {
            output::line(package::headers(&lab, &built, &args.out)?.display())?;
        }
        // Scripts take the last line for the kernel's.
        if wanted(Only::Kernel) {
            output::line(package::kernel(&lab, &built, &args.out)?.display())?;
        }
    }
    Ok(())
}
