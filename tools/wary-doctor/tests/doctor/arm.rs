//! Arm servers, with the texts of Linux's proton-pack.c.

use wary_doctor::judge::{State, Verdict};

use crate::Server;

const MITIGATED: &str = "Mitigation: CSV2, BHB";

impl Server {
    pub fn arm(implementer: u32, part: u32) -> Self {
        let cpu = format!(
            "processor\t: 0\nFeatures\t: fp asimd\nCPU implementer\t: {implementer:#x}\nCPU part\t: {part:#x}"
        );
        let server = Self::intel(0, "").file("proc/cpuinfo", &cpu);
        server.without("sys/bus").says("spectre_v2", MITIGATED)
    }

    fn with_wary_skipping(self, skipped: &str) -> Self {
        let server = self.file("sys/kernel/wary/mode", "strict");
        server.file("sys/kernel/wary/skipped", skipped)
    }
}

#[test]
fn the_loop_is_shed_in_strict_mode_and_kpti_stays() {
    let server = Server::arm(0x41, 0xd0c).says("meltdown", "Mitigation: PTI");
    let report = server.report();
    assert_eq!(
        (&*report.cpu, report.verdict),
        ("Neoverse N1", Verdict::StrictOnly)
    );
    assert_eq!([server.sheds(), server.keeps()], ["bhb", "pti"]);
    assert!(server.notes().contains("ECBHB"));
}

#[test]
fn a_kernel_without_the_loop_is_told_that_it_would_gain_protection() {
    let server = Server::arm(0x41, 0xd4f).says("spectre_v2", "Mitigation: CSV2, but not BHB");
    assert_eq!(server.report().mitigations[2].state, State::Off);
    assert!(server.notes().contains("would add protection"));
}

#[test]
fn only_a_wary_kernel_knows_whether_a_core_clears_its_own_history() {
    let unlisted = || Server::arm(0x41, 0xd84);
    for (server, verdict) in [
        (unlisted(), Verdict::Unknown),
        (
            unlisted().says("spectre_v2", "Not affected"),
            Verdict::NotWorthIt,
        ),
        (unlisted().with_wary_skipping("bhb"), Verdict::StrictOnly),
        (
            Server::arm(0x41, 0xd4f).with_wary_skipping("none"),
            Verdict::NotWorthIt,
        ),
    ] {
        assert_eq!(server.report().verdict, verdict);
    }
}
