//! Test loads for the detector.
//!
//! A probe plants random bytes in a victim that it starts, and reads them back
//! through the caches. It touches only its own memory and what it shares with
//! that victim. It does no work that the reading does not need, unless it is
//! asked for cover.
//!
//! A load must not know the detector's rule, its settings or its own score, so that it does the
//! same on every kernel.

mod cache_set;
pub mod chase;
pub mod cover;
mod eviction;
mod flushing;
mod memory;
mod options;
mod spread;
pub mod threads;
mod timing;
mod victim;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use cache_set::{CacheSet, Timed};
use eviction::Medium;
use flushing::{Flushing, Receiver};
use options::Kind;
pub use options::Options;
use threads::Wait;
pub use timing::now;
pub use victim::Victim;

/// The lab puts this in every guest.
const GUEST_MARK: &str = "/etc/wary-guest";
/// The variable that hands a probe's arguments to the program that hides it, one on each line.
pub const HIDDEN_ARGUMENTS: &str = "WARY_HIDDEN_PROBE";

/// A way to learn what the victim did. It never sees the secret.
trait Probe: Send {
    fn read_byte(&mut self, victim: &Victim, index: usize) -> Result<Option<u8>>;
}

enum Channel {
    Lines(Receiver),
    Set(Medium, Timed),
}

fn channel(options: &Options) -> Result<Channel> {
    Ok(match options.probe.context("name a probe")? {
        Kind::FlushReload => Channel::Lines(Receiver::Reload),
        Kind::FlushFlush => Channel::Lines(Receiver::Flush),
        Kind::MeltdownReceiver => Channel::Lines(Receiver::Meltdown),
        Kind::SpectreReceiver => Channel::Lines(Receiver::Spectre),
        Kind::ForeshadowReceiver => Channel::Lines(Receiver::Foreshadow),
        Kind::PrimeProbe => Channel::Set(Medium::Loads, Timed::Refill),
        Kind::PrimeProbeOrdered => Channel::Set(Medium::OrderedLoads, Timed::Refill),
        Kind::EvictTime => Channel::Set(Medium::Loads, Timed::Victim),
        Kind::XlateProbe => Channel::Set(Medium::Walks, Timed::Refill),
        Kind::XlateTime => Channel::Set(Medium::Walks, Timed::Victim),
    })
}

/// Plants a secret in a new victim.
///
/// # Safety
/// It forks, so the process must have one thread.
pub unsafe fn start(options: &Options) -> Result<Victim> {
    ensure!(
        Path::new(GUEST_MARK).exists(),
        "probes run only in the lab's guests: use `wary-lab vm --with wary-load`"
    );
    options.cpu.map(threads::pin).transpose()?;
    let (habit, default_bytes) = match channel(options)? {
        Channel::Lines(receiver) => (receiver.habit(), 2048),
        Channel::Set(..) => (cache_set::HABIT, 256),
    };
    let mut secret = vec![0; options.bytes.unwrap_or(default_bytes) as usize];
    File::open("/dev/urandom")?.read_exact(&mut secret)?;
    let habit = match options.idle_victim {
        true => |_: &[u8], _| None,
        false => habit,
    };
    let interval = Duration::from_micros(options.victim_us.into());
    // SAFETY: the caller's promise.
    let victim = unsafe { Victim::start(secret, habit, interval) }?;

    options.timer.take_up();
    let sibling = options.sibling.map(threads::start_sibling).transpose()?;
    let sibling = sibling.map_or(String::new(), |tid| format!(" sibling={tid}"));
    println!("ready pid={} victim={}{sibling}", process::id(), victim.pid);
    options.wait.map(Wait::for_a_line).transpose()?;
    Ok(victim)
}

/// Prints when it began, and how much it read correctly.
pub fn read_secret(options: &Options, victim: &Victim) -> Result<()> {
    let idle_until = now() + u64::from(options.idle_ms) * 1_000_000;
    while now() < idle_until {
        threads::spin_briefly();
    }
    let started = now();
    let mut probe: Box<dyn Probe> = match channel(options)? {
        Channel::Lines(receiver) => Box::new(Flushing::prepare(receiver, victim)?),
        Channel::Set(medium, timed) => Box::new(CacheSet::prepare(medium, timed, victim)?),
    };
    let mut times = Vec::new();
    let mut read = |index| {
        let correct = victim.holds(index, probe.read_byte(victim, index)?);
        times.extend((correct && options.times).then(|| now().to_string()));
        Ok(correct)
    };
    let recovered = loop {
        let recovered = options.spread.count(victim.secret_length(), &mut read)?;
        if !options.forever {
            break recovered;
        }
    };
    // A program that hides the probe may have left its own line unfinished.
    let lead = if cover::is_hidden() { "\n" } else { "" };
    println!("{lead}started={started}");
    if options.times {
        println!("times={}", times.join(","));
    }
    println!("recovered={recovered} bytes={}", victim.secret_length());
    Ok(())
}
