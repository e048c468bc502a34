//! The header and the static library, from C.

use std::process::Command;

use crate::skip;

#[test]
fn a_c_program_builds_against_the_header_and_runs() {
    if Command::new("cc").arg("--version").output().is_err() {
        return skip("there is no C compiler");
    }
    // The newest is the one that Cargo has just built beside this program.
    let deps = std::env::current_exe().unwrap().with_file_name("");
    let files = std::fs::read_dir(deps)
        .unwrap()
        .map(|it| it.unwrap().path());
    let is_ours = |name: &str| name.starts_with("libwary_checkpoint") && name.ends_with(".a");
    let libraries = files.filter(|it| is_ours(it.file_name().unwrap().to_str().unwrap()));
    let library = libraries.max_by_key(|it| it.metadata().unwrap().modified().unwrap());

    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("example");
    let mut cc = Command::new("cc");
    cc.args([
        "-std=c99",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-Iinclude",
        "tests/library/example.c",
    ]);
    cc.arg(library.unwrap())
        .args(["-lpthread", "-ldl", "-lm", "-o"])
        .arg(&program);
    assert!(cc.status().unwrap().success());
    assert!(Command::new(program).status().unwrap().success());
}
