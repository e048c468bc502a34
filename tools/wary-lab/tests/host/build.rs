//! Sources, builds and the cache, on imitation trees.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use crate::WithLab;
use crate::sandbox::{Sandbox, fails, succeeds};
use crate::wait;

const BUILD: &str = "build --flavour unpatched --tree linux";

/// The imitation's image is its `main.c`.
#[track_caller]
fn image(build: &mut Command) -> String {
    fs::read_to_string(succeeds(build).trim_end()).unwrap()
}

fn entries(sandbox: &Sandbox, kind: &str) -> usize {
    let names = sandbox.sh("ls cache/entries 2>/dev/null || true");
    names.lines().filter(|name| name.starts_with(kind)).count()
}

/// Serves the sandbox's tree as a tarball, once. Returns its URL and SHA-256.
fn serve_once(sandbox: &Sandbox) -> (String, String) {
    let sum = sandbox.sh("tar -cJf linux.tar.xz linux; sha256sum linux.tar.xz");
    let body = fs::read(sandbox.path("linux.tar.xz")).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/linux.tar.xz", listener.local_addr().unwrap());
    thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let mut request = BufReader::new(&stream).lines();
        while !request.next().unwrap().unwrap().is_empty() {}
        write!(
            stream,
            "HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n",
            body.len()
        )
        .unwrap();
        stream.write_all(&body).unwrap();
    });
    (url, sum[..64].to_owned())
}

fn download(sandbox: &Sandbox, args: &str, url: &str, sha256: &str) -> Command {
    let mut lab = sandbox.lab(args);
    lab.envs([
        ("WARY_LINUX_URL", url),
        ("WARY_LINUX_SHA256", sha256),
        ("no_proxy", "*"),
    ]);
    lab
}

#[test]
fn a_download_is_checked_built_and_kept() {
    let sandbox = Sandbox::new();
    let (url, sha256) = serve_once(&sandbox);
    // The second time, the server has gone.
    for _ in 0..2 {
        let mut build = download(&sandbox, "build --flavour unpatched", &url, &sha256);
        assert_eq!(image(&mut build), "one\ntwo\nthree\n");
    }
}

#[test]
fn a_download_with_the_wrong_checksum_is_dropped() {
    let sandbox = Sandbox::new();
    let (url, sha256) = serve_once(&sandbox);
    let mut build = download(&sandbox, "build", &url, &"0".repeat(64));
    fails(
        &mut build,
        &format!("wrong checksum: its SHA-256 is {sha256}"),
    );
    assert_eq!(entries(&sandbox, "download"), 0);
    assert_eq!(sandbox.sh("ls cache/tmp"), "");
}

#[test]
fn a_release_that_the_series_does_not_fit_is_named() {
    let sandbox = Sandbox::new();
    let (url, sha256) = serve_once(&sandbox);
    let mut build = download(&sandbox, "build", &url, &sha256);
    fails(&mut build, "on Linux 6.12.7: patch 0001-");
}

#[test]
fn qemus_source_is_downloaded_in_the_same_way() {
    let sandbox = Sandbox::new();
    sandbox.write("linux/VERSION", "7.2.9\n");
    sandbox.write("series/series", "");
    let (url, sha256) = serve_once(&sandbox);
    let mut check = sandbox.lab("patches check --qemu --series series");
    check.envs([
        ("WARY_QEMU_URL", url.as_str()),
        ("WARY_QEMU_SHA256", &sha256),
        ("no_proxy", "*"),
    ]);
    assert_eq!(succeeds(&mut check), "All 0 patches apply to QEMU 7.2.9.\n");
}

#[test]
fn the_series_can_be_edited_in_the_caches_checkout() {
    let sandbox = Sandbox::new();
    let (url, sha256) = serve_once(&sandbox);
    sandbox.write("series/series", "");
    let patches = |action| {
        let args = format!("patches {action} --series series");
        succeeds(&mut download(&sandbox, &args, &url, &sha256))
    };
    let applied = patches("apply");
    let tree = applied.lines().last().unwrap();
    sandbox.sh(&format!(
        "cd {tree}; echo four >>main.c; git commit -qam Extend"
    ));
    patches("export --base HEAD^");
    assert!(
        sandbox
            .read("series/0001-Extend.patch")
            .ends_with(" three\n+four\n")
    );
    assert_eq!(patches("check"), "All 1 patches apply to Linux 6.12.7.\n");
}

