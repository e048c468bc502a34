//! When a guard is up, as kernel/wary/guard.c has it.
//!
//! The kernel draws each guard's length at random, from this one to twice as long.

use super::rule::Settings;

const MOST_STRIKES: u32 = 18;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Guard {
    /// When it lapses or last did, in nanoseconds. Zero if it has never been up.
    until: u64,
    strikes: u32,
}

/// In shortest guards.
fn time_to_forget(strike: u32) -> u64 {
    (16 << (strike - 1)).max(200)
}

/// The doublings of a guard that returns `quiet` shortest guards after its lapse.
pub fn strikes_after(earlier: u32, mut quiet: u64) -> u32 {
    let mut strikes = earlier + 1;
    while strikes > 0 && quiet >= time_to_forget(strikes) {
        quiet -= time_to_forget(strikes);
        strikes -= 1;
    }
    strikes.min(MOST_STRIKES)
}

impl Guard {
    pub fn is_up(&self, time: u64) -> bool {
        time < self.until
    }

    /// Puts it up or prolongs it, and says whether it was down.
    pub fn raise(&mut self, settings: &Settings, time: u64) -> bool {
        let shortest = u64::from(settings.guard_ms) * 1_000_000;
        if shortest == 0 {
            return false;
        }
        let rises = !self.is_up(time);
        if rises && self.until > 0 {
            self.strikes = strikes_after(self.strikes, (time - self.until) / shortest);
        }
        self.until = time.saturating_add(shortest << self.strikes);
        rises
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: u64 = 1_000_000;

    /// The milliseconds for which a guard stays up, if it is raised after each of these quiet times.
    fn lengths(quiet_times: &[u64]) -> Vec<u64> {
        let mut guard = Guard::default();
        let length = |quiet: &u64| {
            let time = guard.until + quiet * MILLISECOND;
            assert!(guard.raise(&Settings::default(), time));
            (guard.until - time) / MILLISECOND
        };
        quiet_times.iter().map(length).collect()
    }

    #[test]
    fn a_guard_doubles_at_each_return_and_forgets_in_quiet_times() {
        assert_eq!(lengths(&[1, 1, 1, 1]), [8, 16, 32, 64]);
        assert_eq!(lengths(&[1, 1599, 1600, 3200]), [8, 16, 16, 8]);
        assert_eq!(lengths(&[1; 20])[19], 8 << MOST_STRIKES);
    }

    #[test]
    fn rare_alarms_keep_a_service_unguarded_for_most_of_a_year() {
        for seconds in [2, 60, 3600] {
            let lengths = lengths(&vec![seconds * 1000; 1000]);
            assert!(lengths.iter().sum::<u64>() < 1000 * seconds * 1000 / 100);
        }
    }
}
