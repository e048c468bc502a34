//! Copies as people really make them.

use std::error::Error;
use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use wary_doctor::machine::Machine;

use crate::{Server, VULNERABILITIES};

const CPUINFO: &str = "proc/cpuinfo";

#[track_caller]
fn refused(server: &Server, cause: &str) {
    let error = Machine::copied(server.folder.path()).err().expect(cause);
    let text = format!("{error}: {:?}", error.source());
    assert!(text.contains(cause), "{text}");
}

fn rewritten(name: &str, change: impl Fn(&str) -> String) -> Server {
    let server = Server::skylake("");
    let text = fs::read_to_string(server.path(name)).unwrap();
    fs::write(server.path(name), change(&text)).unwrap();
    server
}

#[test]
fn line_endings_marks_and_padding_change_nothing() {
    let answer = |server: Server| {
        let report = server.report();
        let states = report.mitigations.map(|it| it.state);
        (
            report.cpu,
            report.generation,
            states,
            report.vulnerabilities,
        )
    };
    let changes: [fn(&str) -> String; 7] = [
        |text| text.replace('\n', "\r\n"),
        |text| format!("\u{feff}{text}"),
        |text| format!("\n{}\n", text.replace('\n', "\n\n")),
        |text| text.replace('\t', "    "),
        |text| text.replace("model name", "model\u{a0}name"),
        |text| text.trim_end().into(),
        |text| format!("{text}{}", "\0".repeat(4000)),
    ];
    for name in [CPUINFO, &format!("{VULNERABILITIES}/spectre_v2")] {
        for change in changes {
            assert_eq!(answer(rewritten(name, change)), answer(Server::skylake("")));
        }
    }
}

#[test]
fn only_the_first_processor_of_a_huge_file_is_read() {
    let more = "\nprocessor\t: 1\nmodel\t: 1\nflags\t: none\n".repeat(10_000);
    let server = rewritten(CPUINFO, |text| format!("{text}{more}"));
    let file = fs::File::options().write(true).open(server.path(CPUINFO));
    file.unwrap().set_len(1 << 40).unwrap();
    assert_eq!(server.sheds(), "pti verw ibrs rsb");
}

#[test]
fn a_garbled_file_is_named_with_its_fault() {
    let mds = format!("{VULNERABILITIES}/mds");
    let wide = |text: &str| text.chars().flat_map(|it| [it, '\0']).collect();
    refused(&rewritten(CPUINFO, |_| String::new()), "cpuinfo is empty");
    refused(&rewritten(CPUINFO, wide), "cpuinfo is not UTF-8");
    refused(
        &rewritten(CPUINFO, |_| "Architecture: x86_64".into()),
        "no `vendor_id`",
    );
    refused(
        &rewritten(CPUINFO, |it| it.replace("flags", "fags")),
        "no `flags`",
    );
    refused(
        &rewritten(CPUINFO, |it| it.replace("85", "x")),
        "`model` that is no number",
    );
    refused(
        &rewritten(CPUINFO, |it| it.to_owned() + &"x".repeat(1 << 20)),
        "32 KiB",
    );
    refused(&rewritten(&mds, |_| String::new()), "mds is empty");
    refused(
        &rewritten(&mds, |_| "cat: Permission denied".into()),
        "mds does not start",
    );
    refused(&Server::skylake("").without("proc"), "cannot read");
}

#[test]
fn no_link_leads_out_of_the_copy() {
    for name in [CPUINFO, "proc", "sys", VULNERABILITIES] {
        let (server, other) = (Server::skylake(""), Server::skylake(""));
        fs::rename(server.path(name), server.path("moved")).unwrap();
        symlink(other.path(name), server.path(name)).unwrap();
        refused(&server, "leads out of the copy");
        fs::remove_file(server.path(name)).unwrap();
        symlink(server.path("moved"), server.path(name)).unwrap();
        assert_eq!(server.sheds(), "pti verw ibrs rsb");
    }
}

#[test]
fn a_dangling_link_still_shows_the_counters() {
    let pmu = "sys/bus/event_source/devices/cpu";
    let server = Server::skylake("").without(pmu);
    assert!(!server.report().counters);
    symlink("../../../devices/cpu", server.path(pmu)).unwrap();
    assert!(server.report().counters);
}

#[test]
fn a_pipe_is_refused_and_not_waited_for() {
    let server = Server::skylake("");
    let made = Command::new("mkfifo")
        .arg(server.path("proc/stat"))
        .status();
    assert!(made.unwrap().success());
    refused(&server, "stat is not a plain file");
}
