//! What Linux 6.12 would run, whatever the running kernel knows.

use wary_doctor::judge::State::{self, NotNeeded, Off, On};
use wary_doctor::judge::Verdict;

use crate::Server;

const ENHANCED: &str = "ibrs ibrs_enhanced";
const ATTEMPTED: &str = "Vulnerable: Clear CPU buffers attempted, no microcode";

fn sheds_verw(server: &Server) -> bool {
    server.sheds().contains("verw")
}

/// Of pti, verw, bhb, ibrs and rsb.
fn states(server: &Server) -> [State; 5] {
    let all = server.report().mitigations;
    std::array::from_fn(|index| all[index].state)
}

#[test]
fn a_skylake_pays_for_four_and_in_a_guest_for_five() {
    assert_eq!(states(&Server::skylake("")), [On, On, NotNeeded, On, On]);
    assert_eq!(
        Server::skylake("hypervisor").sheds(),
        "pti verw bhb ibrs rsb"
    );
}

#[test]
fn the_loop_is_foreseen_whatever_an_old_kernel_says_of_bhi() {
    for text in [
        "Mitigation: Enhanced IBRS, IBPB: conditional, RSB filling",
        "Mitigation: Enhanced / Automatic IBRS; BHI: Syscall hardening, KVM: SW loop",
        "Mitigation: Enhanced / Automatic IBRS; BHI: Not affected",
    ] {
        let server = Server::intel(0x6a, ENHANCED).says("spectre_v2", text);
        assert_eq!(
            states(&server),
            [NotNeeded, NotNeeded, Off, NotNeeded, NotNeeded]
        );
        assert_eq!(server.sheds(), "bhb thunks");
        assert_eq!(server.report().verdict, Verdict::WorthTrying);
    }
}

#[test]
fn the_loop_is_paid_behind_the_warning_about_ebpf() {
    let warning = "Vulnerable: eIBRS with unprivileged eBPF";
    let server = Server::intel(0x6a, ENHANCED).says("spectre_v2", warning);
    assert_eq!(states(&server)[2], Off);
    assert_eq!(states(&server.field("bugs", "bhi"))[2], On);
}

#[test]
fn sapphire_rapids_needs_no_loop_unless_its_control_is_hidden() {
    let off = || {
        Server::intel(0x8f, &format!("{ENHANCED} rtm"))
            .field("bugs", "spectre_v2 bhi")
            .booted("mitigations=off")
            .says("spectre_v2", "Vulnerable; BHI: Vulnerable")
    };
    for server in [off(), off().cpuid(|it| it.bhi_control = true)] {
        assert_eq!(states(&server), [NotNeeded; 5]);
        assert_eq!(server.report().verdict, Verdict::NotWorthIt);
        assert_eq!(server.notes().contains("assumes"), server.cpuid.is_none());
    }
    let in_hardware = "Mitigation: Enhanced / Automatic IBRS; BHI: BHI_DIS_S";
    let on = Server::intel(0x8f, ENHANCED).says("spectre_v2", in_hardware);
    assert_eq!(states(&on), [NotNeeded; 5]);
    assert!(!on.notes().contains("BHI_DIS_S"), "{}", on.notes());
    assert_eq!(off().cpuid(|_| ()).sheds(), "bhb");
    let for_kvm = off().says("spectre_v2", "Vulnerable; BHI: Vulnerable, KVM: SW loop");
    assert_eq!(for_kvm.sheds(), "bhb");
}

#[test]
fn tsa_is_foreseen_on_a_kernel_that_has_not_heard_of_it() {
    for (family, model) in [(0x19, 0x01), (0x19, 0x11)] {
        let server = Server::amd(family, model, "ibrs");
        assert_eq!((states(&server)[1], sheds_verw(&server)), (Off, true));
        assert!(server.notes().contains("assumes"));
    }
    assert!(!sheds_verw(&Server::amd(0x17, 0x31, "hypervisor")));
}

#[test]
fn tsa_without_microcode_costs_a_verw_only_in_a_guest() {
    let genoa = |flags| Server::amd(0x19, 0x11, flags);
    for server in [
        genoa("").field("bugs", "tsa").says("tsa", ATTEMPTED),
        genoa("").says("tsa", "Vulnerable: No microcode"),
        genoa("").field("microcode", "0xa10114b"),
        genoa("").cpuid(|_| ()),
    ] {
        assert_eq!(
            (states(&server)[1], sheds_verw(&server)),
            (NotNeeded, false)
        );
        let notes = server.notes();
        assert!(notes.contains("newer microcode") && !notes.contains("run verw"));
    }
    for (server, state) in [
        (genoa("").field("microcode", "0xa10114c"), Off),
        (genoa("").cpuid(|it| it.verw_clears_tsa = true), Off),
        (genoa("").says("tsa", "Mitigation: Clear CPU buffers"), On),
        (
            genoa("").says("tsa", "Mitigation: Clear CPU buffers: VM"),
            Off,
        ),
        (genoa("hypervisor").says("tsa", ATTEMPTED), On),
        (
            genoa("hypervisor").says("tsa", "Vulnerable: No microcode"),
            Off,
        ),
    ] {
        assert_eq!((states(&server)[1], sheds_verw(&server)), (state, true));
    }
}

