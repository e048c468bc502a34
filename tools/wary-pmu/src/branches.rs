//! The branch monitoring events that trip on a chain of borrowed code.
//!
//! They are those that the kernel's detector opens, in arch/x86/events/branch.

use std::io;

use perf_event::Builder;
use perf_event::events::Dynamic;

/// An event's name, and its terms.
type Setting = (&'static str, &'static [(&'static str, u64)]);

/// Every term needs a value.
const UNUSED: [(&str, u64); 5] = [
    ("mispred_evt_cnt", 0),
    ("window_cnt_sel", 0),
    ("cnt_and_mode", 0),
    ("lbr_freeze", 0),
    ("guest_disable", 0),
];
const SPAN: &[(&str, u64)] = &[("threshold", 30), ("window_size", 300)];
const RUN: &[(&str, u64)] = &[
    ("threshold", 8),
    ("window_size", 1023),
    ("mispred_evt_cnt", 1),
];
const PMUS: [(&str, &[Setting]); 2] = [
    ("intel_bm", &[("branch-misp", RUN)]),
    (
        "wary_bm",
        &[("ret-misp", SPAN), ("indirect-branch-misp", SPAN)],
    ),
];

#[derive(Clone)]
pub struct ChainEvents {
    pub pmu: &'static str,
    events: Vec<Dynamic>,
}

fn event(pmu: &str, (name, terms): Setting) -> io::Result<Dynamic> {
    let mut builder = Dynamic::builder(pmu)?;
    for &(term, value) in UNUSED.iter().chain(terms) {
        builder.field(term, value)?;
    }
    builder.event(name)?.field("exact", 1)?;
    builder.build().map_err(io::Error::other)
}

impl ChainEvents {
    pub fn find() -> io::Result<Self> {
        let of = |(pmu, settings): (_, &[Setting])| {
            let events = settings.iter().map(|&setting| event(pmu, setting).ok());
            let events = events.collect::<Option<_>>()?;
            Some(Self { pmu, events })
        };
        PMUS.into_iter().find_map(of).ok_or_else(|| {
            io::Error::other("this needs wary's kernel, and a CPU that counts mispredicted returns")
        })
    }

    /// For the calling thread, and enabled. One that does not fit reads as empty.
    pub fn builders(&self) -> impl Iterator<Item = Builder<'static>> {
        self.events.iter().map(|&event| {
            let mut builder = Builder::new(event);
            builder.pinned(true).enabled(true).exclude_guest(true);
            builder
        })
    }
}
