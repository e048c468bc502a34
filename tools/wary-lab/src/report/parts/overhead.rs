//! Overhead by test and arm: in words, as a table, as a plot, and as a part of a page.

use anyhow::Result;
use maud::{Markup, html};

use super::table::{Table, Text};
use super::{html, words};
use crate::report::plot::bars::{self, Bar, Bars};
use crate::statistics::estimates::Estimate;
use crate::statistics::{Cell, Overhead, Row, Side, Status};
use wary_rig::Machine;

/// The arm that has every mitigation on.
pub const STOCK: &str = "stock";
/// The arm that a report is about, if it has it.
pub const WARY: &str = "wary";

/// Why a cell has no figure.
pub fn absence(cell: &Cell) -> &'static str {
    match cell.status {
        Status::Failed if cell.own.failed == 0 || cell.own.n > 0 => "baseline failed",
        Status::Missing if !cell.own.has_run => "not run",
        status => status.name(),
    }
}

/// Whatever should make a reader doubt a cell's figure.
fn doubts(cell: &Cell, estimate: Estimate) -> Vec<String> {
    let mut doubts = Vec::new();
    if estimate.interval.is_none() && cell.n > 1 {
        doubts.push("no spread".into());
    } else if !estimate.is_conclusive() {
        doubts.push("inconclusive".into());
    }
    if cell.failed > 0 {
        doubts.push(format!("{} failed", cell.failed));
    }
    doubts
}

fn figure(cell: &Cell) -> String {
    let Some(estimate) = cell.estimate else {
        return absence(cell).into();
    };
    let parts = [vec![words::percent(estimate)], doubts(cell, estimate)];
    parts.concat().join(", ")
}

fn in_full(cell: &Cell) -> Text {
    let support = cell.estimate.map(|it| words::support(it, cell.n));
    let text = Text::from(figure(cell)).aside(support.unwrap_or_default());
    text.wrong(cell.failed > 0 || cell.estimate.is_none())
}

/// With `doubt` after a figure that is inconclusive.
fn in_short(cell: &Cell, doubt: &str) -> String {
    let Some(estimate) = cell.estimate else {
        return absence(cell).into();
    };
    let doubt = if cell.status == Status::Ok { "" } else { doubt };
    let loss = if cell.failed == 0 { "" } else { "*" };
    format!("{}{doubt}{loss}", words::percent(estimate))
}

fn tests_in_mean(overhead: &Overhead) -> String {
    match overhead.tests_in_mean {
        1 => "1 test".into(),
        count => format!("{count} tests"),
    }
}

/// A sentence for each arm.
pub fn costs(overhead: &Overhead) -> impl Iterator<Item = String> {
    let (tests, baseline) = (tests_in_mean(overhead), &overhead.baseline);
    let stock = overhead.mean_of(STOCK);
    let sentence = move |(arm, mean): (&String, &Cell)| {
        let Some(estimate) = mean.estimate else {
            return match mean.own.has_run {
                true => format!("{arm} has no mean: no test has a figure on every arm."),
                false => format!("{arm} has not run."),
            };
        };
        let mut percent = words::percent(estimate);
        let doubts = doubts(mean, estimate);
        if !doubts.is_empty() {
            percent += &format!(" ({})", doubts.join(", "));
        }
        let cost = format!("{arm} costs {percent} against {baseline} over {tests}");
        match stock.and_then(|stock| stock.share_above(estimate)) {
            Some(share) if arm != STOCK && share > 0.0 => {
                format!("{cost}, which removes {share:.0}% of {STOCK}'s cost.")
            }
            _ => cost + ".",
        }
    };
    overhead.arms.iter().zip(&overhead.mean.cells).map(sentence)
}

/// How much of the mitigations' cost wary removes or, failing that, what each arm costs.
pub fn answer(overhead: &Overhead) -> Vec<String> {
    let mean = |arm| overhead.mean_cell(arm).map(in_full);
    match (overhead.share_removed(STOCK, WARY), mean(STOCK), mean(WARY)) {
        (Some(share), Some(stock), Some(wary)) => vec![
            format!("wary removes {share:.0}% of the mitigations' cost."),
            format!(
                "Over {}, against {}, the stock mitigations cost {stock} and wary costs {wary}.",
                tests_in_mean(overhead),
                overhead.baseline
            ),
        ],
        _ => costs(overhead).collect(),
    }
}

