//! A guest's timers are exact from its first command on, or a short sleep would add noise to a test.

use anyhow::Result;
use wary_rig::{Boot, Machine};
use wary_tests::lab;

#[test]
fn both_vendors_cpus_start_with_high_resolution_timers() -> Result<()> {
    for cpu in ["skylake", "zen3"] {
        let boot = Boot::new("wary-idle", Machine::Model).cpu(cpu);
        let script = "awk '/hres_active/ { print $3 }' /proc/timer_list";
        assert_eq!(lab().run(&boot.script(script))?.text()?, "1\n", "{cpu}");
    }
    Ok(())
}
