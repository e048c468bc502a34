//! From the loads' windows to thresholds that lie between the probes and the honest loads.

use strum::{Display, EnumMessage, IntoStaticStr, VariantArray};

use super::rule::{
    L1_MISS, L2_FILL, L2_MISS, L2_WRITEBACK, LLC_MISS, PHI_UNIT, Reason, Settings, TLB_WALK, Window,
};

/// The share of a load's windows that may lie on the wrong side.
const OUTLIERS: f64 = 0.1;
/// A ratio of this many events is good to about 3%.
const STEADY_EVENTS: f64 = 1000.0;
const SHORTEST: u32 = 1 << 20;
const LONGEST: u32 = 1 << 24;

type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the classes overlap: no {0} separates them")]
    Inseparable(&'static str),
    #[error("the classes overlap: {percent:.0}% of the windows of the {class} `{load}` would fire")]
    Misjudged {
        percent: f64,
        class: &'static str,
        load: &'static str,
    },
    #[error("the probes make too few events to be seen on this machine")]
    TooFewEvents,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Method {
    /// Halfway between the probe's weakest tenth and the nearest honest load's strongest
    Robust,
    /// The thesis's: halfway between the two classes' means
    Midpoint,
}

pub struct Sample {
    pub load: &'static str,
    /// `None` for an honest load.
    pub imitates: Option<Reason>,
    pub windows: Vec<Window>,
}

struct Predicate {
    name: &'static str,
    part: usize,
    whole: usize,
    probe: Reason,
    /// 1 if a probe's ratio is above the threshold, and -1 if below.
    side: f64,
}

#[rustfmt::skip]
const PREDICATES: [Predicate; 5] = [
    Predicate { name: "phi1", part: L2_MISS, whole: L1_MISS, probe: Reason::Direct, side: 1.0 },
    Predicate { name: "phi2", part: LLC_MISS, whole: L1_MISS, probe: Reason::Direct, side: 1.0 },
    Predicate { name: "phi3", part: L2_WRITEBACK, whole: L2_FILL, probe: Reason::Direct, side: -1.0 },
    Predicate { name: "phi4", part: TLB_WALK, whole: L1_MISS, probe: Reason::Indirect, side: 1.0 },
    Predicate { name: "phi5", part: TLB_WALK, whole: L1_MISS, probe: Reason::Direct, side: -1.0 },
];

fn quantile(mut values: Vec<f64>, share: f64) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get((values.len() as f64 * share) as usize).copied()
}

fn mean(values: Vec<f64>) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

impl Predicate {
    /// Each window's ratio, signed so that more is more like a probe. A handful of events says nothing.
    fn values(&self, sample: &Sample, min_events: u32) -> Vec<f64> {
        let events = sample.windows.iter().map(|window| window.events);
        let telling =
            events.filter(|events| events[self.part].max(events[self.whole]) >= min_events.into());
        telling
            .map(|events| self.side * events[self.part] as f64 / events[self.whole].max(1) as f64)
            .collect()
    }

    fn threshold(&self, method: Method, samples: &[Sample], min_events: u32) -> Option<f64> {
        let values = |class| {
            let of_class = samples
                .iter()
                .filter(move |sample| sample.imitates == class);
            of_class.map(|sample| self.values(sample, min_events))
        };
        let (probe, honest) = match method {
            Method::Midpoint => {
                let mean_of_means = |class| mean(values(class).filter_map(mean).collect());
                (mean_of_means(Some(self.probe))?, mean_of_means(None)?)
            }
            Method::Robust => {
                let weakest = values(Some(self.probe)).filter_map(|it| quantile(it, OUTLIERS));
                let weakest = weakest.min_by(f64::total_cmp)?;
                let strongest = values(None).filter_map(|it| quantile(it, 1.0 - OUTLIERS));
                // A load that matches the probe here must fail another predicate, which is checked later.
                let nearest = strongest.filter(|&it| it < weakest - margin(weakest));
                (weakest, nearest.max_by(f64::total_cmp)?)
            }
        };
        (probe > honest).then(|| self.side * probe.midpoint(honest))
    }
}

/// Ratios closer than this are the same, for all that a calibration can tell.
fn margin(ratio: f64) -> f64 {
    (ratio.abs() / 10.0).max(0.05)
}

/// Each threshold, in thousandths. P3 is left out unless its events were counted.
pub fn choose(
    method: Method,
    samples: &[Sample],
    events: usize,
    min_events: u32,
) -> Result<Vec<(&'static str, u32)>> {
    let counted = PREDICATES.iter().filter(|it| it.part < events);
    let choose_one = |predicate: &Predicate| {
        let name = predicate.name;
        let ratio = predicate.threshold(method, samples, min_events);
        let ratio = ratio.ok_or(Error::Inseparable(name))?;
        Ok((
            name,
            (ratio * PHI_UNIT as f64).round().clamp(1.0, 100_000.0) as u32,
        ))
    };
    counted.map(choose_one).collect()
}

/// The share of a load's windows that fire.
pub fn firing(settings: &Settings, sample: &Sample) -> f64 {
    let fired = sample
        .windows
        .iter()
        .filter_map(|window| settings.classify(window));
    fired.count() as f64 / sample.windows.len() as f64
}

