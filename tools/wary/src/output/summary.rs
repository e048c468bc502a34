//! What `replay` and `scan` print.

use std::io::Write;

use anyhow::Result;
use wary_core::detector::rule::{BranchUse, Kind, Settings};
use wary_core::detector::summary::Summary;
use wary_core::detector::trace::{Change, Verdict};
use wary_core::text::printable;

pub fn print(out: &mut impl Write, summary: &Summary, json: bool) -> Result<()> {
    if json {
        return super::json(out, summary);
    }
    let titles = [
        "WINDOWS", "DIRECT", "INDIRECT", "HIGHEST", "VERDICTS", "COMMAND",
    ];
    let rows = summary.programs.iter().map(|(name, program)| {
        [
            program.windows.to_string(),
            program.direct.to_string(),
            program.indirect.to_string(),
            program.highest_score.to_string(),
            program.verdicts.to_string(),
            shown(name),
        ]
    });
    super::table(out, std::iter::once(titles.map(String::from)).chain(rows))?;
    let Settings { rule, gamma, .. } = summary.settings;
    writeln!(out, "\nUnder the {rule} rule, with a verdict at {gamma}:")?;
    let mut changes = summary.changes.iter().peekable();
    for Verdict {
        time,
        pid,
        reason,
        command,
    } in &summary.verdicts
    {
        while let Some(change) = changes.next_if(|change| change.time <= *time) {
            print_change(out, summary, change)?;
        }
        writeln!(
            out,
            "  pid {pid} ({}) is suspected ({reason})",
            shown(command)
        )?;
    }
    changes.try_for_each(|change| print_change(out, summary, change))?;
    match (summary.programs.is_empty(), summary.verdicts.is_empty()) {
        (true, _) => writeln!(out, "  nothing ran long enough to fill a window")?,
        (false, true) => writeln!(out, "  no process is suspected")?,
        (false, false) => {}
    }
    print_guards(out, summary)?;
    if let lost @ 1.. = summary.lost {
        writeln!(
            out,
            "{lost} records were lost, so the scores are not exact."
        )?;
    }
    Ok(())
}

fn print_guards(out: &mut impl Write, summary: &Summary) -> Result<()> {
    for (name, program) in &summary.programs {
        let (guards, guarded, all) = (program.guards, program.guarded_windows, program.windows);
        if let trips @ 1.. = program.branch_trips {
            writeln!(
                out,
                "  {} tripped the branch monitor {trips} times",
                shown(name)
            )?;
        }
        if guards > 0 || guarded > 0 {
            let name = shown(name);
            writeln!(
                out,
                "  {name} is guarded for {guarded} of {all} windows (guards raised: {guards})"
            )?;
        }
    }
    if summary.settings.rule == Kind::Timers && !summary.has_census {
        writeln!(
            out,
            "Nothing looked for timed accesses here, so this shows guards and no verdicts."
        )?;
    }
    if summary.settings.branch != BranchUse::Off && !summary.has_trips {
        writeln!(
            out,
            "Nothing monitored branches when this began, so trips may be missing."
        )?;
    }
    Ok(())
}

fn print_change(out: &mut impl Write, summary: &Summary, change: &Change) -> Result<()> {
    let (name, value) = (printable(&change.name), printable(&change.value));
    let effect = match name.as_str() {
        "monitor_state" if value != "running" => ", so windows are missing",
        "branch_state" if value.starts_with("blind") => ", so trips are missing",
        _ if summary.overrides.iter().any(|(pinned, _)| *pinned == name) => {
            ", which is overridden here"
        }
        _ => "",
    };
    Ok(writeln!(out, "  {name} became \"{value}\"{effect}")?)
}

/// A parent that has had no window of its own is scored for its children's.
fn shown(command: &str) -> String {
    match command {
        "" => "a parent".into(),
        name => printable(name),
    }
}
