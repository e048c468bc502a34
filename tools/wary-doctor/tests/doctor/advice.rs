//! Verdicts and notes.

use wary_doctor::judge::Mitigation::{Rsb, Thunks, Untrain};
use wary_doctor::judge::{Events, Mitigation, State, Trials, Verdict};

use crate::{Server, VULNERABILITIES};

const KEEPS_IBRS: &str = "strict mode keeps IBRS";

#[test]
fn without_events_that_count_only_strict_mode_is_worth_it() {
    let server = Server::skylake("");
    assert_eq!(server.report().verdict, Verdict::WorthTrying);
    assert!(server.notes().contains("Detection can be evaded"));
    let verdict = |events| {
        let (events, rest) = (Some(events), Trials::default());
        server.tried(Trials { events, ..rest }).verdict
    };
    assert_eq!(verdict(Events::Dead("none".into())), Verdict::StrictOnly);
    assert_eq!(
        verdict(Events::Untried("busy".into())),
        Verdict::WorthTrying
    );
    let bare = server.without("sys/bus").report();
    assert!(bare.verdict == Verdict::StrictOnly && bare.monitor_cost.is_none());
    let unknown = Server::intel(0x3e, "").report();
    assert_eq!(unknown.verdict, Verdict::StrictOnly);
}

#[test]
fn under_mitigations_off_wary_adds_protection() {
    let off = Server::intel(0x5e, "ibrs").says("mds", "Vulnerable; SMT vulnerable");
    let notes = off.booted("mitigations=off").notes();
    assert!(
        notes.contains("does not run pti, verw, ibrs, rsb"),
        "{notes}"
    );
    assert!(notes.contains("protection here, not speed. It does not start"));
}

#[test]
fn strict_mode_keeps_ibrs_only_where_it_is_set_at_entry() {
    let skylake = Server::skylake("").with_smt();
    assert!(skylake.notes().contains(KEEPS_IBRS));
    let apart = skylake.booted("wary.core_sched=1");
    assert!(!apart.notes().contains("SMT") && apart.report().strict_keeps.is_empty());
    for flags in ["", "hypervisor"] {
        for (server, kept) in [
            (Server::amd(0x19, 1, flags), &[Rsb, Untrain, Thunks][..]),
            (Server::ice_lake(flags), &[Thunks]),
            (Server::intel(0x4f, &format!("ibrs {flags}")), &[]),
        ] {
            let server = server.with_smt();
            let notes = server.notes();
            assert!(
                notes.contains("SMT is on") && !notes.contains("IBRS"),
                "{notes}"
            );
            assert_eq!(server.report().strict_keeps, kept);
        }
    }
}

#[test]
fn strict_mode_keeps_what_rests_on_a_barrier_that_may_be_incomplete() {
    let milan = || Server::amd(0x19, 1, "");
    assert!(milan().report().strict_keeps.is_empty());
    let old = milan().says("spec_rstack_overflow", "Vulnerable: Safe RET, no microcode");
    for (server, cause, kept) in [
        (old, "for SRSO", &[Rsb, Untrain, Thunks][..]),
        (
            milan().field("flags", "lm smep"),
            "no IBPB",
            &[Rsb, Untrain, Thunks],
        ),
        (Server::ice_lake(""), "for ITS", &[Thunks]),
    ] {
        assert_eq!(server.report().strict_keeps, kept, "{cause}");
        assert!(server.notes().contains(cause), "{}", server.notes());
        let vouched = server.booted("wary.trust_barrier=1");
        assert_eq!(vouched.report().strict_keeps.is_empty(), cause != "no IBPB");
    }
}

#[test]
fn a_guest_is_told_of_hidden_siblings_until_it_vouches() {
    let guest = Server::skylake("hypervisor").booted("wary.core_sched=1");
    let kept = [Mitigation::Bhb, Mitigation::Ibrs, Mitigation::Rsb];
    assert_eq!(guest.report().strict_keeps, kept);
    for words in ["may hide SMT siblings", KEEPS_IBRS, "wary.trust_topology=1"] {
        assert!(guest.notes().contains(words), "{words}");
    }
    let vouched = guest.booted("wary.trust_topology=1");
    assert!(!vouched.notes().contains("siblings"));
    // Its hypervisor does not rule out ITS, so the barrier is in doubt as well.
    assert_eq!(vouched.report().strict_keeps, kept);
    assert!(vouched.notes().contains("wary.trust_barrier=1"));
    let vouched = vouched.booted("wary.trust_topology=1 wary.trust_barrier=1");
    assert!(vouched.report().strict_keeps.is_empty());
}

