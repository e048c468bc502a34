//! Where Linux 7.3 chooses otherwise than 6.12.

use crate::Server;

fn running(server: Server, release: &str) -> Server {
    server.file("proc/sys/kernel/osrelease", release)
}

#[test]
fn a_machine_is_judged_for_the_port_only_if_its_kernel_is_as_new() {
    for (release, linux) in [
        ("", "6.12"),
        ("6.1.0-40-amd64", "6.12"),
        ("7.2.14", "6.12"),
        ("7.3.8+deb13-amd64", "7.3"),
        ("7.10.0-rc1", "7.3"),
        ("8.0.1", "7.3"),
    ] {
        let report = running(Server::skylake(""), release).report();
        assert_eq!(report.linux.to_string(), linux, "{release}");
    }
}

#[test]
fn a_guest_runs_a_verw_for_tsa_only_if_it_is_shown_the_microcode() {
    let milan = |release, shown| {
        let guest = Server::amd(0x19, 0x01, "hypervisor").field("microcode", "0xa0011d7");
        running(guest, release).cpuid(|it| it.verw_clears_tsa = shown)
    };
    assert!(milan("6.12.1", false).sheds().contains("verw"));
    assert!(milan("7.3.1", true).sheds().contains("verw"));
    assert!(!milan("7.3.1", false).sheds().contains("verw"));
    assert!(
        milan("7.3.1", false)
            .notes()
            .contains("TSA flaw. Linux 7.3")
    );
}

#[test]
fn spectre_v2_on_means_retpolines() {
    let skylake = |release| running(Server::skylake("").booted("spectre_v2=on"), release);
    assert_eq!(skylake("6.12.1").sheds(), "pti verw ibrs rsb");
    assert_eq!(skylake("7.3.1").sheds(), "pti verw");
}

#[test]
fn attack_vectors_are_named_as_the_cause() {
    let notes = |option| {
        let branches = "Mitigation: Enhanced / Automatic IBRS; BHI: Vulnerable";
        let ice_lake = Server::ice_lake("").says("spectre_v2", branches);
        ice_lake.booted(option).notes()
    };
    assert!(notes("mitigations=auto,no_user_kernel").contains("stays off for every process"));
    assert!(!notes("mitigations=auto,nosmt").contains("stays off"));
    assert!(notes("mitigations=off,nosmt").contains("does not start"));
}

#[test]
fn smt_disabled_does_not_show_a_guest_the_microcode_for_srso() {
    let has_flaw = |clears_types| {
        Server::amd(0x17, 0x31, "hypervisor")
            .says("spec_rstack_overflow", "Mitigation: SMT disabled")
            .booted("wary.trust_topology=1")
            .cpuid(|it| it.ibpb_clears_types = clears_types)
            .notes()
            .contains("the microcode for SRSO")
    };
    assert!(has_flaw(false) && !has_flaw(true));
}
