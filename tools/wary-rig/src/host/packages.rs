//! Debian's packages.

use std::io::{IsTerminal, Write, stderr, stdin};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use nix::unistd::geteuid;

use crate::error::ensure;
use crate::host::cache::Cache;
use crate::host::process::{self, capture, step};
use crate::{Error, Result};

const UPDATE: &str = "apt-get update";
const INSTALL: &str = "DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 \
                       install --yes --no-remove --no-install-recommends";

/// Debian's name of a package, and Ubuntu 24.04's.
const OTHER_NAMES: [(&str, &str); 1] = [("linux-perf", "linux-tools-generic")];

const MULTILIB: &str = "gcc-multilib";

pub fn has_apt() -> bool {
    which::which("apt-get").is_ok()
}

/// Installs those that are missing. Where there is no apt it does nothing, and
/// a missing tool is named when it is first run.
pub fn require(cache: &Cache, packages: &[&str]) -> Result<()> {
    static ONE_THREAD: Mutex<()> = Mutex::new(());
    if !has_apt() {
        return Ok(());
    }
    let _turn = ONE_THREAD.lock().unwrap_or_else(PoisonError::into_inner);
    let mut wanted = Vec::new();
    for package in missing(packages)? {
        wanted.extend(name_to_install(cache, package)?);
    }
    let missing = wanted.join(" ");
    if missing.is_empty() {
        return Ok(());
    }
    ensure!(
        !wanted.iter().any(|it| it.starts_with("gcc-aarch64"))
            || !self::missing(&[MULTILIB])?.is_empty(),
        Host,
        "apt cannot have a cross compiler beside {MULTILIB}, which only names other packages. \
         To give that up, run:\n  sudo apt-get install {missing}"
    );
    // One unreachable third-party source fails the update, but need not stop the install.
    let script = format!("{UPDATE}; {INSTALL} {missing}");
    as_root(cache, &format!("Installing {missing}"), &script)
}

/// What gcc needs for `-m32`. Unlike `gcc-multilib`, it can be installed beside a cross compiler.
pub fn multilib() -> Result<String> {
    let version = capture(Command::new("gcc").arg("-dumpversion"))?;
    Ok(format!("gcc-{version}-multilib"))
}

/// What this system calls a package. There is none if it is installed under its other name.
fn name_to_install<'a>(cache: &Cache, package: &'a str) -> Result<Option<&'a str>> {
    let Some(&(_, other)) = OTHER_NAMES.iter().find(|(name, _)| *name == package) else {
        return Ok(Some(package));
    };
    if missing(&[other])?.is_empty() {
        return Ok(None);
    }
    let is_renamed = !installable(cache, package)? && installable(cache, other)?;
    Ok(Some(if is_renamed { other } else { package }))
}

/// Whether apt can install the package without removing another.
pub fn installable(cache: &Cache, package: &str) -> Result<bool> {
    let apt = |args: &[&str]| capture(Command::new("apt-get").args(args));
    if !has_apt() {
        return Ok(false);
    }
    let offered = || apt(&["install", "--simulate", "--no-remove", package]).is_ok();
    if offered() {
        return Ok(true);
    }
    // An image's lists may be older than the package. A user is asked only if there are none.
    if geteuid().is_root() || apt(&["indextargets"])?.is_empty() {
        // One unreachable source fails the update, though the others were fetched.
        let script = format!("{UPDATE} || true");
        as_root(cache, "Fetching apt's package lists", &script)?;
    }
    Ok(offered())
}

/// Returns a folder with the package's files. For a package whose install would start a server.
pub fn unpack(cache: &Cache, package: &str) -> Result<PathBuf> {
    cache.entry_for(package, "unpacked", package, |entry| {
        ensure!(installable(cache, package)?, Host, "apt has no {package}");
        let scratch = cache.scratch()?;
        let script = r#"apt-get download "$1" && dpkg-deb --extract ./*.deb "$2""#;
        let mut fetch = Command::new("sh");
        fetch.args(["-c", script, "sh", package]).arg(entry);
        let commands = &mut [fetch.current_dir(scratch.path())];
        step(
            &format!("Fetching {package}"),
            &cache.log("apt-download"),
            commands,
        )
    })
}

pub fn require_libraries(cache: &Cache, package: &str) -> Result<()> {
    let listed = capture(Command::new("apt-cache").args(["depends", "--important", package]))?;
    let names = listed.lines();
    let names = names.filter_map(|line| line.trim().strip_prefix("Depends: "));
    require(
        cache,
        &Vec::from_iter(names.filter(|it| it.starts_with("lib"))),
    )
}

fn missing<'a>(packages: &[&'a str]) -> Result<Vec<&'a str>> {
    let mut query = Command::new("dpkg-query");
    let listed = capture(query.args(["--show", "--showformat=${Package} ${db:Status-Status}\n"]))?;
    let installed = |package: &str| {
        let mut lines = listed.lines();
        lines.any(|line| line.strip_suffix(" installed") == Some(package))
    };
    let packages = packages.iter().copied();
    Ok(packages.filter(|package| !installed(package)).collect())
}

fn as_root(cache: &Cache, title: &str, script: &str) -> Result<()> {
    let mut command = Command::new("sh");
    if !geteuid().is_root() {
        let shown = format!("sudo sh -c '{script}'");
        ensure!(
            stdin().is_terminal(),
            Host,
            "packages are missing, and there is no terminal to ask on. Run:\n  {shown}"
        );
        write!(stderr(), "{title} needs root:\n  {shown}\nRun it? [y/N] ")?;
        let mut answer = String::new();
        stdin().read_line(&mut answer)?;
        let agreed = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
        ensure!(agreed, Host, "nothing was installed");
        // The password prompt comes before the spinner.
        let allowed = Command::new("sudo").arg("--validate").status();
        ensure!(
            allowed.map_err(Error::file("run", "sudo"))?.success(),
            Host,
            "sudo refused"
        );
        command = Command::new("sudo");
        command.arg("sh");
    }
    process::step_to_the_end(title, &cache.log("apt"), command.args(["-c", script]))
}
