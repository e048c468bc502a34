//! The cost targets in whole time. Cache stalls depend on where a process and its
//! kernel objects land, so this is an estimate from many processes, with an error.

use anyhow::Result;
use wary_rig::{Boot, Machine};
use wary_tests::counts::Survey;

const PROCESSES: usize = 16;
/// Each operation, and how many one process times.
const WORK: [(&str, u32); 5] = [
    ("getppid", 400),
    ("read", 400),
    ("signal", 100),
    ("fault", 200),
    ("pipe", 100),
];

/// A mean and its standard error.
#[derive(Clone, Copy)]
struct Estimate {
    value: f64,
    error: f64,
}

impl Estimate {
    fn of(samples: &[f64]) -> Self {
        let count = samples.len() as f64;
        let value = samples.iter().sum::<f64>() / count;
        let squares: f64 = samples.iter().map(|sample| (sample - value).powi(2)).sum();
        let error = (squares / (count - 1.0) / count).sqrt();
        Self { value, error }
    }

    /// What this has over `base`, in percent of `whole`.
    fn over(self, base: Self, whole: f64) -> Self {
        Self {
            value: 100.0 * (self.value - base.value) / whole,
            error: 100.0 * self.error.hypot(base.error) / whole,
        }
    }

    fn surely_exceeds(self, limit: f64) -> bool {
        self.value - 3.0 * self.error > limit
    }
}

/// The cycles of each operation, under each wrapper.
fn time<const N: usize>(boot: Boot, wrappers: [&str; N]) -> Result<[[Estimate; 5]; N]> {
    let commands = wrappers.map(|wrapper| {
        WORK.map(|(name, times)| {
            let one = format!("wary-counts {name} {times}");
            let all = format!("for _ in $(seq {PROCESSES}); do {one}; done");
            format!("{wrapper} sh -ec '{all}' | tr -d '\\n'; echo")
        })
    });
    let survey = Survey::of_commands(boot, commands.as_flattened())?;
    let estimate = |command: String| {
        let samples = survey.samples(&command);
        assert_eq!(samples.len(), PROCESSES, "{command}");
        Estimate::of(&Vec::from_iter(samples.iter().map(|c| c["cycles"])))
    };
    Ok(commands.map(|commands| commands.map(estimate)))
}

#[test]
#[ignore = "slow: times hundreds of processes"]
fn no_target_is_missed_by_more_than_the_error() -> Result<()> {
    let boot = |arm| Boot::new(arm, Machine::Model);
    let ([off], [stock]) = (time(boot("off"), [""])?, time(boot("stock"), [""])?);
    for monitor in ["off", "direct", "perf"] {
        let boot = boot("wary-idle").append(format!("wary.monitor={monitor}"));
        let [trusted, isolated] = time(boot, ["", "wary run --level isolated --"])?;
        for (n, (name, _)) in WORK.into_iter().enumerate() {
            let kept = trusted[n].over(off[n], stock[n].value - off[n].value);
            let added = isolated[n].over(stock[n], stock[n].value);
            let cycles = [off, stock, trusted, isolated].map(|times| times[n].value);
            println!(
                "monitor {monitor}, {name}: {cycles:.0?} cycles; trusted sheds {:.1} ± {:.1}%, \
                 isolated adds {:.1} ± {:.1}%",
                100.0 - kept.value,
                kept.error,
                added.value,
                added.error
            );
            assert!(!kept.surely_exceeds(10.0) && !added.surely_exceeds(5.0));
        }
    }
    Ok(())
}