#[test]
fn only_cpuid_clears_a_zen_5_of_tsa() {
    let turin = |flags| Server::amd(0x1a, 2, flags).says("tsa", "Not affected");
    assert!(sheds_verw(&turin("hypervisor")));
    assert!(!sheds_verw(
        &turin("hypervisor").cpuid(|it| it.free_of_tsa = true)
    ));
    assert_eq!(turin("").sheds(), "");
    assert!(sheds_verw(&turin("").cpuid(|it| it.verw_clears_tsa = true)));
}

#[test]
fn pti_is_paid_by_the_file_or_by_the_flag() {
    let broadwell = Server::intel(0x4f, "spec_ctrl").says("meltdown", "Mitigation: PTI");
    assert_eq!(states(&broadwell), [On, Off, NotNeeded, NotNeeded, Off]);
    assert_eq!(states(&Server::amd(0x17, 0x31, "pti"))[0], On);
}

#[test]
fn mds_and_retbleed_are_foreseen_and_a_hardware_fix_is_believed() {
    let early = |flags, stepping| Server::intel(0x55, flags).field("stepping", stepping);
    assert_eq!(early("spec_ctrl", "4").sheds(), "pti verw ibrs rsb");
    assert_eq!(early("", "4").sheds(), "pti verw");
    assert_eq!(early("ibrs", "7").sheds(), "bhb thunks");
    assert_eq!(early("ibrs rtm", "7").sheds(), "verw bhb thunks");
    let fixed = early("ibrs", "4").says("meltdown", "Not affected");
    assert_eq!(fixed.says("mds", "Not affected").sheds(), "ibrs rsb");
    // A hypervisor that hides IA32_ARCH_CAPABILITIES brings the early flaws back.
    let masked = early("ibrs hypervisor", "7").cpuid(|it| it.arch_capabilities = false);
    assert_eq!(masked.sheds(), "pti verw bhb ibrs rsb");
    assert_eq!(early("pti hypervisor", "7").sheds(), "pti verw");
}

#[test]
fn rfds_costs_a_verw_only_with_its_microcode() {
    let says = |text| Server::intel(0xb7, ENHANCED).says("reg_file_data_sampling", text);
    assert_eq!(Server::intel(0xb7, ENHANCED).sheds(), "verw");
    assert_eq!(states(&says("Mitigation: Clear Register File"))[1], On);
    assert_eq!(says("Vulnerable: No microcode").sheds(), "");
    assert_eq!(says("Not affected").sheds(), "");
}

#[test]
fn mmio_alone_and_tsx_that_is_off_cost_no_verw() {
    let server = Server::ice_lake("")
        .field("bugs", "taa mmio_stale_data")
        .says(
            "mmio_stale_data",
            "Mitigation: Clear CPU buffers; SMT vulnerable",
        )
        .says("tsx_async_abort", "Mitigation: TSX disabled");
    assert_eq!(states(&server)[1], NotNeeded);
}

#[test]
fn ibrs_that_only_the_old_kernel_sets_is_nothing_to_shed() {
    let rome = Server::amd(0x17, 0x31, "ibrs").says("spectre_v2", "Mitigation: IBRS (kernel)");
    assert_eq!(
        (states(&rome)[3], &*rome.sheds()),
        (On, "rsb untrain thunks")
    );
}

#[test]
fn options_that_choose_a_mitigation_are_heeded() {
    let skylake = || Server::intel(0x5e, "ibrs hypervisor");
    assert_eq!(skylake().booted("spectre_v2=retpoline").sheds(), "pti verw");
    let stuffing = skylake().says("retbleed", "Mitigation: Stuffing");
    assert_eq!(stuffing.sheds(), "pti verw");
    let broadwell = |options| Server::intel(0x4f, "ibrs").booted(options).sheds();
    assert_eq!(broadwell("spectre_v2=ibrs"), "pti verw ibrs rsb");
    assert_eq!(broadwell("quiet -- spectre_v2=ibrs"), "pti verw rsb");
}

#[test]
fn amds_thunks_follow_cpuid_and_smt_and_stay_without_the_twin() {
    let guest = || Server::amd(0x19, 0x11, "hypervisor");
    assert_eq!(
        (&*guest().sheds(), &*guest().keeps()),
        ("verw rsb untrain thunks", "")
    );
    let stock = |server: Server| server.booted("wary.twin=0");
    assert_eq!(stock(guest()).sheds(), "verw rsb untrain");
    assert_eq!(stock(guest()).keeps(), "retpolines safe-ret");
    assert_eq!(
        stock(guest().cpuid(|it| it.automatic_ibrs = true)).keeps(),
        "safe-ret"
    );
    let alone =
        Server::amd(0x17, 0x31, "").says("spec_rstack_overflow", "Mitigation: SMT disabled");
    assert_eq!(stock(alone).keeps(), "retpolines return-thunks");
    assert_eq!(
        guest().booted("spec_rstack_overflow=ibpb").sheds(),
        "verw rsb ibpb thunks"
    );
}

#[test]
fn thunks_stay_beside_pti_and_the_fill_stays_where_an_empty_stack_is_unsafe() {
    assert_eq!(Server::intel(0x4f, "ibrs").keeps(), "retpolines");
    let skylake = Server::intel(0x5e, "ibrs").booted("spectre_v2=retpoline");
    assert_eq!(skylake.keeps(), "rsb retpolines");
}
