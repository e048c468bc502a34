//! Confusion matrices, in rows.

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::{BLUE, Canvas, FAINT, Frame, INK, ORANGE, Point, WIDTH};
use crate::formats::results::Label;
use crate::statistics::Confusion;

const KEY: &str =
    "Rows: what was started. Columns: the answer. Blue is right, and orange is wrong.";
const GUARD_KEY: &str = "Guarded: a guard went up at some time, but no verdict came.";
/// The room above a matrix, for its caption and its columns' names.
const HEAD: i32 = 62;
const GAP: i32 = 12;
/// The room to the right of a single matrix, for its failures.
const MARGIN: i32 = 110;

/// A matrix and its caption.
pub type Matrix = (String, Confusion);

fn columns((_, confusion): &Matrix) -> i32 {
    confusion.row(Label::Benign).len() as i32
}

pub fn draw(
    title: &str,
    machine: &str,
    rows: &[Vec<Matrix>],
    note: Option<String>,
) -> Result<String> {
    let (left, right, height, size) = match rows.iter().flatten().count() {
        1 => (160, MARGIN, 60, 19),
        _ => (106, 0, 30, 14),
    };
    let pitch = HEAD + 3 * height + 8;
    let has_guards = rows.iter().flatten().any(|it| columns(it) > 3);
    let keys = [KEY].into_iter().chain(has_guards.then_some(GUARD_KEY));
    let frame = Frame {
        title,
        machine,
        legend: &[],
        notes: &Vec::from_iter(keys.map(String::from).chain(note)),
    };
    frame.draw(pitch * rows.len() as i32, |canvas, top| {
        for (row, matrices) in (0..).zip(rows) {
            let (mut x, y) = (left, top + row * pitch + HEAD);
            let room = WIDTH - left - right - GAP * matrices.len() as i32;
            let width = room / matrices.iter().map(columns).sum::<i32>().max(1);
            for (row, started) in (0..).zip(Label::ALL) {
                let name = match started {
                    Label::Benign => "benign".into(),
                    probe => format!("{probe} probe"),
                };
                let middle = y + row * height + height / 2;
                canvas.text(&name, (left - 8, middle), size, HPos::Right)?;
            }
            for matrix @ (caption, confusion) in matrices {
                let whole = width * columns(matrix);
                canvas.text(caption, (x + whole / 2, y - 42), size, HPos::Center)?;
                paint(canvas, confusion, (x, y), (width, height), size - 1)?;
                x += whole + GAP;
            }
        }
        Ok(())
    })
}

fn paint(
    canvas: &Canvas,
    confusion: &Confusion,
    (left, top): Point,
    (width, height): Point,
    size: i32,
) -> Result<()> {
    for (row, started) in (0..).zip(Label::ALL) {
        let (y, finished) = (top + row * height, confusion.finished(started));
        let (mut x, middle) = (left, y + height / 2);
        for cell in confusion.row(started) {
            let (centre, corners) = (x + width / 2, [(x, y), (x + width, y + height)]);
            if row == 0 {
                canvas.text(cell.name, (centre, top - 14), size, HPos::Center)?;
            }
            if cell.count > 0 {
                let strength = 0.2 + 0.35 * cell.count as f64 / finished as f64;
                let colour = match cell.is_right {
                    Some(true) => BLUE.mix(strength),
                    Some(false) => ORANGE.mix(strength),
                    None => INK.mix(strength / 2.0),
                };
                canvas.rectangle(corners, colour.filled())?;
            }
            canvas.rectangle(corners, FAINT)?;
            let count = cell.count.to_string();
            canvas.text(&count, (centre, middle), height / 3 + 9, HPos::Center)?;
            x += width;
        }
        if confusion.failed(started) > 0 {
            let note = format!("{} failed", confusion.failed(started));
            canvas.text(&note, (x + GAP, middle), size, HPos::Left)?;
        }
    }
    Ok(())
}
