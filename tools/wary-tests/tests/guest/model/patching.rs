//! A parallel CPU runs the code that another has just written. Plain QEMU 7.2 dies here in seconds.

use anyhow::Result;
use wary_rig::{Boot, Machine};
use wary_tests::lab;

const SCRIPT: &str = "
    taskset 2 sh -c 'while :; do read -r _ </proc/self/stat; done' &
    taskset -p 1 $$ >/dev/null
    for turn in $(seq 12); do
        for state in 1 0; do echo $state >/sys/kernel/tracing/events/kmem/enable; done
    done
    kill $!; echo $turn";

#[test]
fn linux_survives_patching_the_code_that_another_cpu_runs() -> Result<()> {
    let boot = Boot::new("patched-off", Machine::Model).cpus(2).parallel();
    assert_eq!(lab().run(&boot.script(SCRIPT))?.text()?, "12\n");
    Ok(())
}
