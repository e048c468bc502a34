//! The twin beside AMD's broadcast invalidation, which Linux uses from 6.15 on.

use anyhow::{Context, Result};
use wary_rig::Boot;
use wary_tests::{assembly, lab, skip};

use super::choice::passes;
use super::zen3;

/// A process gets a global ASID once it flushes while it runs on this many CPUs.
const CPUS: u32 = 4;
/// Each CPU has six ASIDs of its own, and a PCID is its ASID plus one.
const LAST_LOCAL_PCID: u64 = 6;
const PCID: u64 = 0xfff;

fn boot() -> Boot {
    zen3("wary-idle").cpu("zen3,+invlpgb").cpus(CPUS)
}

fn kernel_broadcasts() -> Result<bool> {
    Ok(lab().symbols(&boot())?.contains(" invlpgb_count_max\n"))
}

fn gives_a_global_asid(boot: Boot) -> Result<bool> {
    // Linux looks at a process once in 32 ticks.
    let script = "busy_threads & sleep 0.3; echo ready; read -r _; kill $!";
    let boot = boot.file("/bin/busy_threads", assembly::busy_threads()?);
    let mut guest = lab().start(&boot.interactive().script(script))?;
    guest.read_line()?;
    let mut found = false;
    for cpu in 0..CPUS {
        let registers = guest.monitor_on(cpu, "info registers")?;
        let mut words = registers.split_whitespace();
        let cr3 = words.find_map(|word| word.strip_prefix("CR3="));
        found |= u64::from_str_radix(cr3.context("no CR3")?, 16)? & PCID > LAST_LOCAL_PCID;
    }
    guest.send_line("")?;
    guest.wait()?.text()?;
    Ok(found)
}

#[test]
#[ignore = "slow: keeps four modelled CPUs busy"]
fn a_busy_process_gets_a_global_asid_only_where_there_is_no_twin() -> Result<()> {
    if !kernel_broadcasts()? {
        return skip("this version of Linux does not use INVLPGB");
    }
    assert!(gives_a_global_asid(boot().append("wary.twin=0"))?);
    assert!(!gives_a_global_asid(boot())?);
    Ok(())
}

#[test]
#[ignore = "slow: one more boot"]
fn only_the_trusted_have_the_twin_while_the_kernels_flushes_are_broadcast() -> Result<()> {
    if !kernel_broadcasts()? {
        return skip("this version of Linux does not use INVLPGB");
    }
    passes(boot())
}
