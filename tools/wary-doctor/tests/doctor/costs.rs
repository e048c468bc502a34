//! Forecasts from given measurements, and CPU files. The guest tests check the measuring itself.

use wary_doctor::cost::cpu_file::CpuFile;
use wary_doctor::cost::{Forecast, Measured, Work};
use wary_doctor::judge::{Report, Trials, Verdict};
use wary_model::Spec;

use crate::Server;

const SKYLAKE: &str = include_str!("../../../../vm/cpus/skylake.toml");

fn measured() -> Measured {
    Measured {
        core_ghz: 1.0,
        safe_ret: Some(17.0),
        retpoline: Some(17.0),
        lfence: Some(20.0),
        verw: Some(400.0),
        bhb_loop: Some(200.0),
        rsb_fill: Some(100.0),
        mfence: Some(0.2),
        rdtsc: Some(30.0),
        cpuid: Some(1400.0),
        rdpmc: None,
        syscall: 1600.0,
        fault: 3000.0,
        switch: 2000.0,
        counting: None,
    }
}

/// A second of CPU time, which is 10^9 cycles.
fn work(syscalls: u64, switches: u64) -> Work {
    Work {
        user_seconds: 0.5,
        kernel_seconds: 0.5,
        switches,
        syscalls: Some(syscalls),
        ..Work::default()
    }
}

fn report(server: &Server, work: Work) -> Report {
    let (measured, work) = (Some(measured()), Some(work));
    server.tried(Trials {
        measured,
        work,
        ..Trials::default()
    })
}

fn forecast(server: &Server, work: Work) -> Forecast {
    report(server, work).forecast.unwrap()
}

/// The branch history's loop is then all that there is to shed.
fn with_stock_text(server: Server) -> Server {
    server.booted("wary.twin=0")
}

#[test]
fn thunks_cost_a_share_of_the_kernels_time_however_few_the_calls() {
    let genoa = || {
        Server::amd(0x19, 0x11, "ibrs_enhanced")
            .says("spec_rstack_overflow", "Mitigation: Safe RET")
    };
    let gain = |server| forecast(&server, work(0, 0)).strict;
    let (twin, stock) = (gain(genoa()), gain(with_stock_text(genoa())));
    // 12.75 to 21.25 cycles for each of 0.005 to 0.03 returns a cycle, in half of the time.
    assert_eq!((twin.low, twin.high, stock.high), (3.0, 19.5, 0.0));
}

#[test]
fn the_gain_is_each_calls_saving_times_the_calls() {
    // 150 to 250 cycles for the loop, less 25 to 15 for the fence, a million times.
    let gain = forecast(&with_stock_text(Server::ice_lake("")), work(1_000_000, 0));
    assert_eq!((gain.strict.low, gain.strict.high), (12.5, 23.5));
    let detect = gain.detect.unwrap();
    assert!(detect.low < 12.5 && detect.high < 23.5 && detect.low > 12.0);
    let nothing = forecast(&Server::intel(0x8f, ""), work(1_000_000, 0)).strict;
    assert_eq!((nothing.low, nothing.high), (0.0, 0.0));
}

#[test]
fn switches_can_make_detect_mode_a_loss_in_a_guest() {
    let switching = work(100_000, 10_000);
    let guest = with_stock_text(Server::ice_lake("hypervisor"));
    let gain = forecast(&guest, switching).detect.unwrap();
    assert!(gain.low < -2.0 && gain.high > 0.0, "{gain:?}");
    // With exits this dear, the windows alone cost more, however calm the threads are.
    let nested = guest.tried(Trials {
        measured: Some(Measured {
            cpuid: Some(10_000.0),
            ..measured()
        }),
        work: Some(switching),
        ..Trials::default()
    });
    assert_eq!(nested.verdict, Verdict::StrictOnly);
    assert_eq!(
        report(&Server::ice_lake(""), switching).verdict,
        Verdict::WorthTrying
    );
    let unwatched = Server::ice_lake("").without("sys/bus");
    assert!(forecast(&unwatched, switching).detect.is_none());
}

#[test]
fn work_that_stays_out_of_the_kernel_is_not_worth_it() {
    let verdict = |calls| report(&Server::skylake(""), work(calls, 0)).verdict;
    assert_eq!(verdict(1000), Verdict::NotWorthIt);
    assert_eq!(verdict(100_000), Verdict::WorthTrying);
}

#[test]
fn strict_mode_gains_less_where_it_fears_siblings() {
    let gain = |server: Server| forecast(&server, work(100_000, 0)).strict;
    assert!(gain(Server::skylake("").with_smt()).low < gain(Server::skylake("")).low);
}

#[test]
fn a_cost_that_is_not_paid_today_is_added_to_the_baseline() {
    let old = forecast(
        &with_stock_text(Server::intel(0x6a, "")),
        work(1_000_000, 0),
    )
    .strict;
    assert_eq!((old.low, old.high), (10.9, 18.8));
}

#[test]
fn uncounted_calls_widen_the_range_and_idle_work_has_none() {
    let (server, counted) = (Server::skylake(""), work(100_000, 0));
    let syscalls = None;
    let wide = forecast(
        &server,
        Work {
            syscalls,
            ..counted
        },
    )
    .strict;
    let narrow = forecast(&server, counted).strict;
    assert!(0.0 < wide.low && wide.low < narrow.low && narrow.high < wide.high);
    assert!(report(&server, Work::default()).forecast.is_none());
}

#[test]
fn the_model_opens_a_cpu_file_with_measured_costs() {
    let write = |base: &str, machine| CpuFile::parse(base)?.with(&measured(), machine);
    let saved_on_windows = format!("\u{feff}{}", SKYLAKE.replace('\n', "\r\n"));
    for base in [SKYLAKE, &saved_on_windows] {
        let text = write(base, "a \"CPU\"\n[x]").unwrap();
        let (spec, old) = (Spec::parse(&text).unwrap(), Spec::parse(SKYLAKE).unwrap());
        let costs = &spec.costs;
        assert_eq!([&costs.verw, &costs.mfence].map(|it| it.get()), [399, 0]);
        assert!(spec.sources[&costs.verw.source].ends_with("on a \"CPU\"\n[x]"));
        assert_eq!(
            format!("{:?}", costs.rdpmc),
            format!("{:?}", old.costs.rdpmc)
        );
        assert!(text.contains("# Cycles added to the one"));
        let again = Spec::parse(&write(&text, "another").unwrap()).unwrap();
        assert_eq!(again.sources.len(), old.sources.len() + 2);
    }
    for other in ["", "format = 1", "format = 1\nsources = 1\n[costs]", "= ="] {
        assert!(write(other, "").is_err());
    }
}