#[test]
fn a_build_follows_the_users_tree_and_only_reads_it() {
    let sandbox = Sandbox::new();
    sandbox.commit_all("linux");
    for text in ["first\n", "second\n", "first\n"] {
        sandbox.write("linux/main.c", text);
        let before = sandbox.snapshot("linux");
        assert_eq!(image(&mut sandbox.lab(BUILD)), text);
        assert_eq!(sandbox.snapshot("linux"), before);
    }
    assert_eq!(entries(&sandbox, "kernel"), 2);
}

#[test]
fn a_failed_build_is_explained_and_not_kept() {
    let sandbox = Sandbox::new();
    fails(&mut sandbox.lab("build --tree linux"), "does not apply");
    fails(
        &mut sandbox.lab("build --tree absent"),
        "absent is not a Linux source tree",
    );
    sandbox.sh("rm linux/main.c");
    fails(
        &mut sandbox.lab(BUILD),
        "logs/linux-unpatched.log, and ends:",
    );
    sandbox.sh(r#"echo 'sed -i /CONFIG_SMP=/d "$2"' >>linux/scripts/kconfig/merge_config.sh"#);
    fails(&mut sandbox.lab(BUILD), "CONFIG_SMP: asked for y, got n");
    sandbox.write("linux/.config", "");
    fails(
        &mut sandbox.lab(BUILD),
        "linux is not clean: it has .config",
    );
    assert_eq!(entries(&sandbox, "kernel"), 0);
}

#[test]
fn runs_at_the_same_time_share_one_build() {
    let sandbox = Sandbox::new();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(image(&mut sandbox.lab(BUILD)), "one\ntwo\nthree\n"));
        }
    });
    assert_eq!(entries(&sandbox, "kernel"), 1);
}

#[test]
fn an_interrupted_build_leaves_no_process_and_no_entry() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let sandbox = Sandbox::new();
        let mut build = sandbox.lab(BUILD);
        build.env("HANG", sandbox.path("pid")).stderr(Stdio::null());
        let mut child = crate::foreground::spawn(&mut build).unwrap();
        assert!(wait::until(|| sandbox.path("pid").exists()));
        let grandchild = Path::new("/proc")
            .join(sandbox.read("pid").trim())
            .join("exe");
        assert!(grandchild.exists());

        let pid = Pid::from_raw(child.id().try_into().unwrap());
        match signal {
            Signal::SIGINT => killpg(pid, signal).unwrap(),
            _ => kill(pid, signal).unwrap(),
        }
        child.wait().unwrap();
        assert!(
            wait::until(|| !grandchild.exists()),
            "{signal} left the build running"
        );
        assert!(wait::until(|| sandbox.sh("ls cache/tmp").is_empty()));
        assert_eq!(entries(&sandbox, "kernel"), 0);
        assert_eq!(image(&mut sandbox.lab(BUILD)), "one\ntwo\nthree\n");
    }
}

#[test]
fn a_mistyped_boot_is_refused_before_anything_is_built() {
    let sandbox = Sandbox::empty();
    for (args, message) in [
        ("vm --arm wray true", "there is no arm named `wray`"),
        (
            "vm --with no-such-program true",
            "cannot find an executable `no-such-program`",
        ),
        ("vm --kernel absent true", "there is no kernel image at"),
        ("vm --cpus 3 --threads 2 true", "must be a multiple of"),
        ("vm --cpus 0 true", "0 is not in 1..=64"),
    ] {
        fails(&mut sandbox.lab(args), message);
    }
    // Unpacking the lab's own files, to check a CPU's name, is no build.
    assert_eq!(entries(&sandbox, ""), entries(&sandbox, "payload"));
}

#[test]
fn a_log_shows_how_far_a_long_step_has_come() {
    let sandbox = Sandbox::new();
    let mut build = sandbox.lab(BUILD);
    let log = fs::File::create(sandbox.path("log")).unwrap();
    build.env("HANG", sandbox.path("pid")).stderr(log);
    let mut child = crate::foreground::spawn(&mut build).unwrap();
    let is_reminder = |line: &str| {
        line.starts_with("Building the unpatched kernel [") && line.contains("sleep 999")
    };
    let shown = wait::until(|| sandbox.read("log").lines().any(is_reminder));
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(shown, "{}", sandbox.read("log"));
}
