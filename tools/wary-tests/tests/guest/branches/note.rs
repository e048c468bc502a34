//! The examples of Intel's description, with unmodified perf.

use anyhow::Result;
use wary_tests::assembly;
use wary_tests::shell::Shell;

use super::boot;
use crate::model::perf::perf_counts;

const EVENTS: &str = "branch-misp call-ret far-branch indirect-branch-misp ret-misp rets";

fn trips(shell: &mut Shell, events: &str, program: &str) -> Result<Vec<f64>> {
    let counts = perf_counts(&shell.succeeds(&format!("perf stat -x, -e {events} {program}"))?);
    Ok(counts.into_values().collect())
}

#[test]
#[ignore = "slow: runs perf on the model"]
fn every_example_works() -> Result<()> {
    let boot = boot("stock", "cannonlake")?.with("perf");
    let mut shell = Shell::start(boot.file("/bin/rets-128", assembly::known_calls(128)?))?;
    let listed =
        "echo $(perf list 2>&1 | sed -n 's,^ *intel_bm/\\(.*\\)/ .*Kernel PMU event.*,\\1,p')";
    shell.prints(listed, EVENTS)?;

    shell.succeeds("echo 100 >/sys/devices/intel_bm/threshold")?;
    assert_eq!(trips(&mut shell, "intel_bm/rets/", "rets-128")?, [1.0]);
    let both = "intel_bm/far-branch/,intel_bm/rets/";
    assert_eq!(trips(&mut shell, both, "rets-128")?, [0.0, 1.0]);

    // Two terminals, of which the first keeps its threshold while the second sets another.
    shell.succeeds(
        "echo 40 >/sys/devices/intel_bm/threshold; mkfifo /tmp/opened /tmp/go
         perf stat -x, -o /tmp/first -e intel_bm/rets/ -- \
             sh -c 'echo >/tmp/opened; read go </tmp/go; exec rets-128' &
         read opened </tmp/opened; echo 3 >/sys/devices/intel_bm/threshold",
    )?;
    assert_eq!(trips(&mut shell, "intel_bm/call-ret/", "rets-128")?, [0.0]);
    assert_eq!(trips(&mut shell, "intel_bm/rets/", "rets-128")?, [42.0]);
    let first = perf_counts(&shell.succeeds("echo >/tmp/go; wait; cat /tmp/first")?);
    assert!((2.0..20.0).contains(&first["intel_bm/rets/"]), "{first:?}");

    for (written, read) in [("01", "1"), ("10", "2"), ("11", "3"), ("00", "0")] {
        let file = "/sys/devices/intel_bm/window_cnt_sel";
        shell.prints(&format!("echo {written} >{file}; cat {file}"), read)?;
    }
    let overridden = "intel_bm/rets,threshold=60,name=own/";
    assert_eq!(trips(&mut shell, overridden, "rets-128")?, [2.0]);
    let sampled = format!(
        "perf record -o perf.data -q -N --no-bpf-event -c 1 -e {overridden} rets-128; perf script -i perf.data -F ip | wc -l"
    );
    shell.prints(&sampled, "2")?;
    shell.finish()
}
