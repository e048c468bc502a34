//! Completions and man pages, made from the definitions that the tool runs on.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Command, ValueHint};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};
use wary_core::settings;

/// Print a shell's completion script
#[derive(clap::Args)]
pub struct CompletionsArgs {
    /// The shell
    #[arg(ignore_case = true)]
    shell: Shell,
}

/// Write the man pages
#[derive(clap::Args)]
pub struct PagesArgs {
    /// They go into its man1 and man5, as in /usr/local/share/man
    #[arg(value_hint = ValueHint::DirPath)]
    dir: PathBuf,
}

pub fn completions(mut wary: Command, args: &CompletionsArgs, out: &mut impl Write) -> Result<()> {
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut wary, "wary", &mut script);
    Ok(out.write_all(&script)?)
}

pub fn pages(wary: Command, args: &PagesArgs) -> Result<()> {
    let mut wary = wary.disable_help_subcommand(true);
    wary.build();
    let write = |section: &str, name: &str, page: &[u8]| {
        let folder = args.dir.join(section);
        fs::create_dir_all(&folder)
            .and_then(|()| fs::write(folder.join(name), page))
            .with_context(|| format!("cannot write {name} in {}", folder.display()))
    };
    for command in std::iter::once(&wary).chain(wary.get_subcommands()) {
        let man = Man::new(command.clone()).source(SOURCE);
        let mut page = Vec::new();
        man.render(&mut page)?;
        write("man1", &man.get_filename(), &page)?;
    }
    write("man5", "wary.toml.5", configuration_page().as_bytes())
}

const SOURCE: &str = concat!("wary ", env!("CARGO_PKG_VERSION"));

fn configuration_page() -> String {
    let mut page = Roff::new();
    page.control("TH", ["wary.toml", "5", " ", SOURCE])
        .control("SH", ["NAME"])
        .text([roman("wary.toml - the settings of a wary kernel")])
        .control("SH", ["DESCRIPTION"])
        .text([
            bold(settings::file::PATH),
            roman(
                " holds lines of the form NAME = VALUE, in TOML. wary.service applies it at \
                 boot, and `systemctl reload-or-restart wary` applies it again: every setting, \
                 or none if one is bad. A setting that is left out takes the value that \
                 `wary calibrate` saved in /etc/wary.calibration.toml, or else keeps its own. The \
                 mode (wary=), wary.core_sched= and wary.trust_topology= are set on the kernel's \
                 command line.",
            ),
        ])
        .control("SH", ["SETTINGS"]);
    for setting in &settings::ALL {
        let (meaning, kind, default) = (setting.meaning, setting.kind, setting.default);
        page.control("TP", [])
            .text([bold(setting.name)])
            .text([roman(format!(
                "{meaning} It takes {kind}. The default is {default}."
            ))]);
    }
    page.control("SH", ["UNITS AND CGROUPS"]).text([roman(
        "After the settings, the sections [units] and [cgroups] may list systemd's services and \
         slices, and paths of cgroups, in lines such as redis-server = \"trusted\" or \
         \"/docker\" = \"isolated\". The level is default, trusted, isolated or suspected, and \
         the word exempt after it or alone stops verdicts there. A cgroup or slice is made if it \
         is missing. `wary unit` edits the first section.",
    )]);
    page.control("SH", ["SEE ALSO"]).text([
        bold("wary"),
        roman("(1), "),
        bold("wary-apply"),
        roman("(1)"),
    ]);
    page.render()
}
