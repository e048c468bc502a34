//! Probes really leak, their evidence follows them, and an operator can tune the rule.

mod dead_events;
mod evidence;
mod guards;
mod probes;
mod traces;
mod tuning;
mod windows;

use anyhow::Result;
use wary_tests::shell::Shell;

/// In a shell of its own, which starts with no score and no guard.
fn afresh(script: &str) -> String {
    format!("(echo trusted >/proc/thread-self/wary_exec; exec /bin/sh -c '{script}; true')")
}

/// How often each of these events is in the trace of a user's command.
fn events<const N: usize>(
    shell: &mut Shell,
    names: [&str; N],
    command: &str,
) -> Result<[usize; N]> {
    let traced = shell.succeeds(&format!(
        "wary trace -o - su user -c '{command} >/dev/null'"
    ))?;
    Ok(names.map(|name| traced.matches(&format!(r#""event":"{name}""#)).count()))
}
