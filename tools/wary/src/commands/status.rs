//! `wary status`

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::Write;

use anyhow::Result;
use serde::Serialize;
use wary_core::kernel::System;
use wary_core::kernel::process::{self, Process};

use crate::host::user;
use crate::output;

/// Show each process's level, the reason for it, and its score
///
/// The highest levels come first. A score is the highest of the process's
/// threads', and is shown only to a holder of CAP_SYS_ADMIN. The last column names
/// the container, the systemd unit or else the cgroup. A verdict that was not
/// enforced shows in place of the reason, as in `direct?`, and so does `guarded`.
#[derive(clap::Args)]
pub struct Args {
    /// Show this process alone
    pid: Option<u32>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The kernel's state is missing where /sys is, as in some containers.
#[derive(Serialize)]
struct Overview {
    mode: Option<String>,
    monitor: Option<String>,
    monitor_state: Option<String>,
    processes: Vec<Process>,
}

pub fn run(system: &System, args: &Args, out: &mut impl Write) -> Result<()> {
    system.require_wary()?;
    if let Some(pid) = args.pid {
        let process = process::one(system, pid)?;
        return if args.json {
            output::json(out, &process)
        } else {
            table(out, &[process])
        };
    }
    let mut processes = process::all(system)?;
    processes.sort_by_key(|process| {
        Reverse((
            process.level,
            process.verdict.is_some(),
            process.guarded,
            process.score,
        ))
    });
    let overview = Overview {
        mode: system.value("mode").ok(),
        monitor: system.value("monitor").ok(),
        monitor_state: system.value("monitor_state").ok(),
        processes,
    };
    if args.json {
        return output::json(out, &overview);
    }
    if let (Some(mode), Some(monitor), Some(state)) =
        (&overview.mode, &overview.monitor, &overview.monitor_state)
    {
        write!(out, "mode {mode}, monitor {monitor}")?;
        if state != monitor {
            write!(out, " ({state})")?;
        }
        writeln!(out, "\n")?;
    }
    table(out, &overview.processes)
}

fn table(out: &mut impl Write, processes: &[Process]) -> Result<()> {
    let mut users = HashMap::new();
    let has_places = processes.iter().any(|it| it.place.name().is_some());
    let place = if has_places { "IN" } else { "" };
    let titles = ["PID", "USER", "LEVEL", "REASON", "SCORE", "COMMAND", place];
    let mut rows = vec![titles.map(String::from)];
    for process in processes {
        let user = users.entry(process.uid);
        rows.push([
            process.pid.to_string(),
            user.or_insert_with(|| user::name(process.uid)).clone(),
            process.level.to_string(),
            match &process.verdict {
                Some(verdict) => format!("{verdict}?"),
                None if process.guarded => "guarded".into(),
                None => process.reason.clone(),
            },
            process.score.map_or("-".into(), |score| score.to_string()),
            process.command.clone(),
            process.place.name().unwrap_or_default().into(),
        ]);
    }
    output::table(out, rows)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{Args, run};
    use crate::commands::testing::{Fake, printed};

    fn status(fake: &Fake, pid: Option<u32>, json: bool) -> Result<String, String> {
        printed(|out| run(&fake.system, &Args { pid, json }, out))
    }

    fn busy_system() -> Fake {
        let fake = Fake::wary();
        fake.thread(1, 1, "init", "trusted reason=default score=0");
        fake.thread(20, 20, "db", "trusted reason=granted score=3");
        fake.thread(20, 21, "db", "trusted reason=granted score=41");
        fake.thread(300, 300, "a\n\x1b[2J", "suspected reason=direct score=100");
        // A kernel thread, and a leader that has ended before its second thread.
        fake.thread(2, 2, "kthreadd", "");
        fake.thread(7, 7, "orphan", "");
        fake.thread(7, 8, "orphan", "isolated reason=request");
        fake
    }

    #[test]
    fn the_table_puts_the_highest_level_and_score_first() {
        let expected = r"mode detect, monitor perf (running)

PID  USER  LEVEL      REASON   SCORE  COMMAND
300  root  suspected  direct   100    a\n\u{1b}[2J
7    root  isolated   request  -      orphan
20   root  trusted    granted  41     db
1    root  trusted    default  0      init
";
        assert_eq!(status(&busy_system(), None, false).unwrap(), expected);
    }

    #[test]
    fn a_unit_and_a_verdict_that_was_not_enforced_are_shown() {
        let fake = Fake::wary();
        fake.thread(5, 5, "db", "trusted reason=cgroup score=100 verdict=direct");
        fake.write(
            "/proc/5/cgroup",
            "1:cpu:/other\n0::/system.slice/db.service",
        );
        let expected = "PID  USER  LEVEL    REASON   SCORE  COMMAND  IN\n\
                        5    root  trusted  direct?  100    db       db.service\n";
        assert_eq!(status(&fake, Some(5), false).unwrap(), expected);
        let json: Value = status(&fake, Some(5), true).unwrap().parse().unwrap();
        assert_eq!(
            ["reason", "verdict", "unit", "cgroup"].map(|key| &json[key]),
            ["cgroup", "direct", "db.service", "/system.slice/db.service"]
        );
    }

    #[test]
    fn a_guard_is_shown_and_changes_no_level() {
        let fake = Fake::wary();
        fake.thread(5, 5, "db", "trusted reason=granted score=0 guarded=1");
        let table = status(&fake, Some(5), false).unwrap();
        assert!(table.ends_with("trusted  guarded  0      db\n"), "{table}");
        let json: Value = status(&fake, Some(5), true).unwrap().parse().unwrap();
        assert_eq!(
            json!([json["reason"], json["guarded"]]),
            json!(["granted", true])
        );
    }

    #[test]
    fn a_name_may_hold_any_bytes() {
        let fake = Fake::wary();
        fake.thread(5, 5, b"r\xc3\xa9sum\xc3: \xff", "trusted reason=default");
        let table = status(&fake, Some(5), false).unwrap();
        assert!(table.ends_with("  résum\\xc3: \\xff\n"), "{table}");
    }

    #[test]
    fn json_keeps_its_keys() {
        let text = status(&busy_system(), Some(20), true).unwrap();
        let expected = json!({
            "format": 1, "pid": 20, "level": "trusted", "reason": "granted",
            "score": 41, "uid": 0, "command": "db",
        });
        assert_eq!(text.parse::<Value>().unwrap(), expected);
    }

    #[test]
    fn each_failure_names_its_cause() {
        for (fake, pid, cause) in [
            (busy_system(), 2, "process 2 has no level"),
            (busy_system(), 9, "there is no process 9"),
            (Fake::stock(), 1, "built without wary"),
        ] {
            let error = status(&fake, Some(pid), false).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
