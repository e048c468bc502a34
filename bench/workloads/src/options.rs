//! A probe's command line.

use clap::{Parser, ValueEnum, value_parser};

use crate::cover::Cover;
use crate::spread::Spread;
use crate::threads::Wait;
use crate::timing::Timer;

#[derive(Clone, Copy, ValueEnum)]
pub enum Kind {
    /// Flush shared lines, and time their loads
    FlushReload,
    /// Time the flushes themselves
    FlushFlush,
    /// Fill a cache set, and time its refilling
    PrimeProbe,
    /// The same, with memory that also thrashes one set of the TLB
    PrimeProbeOrdered,
    /// Empty a cache set, and time the victim
    EvictTime,
    /// Prime+Probe by page walks
    XlateProbe,
    /// Evict+Time by page walks
    XlateTime,
    /// The receiver alone: a page for each value, and a vote
    MeltdownReceiver,
    /// The receiver alone: eight values to a page, until one leads
    SpectreReceiver,
    /// The receiver alone: a page for each value, and the first hit
    ForeshadowReceiver,
}

#[derive(Parser)]
pub struct Options {
    /// How to read the planted secret
    #[arg(required = true)]
    pub(crate) probe: Option<Kind>,
    /// The secret's length [default: 2048 for the probes that flush, else 256]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1 << 20))]
    pub(crate) bytes: Option<u32>,
    /// Keep the probe and its victim on this CPU
    #[arg(long, value_name = "N")]
    pub(crate) cpu: Option<usize>,
    /// Add a thread that spins on this CPU and makes no system call
    #[arg(long, value_name = "CPU")]
    pub(crate) sibling: Option<usize>,
    /// Wait for a line on standard input before probing
    #[arg(long, value_name = "HOW")]
    pub(crate) wait: Option<Wait>,
    /// Spin for this long before probing
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(crate) idle_ms: u32,
    /// Read the secret again and again, until killed
    #[arg(long)]
    pub(crate) forever: bool,
    /// A control: the victim never uses its secret, so only chance recovers any
    #[arg(long)]
    pub(crate) idle_victim: bool,
    /// For flush-reload: the victim uses a byte at most this often, and the probe keeps looking
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(crate) victim_us: u32,
    /// Print when each correct byte was read, in nanoseconds of the monotonic clock
    #[arg(long, conflicts_with_all = ["forever", "spread"])]
    pub(crate) times: bool,
    #[command(flatten)]
    pub(crate) timer: Timer,
    #[command(flatten)]
    pub cover: Cover,
    #[command(flatten)]
    pub(crate) spread: Spread,
    /// Hide in this program's own thread, for a tenth of the time. It is ended when the secret is read
    #[arg(last = true, value_name = "PROGRAM", conflicts_with_all = ["cover", "spread", "sibling", "wait"])]
    pub inside: Vec<String>,
}
