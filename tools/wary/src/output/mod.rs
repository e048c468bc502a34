//! Standard output and error, tables, JSON and new files.

mod new_file;
pub mod summary;

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};

use anyhow::Result;
use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};
use wary_pmu::energy::Joules;

pub use self::new_file::{NewFile, folder_of};

/// Rises when a field of any JSON output changes its meaning or goes.
const FORMAT: u32 = 1;

/// When its reader leaves, as `head` does, a command still does its work and keeps its status.
pub struct Stdout;

fn unless_unread<T>(result: io::Result<T>, instead: T) -> io::Result<T> {
    result.or_else(|error| match error.kind() {
        ErrorKind::BrokenPipe => Ok(instead),
        kind => Err(io::Error::new(
            kind,
            format!("cannot write standard output: {error}"),
        )),
    })
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_unread(io::stdout().write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_unread(io::stdout().flush(), ())
    }
}

/// A line on standard error. If that fails, there is nowhere to say so.
pub fn note(text: impl Display) {
    let _ = io::stderr().write_all(format!("wary: {text}\n").as_bytes());
}

pub fn energy(joules: Joules) -> String {
    let memory = joules
        .memory
        .map(|it| format!(", and {it:.2} J in its memory"));
    format!(
        "The whole machine used {:.2} J in its CPUs{}.",
        joules.package,
        memory.unwrap_or_default()
    )
}

/// One object on one line.
pub fn json(out: &mut impl Write, body: &impl Serialize) -> Result<()> {
    #[derive(Serialize)]
    struct Versioned<T> {
        format: u32,
        #[serde(flatten)]
        body: T,
    }
    let mut out = BufWriter::new(out);
    json_line(
        &mut out,
        &Versioned {
            format: FORMAT,
            body,
        },
    )?;
    Ok(out.flush()?)
}

pub fn json_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut Serializer::with_formatter(&mut *out, Harmless))?;
    writeln!(out)
}

/// JSON lets through the controls above ASCII's, and those of writing direction, which terminals obey.
struct Harmless;

impl Formatter for Harmless {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.bytes().all(|byte| byte < 0x7f) {
            return out.write_all(text.as_bytes());
        }
        text.chars()
            .try_for_each(|character| match u32::from(character) {
                code @ (0x7f..=0x9f | 0x2028..=0x202e | 0x2066..=0x2069) => {
                    write!(out, "\\u{code:04x}")
                }
                _ => write!(out, "{character}"),
            })
    }
}

/// Pads every column but the last. It goes through the rows twice, and keeps none.
pub fn table<const N: usize>(
    out: &mut impl Write,
    rows: impl IntoIterator<Item = [String; N], IntoIter: Clone>,
) -> Result<()> {
    let (rows, mut widths, mut out) = (rows.into_iter(), [0; N], BufWriter::new(out));
    for row in rows.clone() {
        for (width, cell) in widths.iter_mut().zip(&row[..N - 1]) {
            *width = cell.chars().count().max(*width);
        }
    }
    for row in rows {
        let cells = row.iter().zip(widths);
        let line = String::from_iter(cells.map(|(cell, width)| format!("{cell:width$}  ")));
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(out.flush()?)
}
