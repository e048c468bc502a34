//! The trace format: a header and then records, each a line of JSON.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use flate2::bufread::MultiGzDecoder;
use serde::{Deserialize, Serialize};

use super::rule::{Reason, Settings, Window};
use crate::text::printable;

pub const FORMAT: u32 = 1;
/// Ten times the longest that is written.
const LONGEST_LINE: u64 = 4096;
/// Of a name or a value, which a replay may have to remember. The kernel's names have 15 bytes.
pub const LONGEST_TEXT: usize = 128;
/// Sixty-four times the longest window.
const LARGEST_COUNT: u64 = 1 << 36;
/// It is no byte that text starts with.
const GZIP_START: u8 = 0x1f;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is empty")]
    Empty,
    #[error("it does not start with the header of a wary trace: {0}")]
    Foreign(String),
    #[error("it has format {0}, and this tool reads format {FORMAT}")]
    Format(u32),
    #[error("line {line} has a setting that is out of range")]
    Setting { line: u64 },
    #[error("line {line} has a count that no window could reach")]
    Count { line: u64 },
    #[error("line {line} is over {LONGEST_LINE} bytes long")]
    LongLine { line: u64 },
    #[error("line {line} has a name or a value of over {LONGEST_TEXT} bytes")]
    LongText { line: u64 },
    #[error("line {line} is damaged: {cause}")]
    Damaged { line: u64, cause: String },
    /// As a full disk leaves it. Every record before this was whole, and none follows.
    #[error("it ends in the middle of line {line}")]
    Cut { line: u64 },
    #[error("line {line}")]
    Unreadable { line: u64, source: io::Error },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    pub source: Source,
    pub cpu: String,
    /// How many of a window's events were counted. The others are zero.
    pub events: usize,
    pub settings: Settings,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Kernel,
    Scan,
}

/// Times are nanoseconds of the monotonic clock.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Record {
    Window(Counts),
    /// With the unfinished window.
    ThreadExit(Counts),
    Fork {
        time: u64,
        pid: u32,
        tid: u32,
        child_pid: u32,
        child_tid: u32,
    },
    ProcessExit {
        time: u64,
        pid: u32,
        heir: Option<u32>,
    },
    /// An exec whose level was granted.
    Forget {
        time: u64,
        pid: u32,
        tid: u32,
    },
    /// The kernel's own.
    Verdict(Verdict),
    Guard(GuardChange),
    Setting(Change),
    Lost {
        count: u64,
    },
}

/// A file of /sys/kernel/wary has a new value from this time on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub time: u64,
    pub name: String,
    pub value: String,
}

impl Record {
    pub fn time(&self) -> Option<u64> {
        match *self {
            Self::Window(Counts { time, .. })
            | Self::ThreadExit(Counts { time, .. })
            | Self::Fork { time, .. }
            | Self::ProcessExit { time, .. }
            | Self::Forget { time, .. }
            | Self::Verdict(Verdict { time, .. })
            | Self::Guard(GuardChange { time, .. })
            | Self::Setting(Change { time, .. }) => Some(time),
            Self::Lost { .. } => None,
        }
    }
}

/// A thread's name as a trace keeps it: in any script, but with `?` for a control character.
pub fn command(name: &[u8]) -> String {
    String::from_utf8_lossy(name).replace(char::is_control, "?")
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub time: u64,
    pub pid: u32,
    pub tid: u32,
    #[serde(flatten)]
    pub window: Window,
    /// Whether the process had huge pages.
    pub huge: bool,
    /// Whether the window began soon after the thread's exec.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub starting: bool,
    /// Whether it is the first since the thread's fork or exec.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub first: bool,
    /// Whether it ended under one of the kernel's guards.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub guarded: bool,
    /// The kernel's, after this window.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<u32>,
    pub command: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub time: u64,
    pub pid: u32,
    pub reason: Reason,
    pub command: String,
}