/// With the baseline's means, and each figure's interval.
pub fn table(overhead: &Overhead) -> Table {
    let baseline = format!("{} (baseline)", overhead.baseline);
    let mut table = Table::new("Test", [&baseline].into_iter().chain(&overhead.arms));
    for row in overhead.rows() {
        let baseline = match row.baseline {
            Side {
                mean: Some(mean), ..
            } => format!("{} {}", words::number(mean), row.unit),
            side if side.has_only_failed() => "failed".into(),
            _ => String::new(),
        };
        let cells = row.cells.iter().map(in_full);
        table.row(
            &row.name,
            [Text::new(baseline.trim_end())].into_iter().chain(cells),
        );
    }
    table
}

/// For the terminal.
pub fn summary(overhead: &Overhead) -> Vec<String> {
    let corner = format!("Extra time against {}", overhead.baseline);
    let mut table = Table::new(&corner, &overhead.arms);
    let mut figures = String::new();
    for row in overhead.rows() {
        let cells = Vec::from_iter(row.cells.iter().map(|cell| in_short(cell, "†")));
        figures += &cells.concat();
        table.row(&row.name, cells);
    }
    let marks = [('†', "† Inconclusive."), ('*', "* Some boots failed.")].into_iter();
    let used = marks.filter(|(mark, _)| figures.contains(*mark));
    let key = used.map(|(_, meaning)| meaning.into());
    table.lines().chain(key).chain(answer(overhead)).collect()
}

pub fn plot(overhead: &Overhead, machine: &str, mut notes: Vec<String>) -> Result<String> {
    let bar = |cell: &Cell| Bar {
        estimate: cell.estimate,
        is_pale: cell.status != Status::Ok,
        label: in_short(cell, ""),
    };
    let row = |row: &Row| bars::Row {
        name: row.name.clone(),
        bars: row.cells.iter().map(bar).collect(),
    };
    let mut cells = overhead.rows().flat_map(|row| &row.cells);
    if cells.any(|cell| cell.estimate.is_some() && cell.failed > 0) {
        notes.push("* Some runs failed.".into());
    }
    // The costliest first, which are also those to keep if there is no room for all.
    let cost = |row: &Row| {
        row.cells
            .first()
            .and_then(|it| it.estimate)
            .map_or(f64::MAX, |it| it.percent)
    };
    let mut tests = Vec::from_iter(&overhead.tests);
    tests.sort_by(|one, other| cost(other).total_cmp(&cost(one)));
    let bars = Bars {
        title: format!(
            "Extra time for the same work, against {}",
            overhead.baseline
        ),
        arms: overhead.arms.iter().map(String::as_str).collect(),
        rows: [&overhead.mean].into_iter().chain(tests).map(row).collect(),
        notes: [vec![bars::KEY.into()], notes].concat(),
    };
    bars.draw(machine)
}

pub fn opening(overhead: &Overhead) -> Markup {
    html! {
        @for (number, line) in answer(overhead).iter().enumerate() { p.answer[number == 0] { (line) } }
        p {
            "A mean depends on its tests. Those that do little but enter the kernel pay far more for the "
            "mitigations than applications do, and CPUs with hardware fixes leave wary little to win."
        }
    }
}

pub fn section(overhead: &Overhead, plot: &str, machine: Machine) -> Markup {
    html! {
        h2 { "Overhead" }
        (html::plot(plot))
        (table(overhead))
        p {
            "Overhead is extra time for the same work. Under each figure is its 95% interval, and the figure is "
            "inconclusive if that includes zero. The mean is over the " (overhead.tests_in_mean) " of "
            (overhead.tests.len()) " tests that every arm finished. "
            @match machine {
                _ if overhead.shared_boots => "Each boot gives one sample of each test.",
                Machine::Host => {
                    "Each sample follows a warm-up. An arm's samples may share one boot, and the intervals then "
                    "leave out what changes between boots."
                },
                Machine::Model => {
                    "Each sample has a boot and a seed of its own, and follows a warm-up. The intervals cover the "
                    "seeds. They leave out the model's error, and the luck of each kernel build's layout."
                },
                _ => "Each sample has a boot of its own, and follows a warm-up.",
            }
        }
    }
}
