//! Each method's time, by the size of the region and the density of the writes.

use std::collections::BTreeSet;

use anyhow::Result;

use super::figure;
use crate::experiments::checkpoints::{Results, Run};
use crate::report::parts::table::Table;
use crate::report::plot::lines::{Axis, Chart, Panel};
use crate::statistics::checkpoints::{Cell, PEERS, Round, finished};

const OTHER_TRACKERS: [&str; 4] = ["full", "compare", "pages", "marked"];

/// A row for each size.
fn cells(results: &Results) -> Option<Vec<Vec<Cell<'_>>>> {
    let speed = results.suite.speed.as_ref()?;
    let row = |kb| {
        Vec::from_iter(speed.writes_at(kb).into_iter().map(|writes| Cell {
            results,
            kb,
            writes,
        }))
    };
    Some(speed.sizes.iter().map(|size| row(size.kb)).collect())
}

fn size(kb: u32) -> String {
    match kb.trailing_zeros() {
        20.. => format!("{} GB", kb >> 20),
        10.. => format!("{} MB", kb >> 10),
        _ => format!("{kb} KB"),
    }
}

/// The default, and the peers that ran.
fn compared(cells: &[Cell<'_>], round: Round) -> Vec<&'static str> {
    let ran = |peer: &&str| cells.iter().any(|cell| cell.time(peer, round).is_some());
    ["default"]
        .into_iter()
        .chain(PEERS.into_iter().filter(ran))
        .collect()
}

pub fn absences(results: &Results) -> BTreeSet<String> {
    let lists = finished(results).filter_map(|(_, run)| match run {
        Run::Speed { absent, .. } => Some(absent),
        _ => None,
    });
    lists
        .flatten()
        .map(|(method, why)| format!("{method} did not run: {why}."))
        .collect()
}

pub fn table(results: &Results, round: Round) -> Option<Table> {
    let cells = cells(results)?.concat();
    let methods = [compared(&cells, round), OTHER_TRACKERS.into()].concat();
    let mut table = Table::new(
        "Size, writes",
        methods.iter().chain(&["Default over best peer"]),
    );
    for cell in cells {
        let times = methods.iter().map(|method| cell.time(method, round));
        let name = format!("{}, {}", size(cell.kb), cell.writes);
        table.row(name, times.chain([cell.ratio(round)]).map(figure));
    }
    Some(table)
}

pub fn plot(results: &Results, what: &str, round: Round, machine: &str) -> Option<Result<String>> {
    let rows = cells(results).filter(|rows| !rows.is_empty())?;
    let legend = compared(&rows.concat(), round);
    let panel = |row: &Vec<Cell<'_>>| {
        let line = |method: &&str| {
            let point = |cell: &Cell<'_>| Some((cell.writes as f64, cell.time(method, round)?));
            Vec::from_iter(row.iter().filter_map(point))
        };
        let lines = Vec::from_iter(legend.iter().map(line));
        let y = Axis::decades("Microseconds", lines.iter().flatten().map(|point| point.1));
        Panel::new(size(row[0].kb), y, lines)
    };
    let chart = Chart {
        title: &format!("The time of some writes and {what}"),
        x: Axis::decades(
            "Writes",
            rows.iter().flatten().map(|cell| cell.writes as f64),
        ),
        panels: rows
            .chunks(2)
            .map(|pair| pair.iter().map(panel).collect())
            .collect(),
        legend,
        dot: 3,
    };
    let note = "Lower is better. Each write is to a cache line of its own, and the last point writes them all.";
    Some(chart.draw(machine, &[note.into()]))
}
