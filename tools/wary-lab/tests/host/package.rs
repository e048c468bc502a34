//! The kernel's package, from an imitation tree.

use wary_rig::{Series, payload};

use crate::WithLab;
use crate::sandbox::{Sandbox, fails, succeeds};

const PACKAGE: &str = "package --only kernel --tree linux";

/// With the series' files there, the tree is built as it is.
fn patched() -> Sandbox {
    let sandbox = Sandbox::new();
    let series = Series::open(&payload::checkout().unwrap().join("patches")).unwrap();
    for path in series.touched().unwrap() {
        if path.contains("wary") {
            sandbox.write(&format!("linux/{path}"), "");
        }
    }
    sandbox
}

/// Returns the packaged configuration.
fn package(sandbox: &Sandbox, flags: &str) -> String {
    let deb = succeeds(&mut sandbox.lab(&format!("{PACKAGE}{flags}")));
    assert!(
        deb.starts_with("packages/linux-image-6.12.7-wary_"),
        "{deb}"
    );
    sandbox.sh(&format!("rm -rf root; dpkg-deb -x {} root", deb.trim()));
    sandbox.read("root/boot/config-6.12.7-wary")
}

#[test]
fn a_users_configuration_gains_wary_and_a_release_of_its_own() {
    let sandbox = patched();
    let typed = "\u{feff}# mine\r\n\r\n  CONFIG_XFS_FS=m\r\n# CONFIG_WARY is not set\r\n\
                 CONFIG_LOCALVERSION=\"\"\r\nCONFIG_SYSTEM_TRUSTED_KEYS=\"debian/certs.pem\"";
    sandbox.write("mine", typed);
    let expected = "CONFIG_CPU_SUP_INTEL=y\nCONFIG_LOCALVERSION=\"-wary\"\n\
                    # CONFIG_LOCALVERSION_AUTO is not set\n\
                    CONFIG_PERF_EVENTS_INTEL_BM=y\nCONFIG_PERF_EVENTS_WARY_BM=y\nCONFIG_WARY=y\n\
                    CONFIG_WARY_PMU_ACCESS=y\nCONFIG_WARY_RECORD=y\nCONFIG_XFS_FS=m\n";
    assert_eq!(package(&sandbox, " --config mine"), expected);
    assert_eq!(sandbox.read("mine"), typed);
    assert_eq!(sandbox.sh("find root -type l"), "");

    package(&sandbox, " --config mine");
    assert_eq!(sandbox.sh("ls packages | wc -l"), "1\n");
}

#[test]
fn the_headers_belong_to_one_build_of_the_kernel() {
    let sandbox = patched();
    let script = "linux/scripts/package/install-extmod-build";
    let install = "#!/bin/sh\nmkdir $1; cd $1; cp /bin/true modpost; touch a.h; ln -s a.h b.h\n";
    sandbox.write(script, install);
    sandbox.write("mine", "CONFIG_XFS_FS=m\n");
    sandbox.sh(&format!("chmod +x {script}"));
    let config = package(&sandbox, " --config mine");
    let printed = succeeds(&mut sandbox.lab("package --only headers --tree linux --config mine"));
    let deb = printed.trim();
    sandbox.sh(&format!("dpkg-deb --raw-extract {deb} headers"));

    let folder = "/usr/src/linux-headers-6.12.7-wary";
    let link = sandbox.sh("readlink headers/lib/modules/6.12.7-wary/build");
    assert_eq!(link.trim(), folder);
    assert_eq!(sandbox.read(&format!("headers{folder}/.config")), config);
    let modes = sandbox.sh(&format!("cd headers{folder}; stat -c '%a %n' *"));
    assert_eq!(modes, "644 a.h\n777 b.h\n755 modpost\n");

    let version = sandbox.sh("dpkg-deb --field packages/linux-image-*.deb Version");
    let field = |name| sandbox.sh(&format!("dpkg-deb --field {deb} {name}"));
    assert_eq!(field("Version"), version);
    let (image, version) = ("linux-image-6.12.7-wary", version.trim());
    let other_builds = format!("{image} (<< {version}), {image} (>> {version})\n");
    assert_eq!(field("Breaks"), other_builds);
    assert!(field("Depends").starts_with("libc6 (>= "));

    // DKMS's hook is there.
    sandbox.write("header_postinst.d/hook", "#!/bin/sh\necho $1\n");
    let postinst = "chmod +x *.d/hook; sed s,/etc/kernel,., headers/DEBIAN/postinst | sh";
    assert_eq!(sandbox.sh(postinst), "6.12.7-wary\n");
}

#[test]
fn the_default_configuration_is_a_servers() -> anyhow::Result<()> {
    if wary_rig::Lab::open()?
        .require(&["linux-config-6.12"])
        .is_err()
    {
        return wary_tests::skip("this host cannot install linux-config-6.12");
    }
    let config = package(&patched(), "");
    let wary = [
        "WARY=y",
        "WARY_RECORD=y",
        "WARY_PMU_ACCESS=y",
        "PERF_EVENTS_WARY_BM=y",
        "SCHED_CORE=y",
    ];
    for option in wary.into_iter().chain(["BLK_DEV_NVME=m", "EXT4_FS=m"]) {
        assert!(config.contains(&format!("\nCONFIG_{option}\n")), "{option}");
    }
    Ok(())
}

#[test]
fn a_bad_configuration_is_refused_before_any_build() {
    let sandbox = Sandbox::new();
    sandbox.write("empty", "# nothing\n");
    sandbox.write("spaced", "CONFIG_A=y\nCONFIG_B = y\n");
    sandbox.write("shouted", "CONFIG_A=Y\n");
    sandbox.sh("gzip -k spaced");
    for (file, message) in [
        ("absent", "cannot read absent"),
        ("empty", "empty sets no CONFIG_ option"),
        ("spaced", "spaced, line 2"),
        ("shouted", "shouted, line 1"),
        ("spaced.gz", "unpacked if it was compressed"),
    ] {
        fails(
            &mut sandbox.lab(&format!("package --config {file}")),
            message,
        );
    }
    assert!(!sandbox.path("cache/entries").exists());
}