#[test]
fn the_monitor_is_weighed_against_what_is_shed() {
    let slower = |server: &Server| server.notes().contains("slower than stock");
    assert!(!slower(&Server::skylake("")));
    let (metal, guest) = (Server::ice_lake(""), Server::ice_lake("hypervisor"));
    assert!(slower(&metal) && slower(&guest) && slower(&Server::skylake("hypervisor")));
    assert!(guest.notes().contains("(RDPMC) exits") && !metal.notes().contains("RDPMC"));
    assert!(guest.report().reason.contains("may cost more"));
    let [metal, guest] = [metal, guest].map(|it| it.report().monitor_cost.unwrap());
    assert!(guest.break_even > 10.0 * metal.break_even);
    // A Skylake has six events, but the default rule counts only four of them.
    assert_eq!(Server::skylake("").report().monitor_cost.unwrap().reads, 5);
}

#[test]
fn fred_is_in_the_way_only_if_it_is_asked_for() {
    assert_eq!(Server::ice_lake("fred").sheds(), "bhb thunks");
    let advises = |flags| {
        Server::ice_lake(flags)
            .report()
            .notes
            .concat()
            .contains("fred=off")
    };
    assert!(advises("fred") && !advises(""));
    let on = Server::ice_lake("fred").booted("fred=on");
    assert_eq!(
        (on.report().verdict, &*on.sheds()),
        (Verdict::NotWorthIt, "")
    );
    assert_eq!(Server::ice_lake("").booted("fred=on").sheds(), "bhb thunks");
}

#[test]
fn other_refusals_are_said() {
    let xen = "Unknown (XEN PV detected, hypervisor mitigation required)";
    let arm32 = "processor\t: 0\nFeatures\t: half thumb neon\nCPU implementer\t: 0x41";
    for (server, cause) in [
        (
            Server::skylake("").file("sys/hypervisor/guest_type", "PV"),
            "Xen PV",
        ),
        (Server::skylake("").says("meltdown", xen), "Xen PV"),
        (Server::intel(0x3e, "").field("flags", "lm"), "SMEP"),
        (
            Server::skylake("").file("proc/cpuinfo", arm32),
            "x86-64 and arm64",
        ),
    ] {
        let report = server.report();
        assert!(report.verdict == Verdict::NotWorthIt && report.reason.contains(cause));
        assert_eq!(server.sheds(), "");
    }
}

#[test]
fn a_kernel_with_no_list_of_flaws_is_judged_but_a_missing_sys_is_not() {
    let ancient = Server::intel(0x4f, "").without(VULNERABILITIES);
    assert_eq!(ancient.report().verdict, Verdict::WorthTrying);
    assert_eq!(ancient.without("sys").report().verdict, Verdict::Unknown);
    assert!(
        Server::intel(0xdd, "")
            .notes()
            .contains("not in wary's table")
    );
}

#[test]
fn a_wary_kernel_is_taken_at_its_word() {
    let lead = "Vulnerable: to trusted processes (wary); all others: ";
    let server = Server::skylake("")
        .with_smt()
        .says("spectre_v2", &format!("{lead}Mitigation: IBRS"))
        .file("proc/stat", "cpu  990 0 10 5000 0 0 0 0 0 0\nctxt 1")
        .file("sys/kernel/wary/mode", "strict")
        .file("sys/kernel/wary/skipped", "pti verw");
    assert_eq!(server.sheds(), "pti verw");
    assert_eq!(server.report().mitigations[3].state, State::On);
    assert!(
        server
            .notes()
            .contains("1% of this machine's busy time was spent there, too little")
    );
    let blind = server.file(
        "sys/kernel/wary/monitor_state",
        "blind: the counters are taken",
    );
    assert_eq!(blind.report().verdict, Verdict::StrictOnly);
}
