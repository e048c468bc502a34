//! `wary`: the operator's tool, with its unit, configuration, manual and completions.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::deb::Deb;
use crate::build::programs;
use crate::host::files;
use crate::host::process::capture;
use crate::{Lab, Result, payload};

const FIELDS: &str = "\
Section: admin
Description: shows and sets the mitigation levels of processes
 The operator's tool for a wary kernel, and the units that apply
 /etc/wary.toml at boot and log verdicts. `wary doctor` also works on a stock
 kernel.
";

/// Each file of tools/wary/system, and where it goes.
const SYSTEM_FILES: [(&str, &str); 6] = [
    ("wary.toml", "etc"),
    ("wary.service", "lib/systemd/system"),
    ("wary-watch.service", "lib/systemd/system"),
    ("alerts.yml", "usr/share/wary"),
    ("trusted.conf", "usr/share/doc/wary/examples"),
    ("isolated.conf", "usr/share/doc/wary/examples"),
];

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "usr/share/bash-completion/completions/wary"),
    ("zsh", "usr/share/zsh/vendor-completions/_wary"),
    ("fish", "usr/share/fish/vendor_completions.d/wary.fish"),
];

const RELOAD_UNITS: &str = "\
#!/bin/sh
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi
";

pub fn package(lab: &Lab, out: &Path) -> Result<PathBuf> {
    let wary = lab.find_program(Path::new("wary"))?;
    // The manual and the completions come from a build that this host can run.
    let own = programs::build(lab.cache(), "wary", "wary")?;
    let deb = Deb::new(lab, "wary", &wary)?;
    files::copy(&wary, &deb.path("usr/bin/wary"))?;
    for (name, folder) in SYSTEM_FILES {
        let text = payload::text(&format!("tools/wary/system/{name}"))?;
        deb.write(&format!("{folder}/{name}"), text)?;
    }
    deb.write("usr/share/doc/wary/copyright", payload::text("LICENSE")?)?;
    // Always on, as systemd-sysctl is. The units skip themselves on other kernels.
    let wants = deb.path("lib/systemd/system/sysinit.target.wants");
    files::create_folder(&wants)?;
    for unit in ["wary.service", "wary-watch.service"] {
        symlink(format!("../{unit}"), wants.join(unit))?;
    }

    for (shell, path) in COMPLETIONS {
        let script = capture(Command::new(&own).args(["completions", shell]))?;
        deb.write(path, script + "\n")?;
    }
    let manual = deb.path("usr/share/man");
    capture(Command::new(&own).arg("man-pages").arg(&manual))?;
    capture(Command::new("gzip").arg("-9nr").arg(&manual))?;

    deb.write("DEBIAN/conffiles", "/etc/wary.toml\n")?;
    deb.write("DEBIAN/postinst", RELOAD_UNITS)?;
    deb.write("DEBIAN/postrm", RELOAD_UNITS)?;
    let depends = deb.libraries(&[wary])?;
    deb.finish(&format!("Depends: {depends}\n{FIELDS}"), out)
}
