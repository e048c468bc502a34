//! The arithmetic of kernel/wary/rule.c. A test holds the two to the same answers.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

pub const L1_MISS: usize = 0;
pub const L2_MISS: usize = 1;
pub const LLC_MISS: usize = 2;
pub const TLB_WALK: usize = 3;
pub const L2_WRITEBACK: usize = 4;
pub const L2_FILL: usize = 5;
pub const BASIC_EVENTS: usize = 4;
pub const EVENTS: usize = 6;

pub const PHI_UNIT: u64 = 1000;
/// Scores and weights are kept in eighths of a point.
pub const POINT: u32 = 8;
pub const SCORE_MAX: u32 = 1_000_000 * POINT;
/// For this many cycles after its exec, a thread is starting up.
pub const STARTUP: u64 = 1 << 24;
const RATE_SHIFT: u32 = 20;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    /// The thesis's.
    Ratios,
    Surplus,
    /// A guard on what `Surplus` finds, and a verdict only on timed accesses.
    Timers,
}

/// What a trip of the branch monitor may lead to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BranchUse {
    #[default]
    Off,
    Guard,
    /// A guard, and points toward a verdict.
    Verdict,
}

/// Each field is the file of that name in /sys/kernel/wary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub rule: Kind,
    pub phi1: u32,
    pub phi2: u32,
    pub phi3: u32,
    pub phi4: u32,
    pub phi5: u32,
    pub min_events: u32,
    pub surplus_unit: u32,
    pub walk_floor: u32,
    pub max_weight: u32,
    pub alpha: u32,
    pub beta: u32,
    pub gamma: u32,
    pub window: u32,
    pub window_max: u32,
    /// The first release had none.
    #[serde(default = "default_guard_ms")]
    pub guard_ms: u32,
    #[serde(default)]
    pub branch: BranchUse,
}

const fn default_guard_ms() -> u32 {
    8
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            rule: Kind::Timers,
            phi1: 900,
            phi2: 900,
            phi3: 500,
            phi4: 900,
            phi5: 50,
            min_events: 100,
            surplus_unit: 100,
            walk_floor: 2000,
            max_weight: 17,
            alpha: 1,
            beta: 1,
            gamma: 100,
            window: 1 << 20,
            window_max: 0,
            guard_ms: default_guard_ms(),
            branch: BranchUse::Off,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub cycles: u64,
    pub events: [u64; EVENTS],
    /// The timed accesses that the kernel's census saw.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub timed: u64,
    /// Of the branch monitor.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub trips: u64,
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde's signature")]
fn is_zero(count: &u64) -> bool {
    *count == 0
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Reason {
    Direct,
    Indirect,
    Branch,
}

/// What a window that fires is evidence of, and the eighths of alpha that it adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Finding {
    pub reason: Reason,
    pub weight: u32,
}

/// What the length of a thread's next window depends on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pace {
    length: u32,
    rates: [u32; BASIC_EVENTS],
}

impl Window {
    /// Interrupts skid: one that is a little early still ends the window.
    pub fn fills(&self, length: u32) -> bool {
        self.cycles >= u64::from(length - length / 16)
    }
}

impl AddAssign for Window {
    fn add_assign(&mut self, other: Self) {
        self.cycles += other.cycles;
        self.timed += other.timed;
        self.trips += other.trips;
        for (own, more) in self.events.iter_mut().zip(other.events) {
            *own += more;
        }
    }
}

fn above(part: u64, whole: u64, phi: u32) -> bool {
    part * PHI_UNIT > whole * u64::from(phi)
}

fn below(part: u64, whole: u64, phi: u32) -> bool {
    part * PHI_UNIT < whole * u64::from(phi)
}

impl Settings {
    pub fn classify(&self, window: &Window) -> Option<Finding> {
        match self.rule {
            Kind::Ratios => self.by_ratios(window),
            Kind::Surplus | Kind::Timers => self.by_surplus(window),
        }
    }

    /// Whether a window, with what `classify` found in it, calls for a guard.
    pub fn alarms(&self, window: &Window, finding: Option<Finding>) -> bool {
        self.rule == Kind::Timers && (window.timed > 0 || finding.is_some())
    }

    /// What counts toward a verdict. Under `Timers`, the finding only names its kind.
    pub fn evidence(&self, window: &Window, finding: Option<Finding>) -> Option<Finding> {
        match self.rule {
            Kind::Ratios | Kind::Surplus => finding,
            Kind::Timers => (window.timed > 0).then(|| Finding {
                reason: finding.map_or(Reason::Direct, |it| it.reason),
                weight: window.timed.min(self.max_weight.into()) as u32 * POINT,
            }),
        }
    }

    /// The kernel raises this guard at the trip itself, under any rule.
    pub fn trips_alarm(&self, window: &Window) -> bool {
        self.branch != BranchUse::Off && window.trips > 0
    }

    /// Trips are evidence in a window that has no other.
    pub fn add_trips(&self, window: &Window, evidence: Option<Finding>) -> Option<Finding> {
        let counts = self.branch == BranchUse::Verdict && window.trips > 0;
        evidence.or(counts.then(|| Finding {
            reason: Reason::Branch,
            weight: window.trips.min(self.max_weight.into()) as u32 * POINT,
        }))
    }