/// One of the kernel's guards has gone up or lapsed, on every CPU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GuardChange {
    pub time: u64,
    pub pid: u32,
    pub up: bool,
    pub command: String,
}

/// Reads a trace, plain or gzipped, and holds one line at a time. It ends after an error.
pub struct Reader<'a> {
    input: Box<dyn BufRead + 'a>,
    text: Vec<u8>,
    line: u64,
}

impl<'a> Reader<'a> {
    pub fn open(mut input: impl BufRead + 'a) -> Result<(Header, Self), Error> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let start = input
            .fill_buf()
            .map_err(|source| Error::Unreadable { line: 1, source })?;
        let input: Box<dyn BufRead> = match start {
            [GZIP_START, ..] => Box::new(BufReader::new(MultiGzDecoder::new(input))),
            _ => Box::new(input),
        };
        let mut reader = Self {
            input,
            text: Vec::new(),
            line: 0,
        };
        let text = reader.next_line()?.ok_or(Error::Empty)?;
        let foreign = |error: serde_json::Error| Error::Foreign(printable(error.to_string()));
        let Version { format } = serde_json::from_slice(text).map_err(foreign)?;
        if format != FORMAT {
            return Err(Error::Format(format));
        }
        let header: Header = serde_json::from_slice(text).map_err(foreign)?;
        match header.settings.are_in_range() {
            true => Ok((header, reader)),
            false => Err(Error::Setting { line: reader.line }),
        }
    }

    fn next_line(&mut self) -> Result<Option<&[u8]>, Error> {
        loop {
            self.text.clear();
            self.line += 1;
            let line = self.line;
            match (&mut self.input)
                .take(LONGEST_LINE)
                .read_until(b'\n', &mut self.text)
            {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                    return Err(Error::Cut { line });
                }
                Err(source) => return Err(Error::Unreadable { line, source }),
                Ok(0) => return Ok(None),
                Ok(length) if length as u64 == LONGEST_LINE => {
                    return Err(Error::LongLine { line });
                }
                Ok(_) if self.text.trim_ascii().is_empty() => {}
                Ok(_) => {
                    let text = self.text.strip_prefix("\u{feff}".as_bytes());
                    return Ok(Some(text.unwrap_or(&self.text)));
                }
            }
        }
    }

    fn next_record(&mut self) -> Result<Option<Record>, Error> {
        let record = self.next_line()?.map(serde_json::from_slice).transpose();
        let line = self.line;
        let record = record.map_err(|error| match self.text.ends_with(b"\n") {
            true => Error::Damaged {
                line,
                cause: printable(error.to_string()),
            },
            false => Error::Cut { line },
        })?;
        let length = match &record {
            Some(Record::Window(counts) | Record::ThreadExit(counts)) => {
                is_reachable(&counts.window)
                    .then_some(counts.command.len())
                    .ok_or(Error::Count { line })?
            }
            Some(Record::Verdict(verdict)) => verdict.command.len(),
            Some(Record::Guard(guard)) => guard.command.len(),
            Some(Record::Setting(Change { name, value, .. })) => {
                Settings::default()
                    .with([(name, value)])
                    .map_err(|_| Error::Setting { line })?;
                name.len().max(value.len())
            }
            _ => 0,
        };
        (length <= LONGEST_TEXT)
            .then_some(record)
            .ok_or(Error::LongText { line })
    }
}

/// Joined windows then stay far from overflow.
fn is_reachable(window: &Window) -> bool {
    let mut counts = window
        .events
        .into_iter()
        .chain([window.timed, window.trips]);
    window.cycles <= LARGEST_COUNT && counts.all(|count| count <= (window.cycles + 1024) * 64)
}

impl Iterator for Reader<'_> {
    type Item = Result<Record, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let record = self.next_record();
        (record.inspect_err(|_| self.input = Box::new(io::empty()))).transpose()
    }
}
