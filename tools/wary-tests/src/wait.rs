//! Waits for what gives no notice.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use wary_rig::Running;

/// Whether something comes true within a minute.
pub fn until(mut condition: impl FnMut() -> bool) -> bool {
    (0..3000).any(|_| {
        sleep(Duration::from_millis(20));
        condition()
    })
}

/// A command that suspends the guest to RAM, for [`for_suspend_and_wake`].
pub const SUSPEND: &str =
    "echo deep >/sys/power/mem_sleep; echo mem >/sys/power/state; echo woken >/dev/ttyS0";

/// Wakes a guest once it has run [`SUSPEND`]. It cannot announce that, since it may sleep again
/// before its outputs are back.
pub fn for_suspend_and_wake(guest: &mut Running) -> Result<()> {
    let is_asleep = |status: String| status.contains("suspended");
    let slept = until(|| guest.monitor("info status").is_ok_and(is_asleep));
    ensure!(slept, "the guest did not suspend:\n{}", guest.console());
    let wakings = |guest: &Running| guest.console().matches("woken").count();
    let before = wakings(guest);
    guest.monitor("system_wakeup")?;
    ensure!(until(|| wakings(guest) > before), "the guest did not wake");
    // Linux 7.3's virtio console loses the host's answer as it resumes, without the series too.
    if !crate::on_linux_6_12() {
        guest.reopen_outputs()?;
    }
    Ok(())
}