    fn by_surplus(&self, window: &Window) -> Option<Finding> {
        let events = &window.events;
        let spans = (window.cycles >> RATE_SHIFT).max(1);
        let by_walks = (events[TLB_WALK] * PHI_UNIT).checked_div(self.phi5.into());
        let by_misses = events[L2_MISS] * u64::from(self.phi4) / PHI_UNIT;
        let misses = events[LLC_MISS].saturating_sub(by_walks.unwrap_or(u64::MAX));
        let walks = events[TLB_WALK].saturating_sub(by_misses + spans * u64::from(self.walk_floor));
        let (surplus, by_ratios) = (misses.max(walks), self.by_ratios(window));
        if surplus == 0 || surplus < spans * u64::from(self.min_events) {
            return by_ratios;
        }
        let weight = surplus * u64::from(POINT) / u64::from(self.surplus_unit);
        let least = by_ratios.map_or(1, |finding| finding.weight);
        Some(Finding {
            reason: if misses >= walks {
                Reason::Direct
            } else {
                Reason::Indirect
            },
            weight: weight.clamp(least.into(), (self.max_weight * POINT).into()) as u32,
        })
    }

    /// The window as it counts against a process that has huge pages.
    pub fn excuse_huge(&self, mut window: Window) -> Window {
        let events = &mut window.events;
        if self.rule == Kind::Surplus && !above(events[LLC_MISS], events[L1_MISS], self.phi2) {
            events[LLC_MISS] = 0;
        }
        window
    }

    /// The window as it counts against a thread that is starting up.
    pub fn excuse_startup(&self, mut window: Window) -> Window {
        let events = &mut window.events;
        if self.rule != Kind::Ratios && 4 * events[LLC_MISS] < events[L1_MISS] {
            events[LLC_MISS] = 0;
        }
        Window { trips: 0, ..window }
    }

    /// The window that a thread's exit leaves unfinished, before `discount_start`.
    pub fn excuse_rest(&self, mut rest: Window) -> Window {
        let events = &mut rest.events;
        if self.rule == Kind::Timers && 3 * events[LLC_MISS] <= 2 * events[L1_MISS] {
            events[LLC_MISS] = 0;
        }
        rest
    }

    /// A thread's first window, or the one that its exit leaves unfinished, as it counts.
    pub fn discount_start(&self, mut rest: Window) -> Window {
        let events = &mut rest.events;
        if self.rule != Kind::Ratios && 3 * events[LLC_MISS] > 2 * events[L1_MISS] {
            let explained = events[TLB_WALK] + 4 * u64::from(self.min_events);
            events[LLC_MISS] = events[LLC_MISS].saturating_sub(explained);
            events[TLB_WALK] = 0;
        }
        rest
    }

    fn by_ratios(&self, Window { events, .. }: &Window) -> Option<Finding> {
        let (misses, walks) = (events[L1_MISS], events[TLB_WALK]);
        let enough = |count| count >= u64::from(self.min_events);
        let is_direct = enough(misses)
            && above(events[L2_MISS], misses, self.phi1)
            && above(events[LLC_MISS], misses, self.phi2)
            && (events[L2_FILL] == 0 || below(events[L2_WRITEBACK], events[L2_FILL], self.phi3))
            && below(walks, misses, self.phi5);
        let reason = if is_direct {
            Reason::Direct
        } else if enough(walks) && above(walks, misses, self.phi4) {
            Reason::Indirect
        } else {
            return None;
        };
        Some(Finding {
            reason,
            weight: POINT,
        })
    }

    /// Adds a window to a score, and says whether that is a verdict.
    pub fn score(&self, score: &mut u32, finding: Option<Finding>) -> bool {
        *score = match finding {
            Some(Finding { weight, .. }) => {
                let gain = self.alpha.saturating_mul(weight);
                score.saturating_add(gain).min(SCORE_MAX)
            }
            None if self.rule != Kind::Ratios => score.saturating_sub(self.beta * POINT / 4),
            None => score.saturating_sub(self.beta * POINT),
        };
        finding.is_some() && *score >= self.gamma * POINT
    }

    pub fn length(&self, pace: &Pace) -> u32 {
        pace.length.min(self.window_max).max(self.window)
    }

    /// Sets the length of the window that follows this one.
    pub fn adapt(&self, pace: &mut Pace, window: &Window, score: u32) {
        if self.window_max == 0 {
            return;
        }
        let rate = |event: usize| ((window.events[event] << RATE_SHIFT) / window.cycles) as u32;
        let rates = std::array::from_fn(rate);
        let differ =
            |(&one, other): (&u32, u32)| one.abs_diff(other) > one.max(other) / 4 + self.min_events;
        let length = match (score, rates.iter().zip(pace.rates).any(differ)) {
            (1.., _) => 0,
            (0, true) => self.length(pace) / 2,
            (0, false) => self.length(pace) * 2,
        };
        *pace = Pace { length, rates };
    }
}