/// Thresholds that each look right may still fail together.
pub fn check(settings: &Settings, samples: &[Sample]) -> Result<()> {
    for sample in samples {
        let (share, load) = (firing(settings, sample), sample.load);
        let (percent, is_probe) = (share * 100.0, sample.imitates.is_some());
        let (class, wrong) = if is_probe {
            ("probe", share < 1.0 - OUTLIERS)
        } else {
            ("honest load", share > OUTLIERS)
        };
        if wrong {
            return Err(Error::Misjudged {
                percent,
                class,
                load,
            });
        }
    }
    Ok(())
}

/// The shortest window in which each probe has enough events for steady ratios, and the
/// longest that keeps a probe's head start to a fiftieth of a second.
pub fn window_bounds(samples: &[Sample], cycles_a_second: f64) -> Result<[u32; 2]> {
    let rate = |window: &Window| {
        window.events[LLC_MISS].max(window.events[TLB_WALK]) as f64 / window.cycles as f64
    };
    let probes = samples.iter().filter(|sample| sample.imitates.is_some());
    let rates =
        probes.filter_map(|sample| quantile(sample.windows.iter().map(rate).collect(), 0.5));
    let slowest = rates.min_by(f64::total_cmp).unwrap_or(0.0);
    let lengths = || (SHORTEST.ilog2()..=LONGEST.ilog2()).map(|power| 1_u32 << power);
    let shortest = lengths().find(|&length| f64::from(length) * slowest >= STEADY_EVENTS);
    let shortest = shortest.ok_or(Error::TooFewEvents)?;
    let longest = lengths().rfind(|&length| f64::from(length) <= cycles_a_second / 50.0);
    Ok([shortest, longest.unwrap_or(0).max(shortest)])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::detector::rule::Kind;

    fn samples(gather: [u64; 4]) -> Vec<Sample> {
        let sample = |(load, imitates, [l1, l2, llc, walks]): (_, _, [u64; 4])| Sample {
            load,
            imitates,
            windows: vec![
                Window {
                    cycles: 1 << 20,
                    events: [l1, l2, llc, walks, 0, 0],
                    ..Window::default()
                };
                20
            ],
        };
        let loads = [
            ("reload", Some(Reason::Direct), [2000, 2000, 2000, 0]),
            ("walk", Some(Reason::Indirect), [4000, 0, 0, 8000]),
            ("table", None, [4000, 2400, 0, 0]),
            ("gather", None, gather),
        ];
        loads.map(sample).into()
    }

    const GATHER: [u64; 4] = [4000, 4000, 3200, 2400];

    fn chosen(method: Method, samples: &[Sample]) -> Result<Vec<u32>> {
        let thresholds = choose(method, samples, 4, 100)?;
        let changes = thresholds
            .iter()
            .map(|(name, value)| (name, value.to_string()));
        let settings = Settings {
            rule: Kind::Ratios,
            ..Settings::default()
        };
        check(&settings.with(changes).unwrap(), samples)?;
        Ok(thresholds.iter().map(|(_, value)| *value).collect())
    }

    #[test]
    fn each_method_finds_its_halfway() -> Result<()> {
        assert_eq!(
            chosen(Method::Midpoint, &samples(GATHER))?,
            [900, 700, 1150, 150]
        );
        assert_eq!(
            chosen(Method::Robust, &samples(GATHER))?,
            [800, 900, 1300, 300]
        );
        Ok(())
    }

    #[test]
    fn one_wild_window_ruins_only_the_midpoint() -> Result<()> {
        let mut samples = samples(GATHER);
        samples[1].windows[0].events[L1_MISS] = 1;
        assert_eq!(chosen(Method::Robust, &samples)?, [800, 900, 1300, 300]);
        let error = chosen(Method::Midpoint, &samples).unwrap_err().to_string();
        assert!(
            error.contains("5% of the windows of the probe `walk`"),
            "{error}"
        );
        Ok(())
    }

    #[test]
    fn an_honest_load_that_is_just_like_a_probe_is_refused() {
        for method in [Method::Robust, Method::Midpoint] {
            let error = chosen(method, &samples([4000, 4000, 4000, 0])).unwrap_err();
            assert!(
                error.to_string().starts_with("the classes overlap"),
                "{error}"
            );
        }
    }

    #[test]
    fn rare_events_lengthen_the_shortest_window_and_a_slow_clock_shortens_the_longest() -> Result<()>
    {
        let mut samples = samples(GATHER);
        assert_eq!(window_bounds(&samples, 4e9)?, [1 << 20, 1 << 24]);
        samples[0]
            .windows
            .iter_mut()
            .for_each(|window| window.events[LLC_MISS] = 300);
        assert_eq!(window_bounds(&samples, 5e8)?, [1 << 22, 1 << 23]);
        samples[0]
            .windows
            .iter_mut()
            .for_each(|window| window.events[LLC_MISS] = 0);
        assert!(window_bounds(&samples, 5e8).is_err());
        Ok(())
    }
}
