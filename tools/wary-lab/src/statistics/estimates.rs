//! Estimates and their 95% intervals, from plain numbers.

use statrs::distribution::{ChiSquared, ContinuousCDF, Normal, StudentsT};
use statrs::statistics::Statistics;

/// The upper quantile of a two-sided 95% interval.
const QUANTILE: f64 = 0.975;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub percent: f64,
    /// Absent where the samples can give none.
    pub interval: Option<(f64, f64)>,
}

impl Estimate {
    /// Whether the interval leaves out zero.
    pub fn is_conclusive(&self) -> bool {
        self.interval
            .is_some_and(|(low, high)| low > 0.0 || high < 0.0)
    }

    /// The percentage of this cost that `other` does not have, if it is surely a cost.
    pub fn share_above(&self, other: Self) -> Option<f64> {
        let is_cost = self.is_conclusive() && self.percent > 0.0;
        is_cost.then(|| 100.0 * (1.0 - other.percent / self.percent))
    }
}

/// The extra time for the same work: the mean of `above` over that of `below`. For rates the
/// baseline is above, and for times it is below. Both means must be positive.
/// The interval is Welch's, on the logarithm of the ratio.
pub fn overhead(above: &[f64], below: &[f64]) -> Option<Estimate> {
    mean_overhead(&[[above, below]], false)
}

/// The geometric mean of several such ratios. If `aligned`, the samples that have the same place
/// on the same side come from one boot, and their errors are not independent.
pub fn mean_overhead(quotients: &[[&[f64]; 2]], aligned: bool) -> Option<Estimate> {
    let count = quotients.len() as f64;
    let logs = (quotients.iter()).map(|[above, below]| above.mean().ln() - below.mean().ln());
    let ratio = match quotients {
        [[above, below]] if above.mean() > 0.0 => above.mean() / below.mean(),
        _ => (logs.sum::<f64>() / count).exp(),
    };
    if !((ratio * 100.0).is_finite() && ratio > 0.0) {
        return None;
    }
    let margin = match (aligned, by_boot(quotients, 0), by_boot(quotients, 1)) {
        (true, Some(above), Some(below)) => margin(&[&above, &below]),
        _ => margin(quotients.as_flattened()).map(|margin| margin / count),
    };
    let percent = |ratio: f64| (ratio - 1.0) * 100.0;
    let factor = margin.map(f64::exp).filter(|factor| factor.is_finite());
    Some(Estimate {
        percent: percent(ratio),
        interval: factor.map(|factor| (percent(ratio / factor), percent(ratio * factor))),
    })
}

/// For each boot, the sum of its samples, each over its test's mean.
fn by_boot(quotients: &[[&[f64]; 2]], side: usize) -> Option<Vec<f64>> {
    let mut sums = vec![0.0; quotients.first()?[side].len()];
    for samples in quotients.iter().map(|quotient| quotient[side]) {
        if samples.len() != sums.len() {
            return None;
        }
        let mean = samples.mean();
        for (sum, sample) in sums.iter_mut().zip(samples) {
            *sum += sample / mean;
        }
    }
    Some(sums)
}

/// Of the sum of the logarithms of the groups' means.
fn margin(groups: &[&[f64]]) -> Option<f64> {
    let varies = |group: &&[f64]| group.iter().any(|value| *value != group[0]);
    if groups.iter().any(|group| group.len() < 2) || !groups.iter().any(varies) {
        return None;
    }
    let (mut variance, mut weight) = (0.0, 0.0);
    for &group in groups {
        let n = group.len() as f64;
        let share = group.variance() / n / group.mean().powi(2);
        variance += share;
        weight += share.powi(2) / (n - 1.0);
    }
    // Samples whose squares overflow or vanish have no degrees of freedom to speak of.
    let freedom = Some(variance.powi(2) / weight).filter(|it| it.is_finite() && *it >= 0.5)?;
    let student = StudentsT::new(0.0, 1.0, freedom).ok()?;
    Some(student.inverse_cdf(QUANTILE) * variance.sqrt())
}

/// `count` out of `total`, with Wilson's interval, which holds at none and at all.
pub fn proportion(count: usize, total: usize) -> Option<Estimate> {
    if total == 0 {
        return None;
    }
    let (n, z) = (total as f64, Normal::standard().inverse_cdf(QUANTILE));
    let share = count as f64 / n;
    let centre = share + z * z / (2.0 * n);
    let margin = z * (share * (1.0 - share) / n + z * z / (4.0 * n * n)).sqrt();
    let bound = |value: f64| (100.0 * value / (1.0 + z * z / n)).clamp(0.0, 100.0);
    Some(Estimate {
        percent: share * 100.0,
        interval: Some((bound(centre - margin), bound(centre + margin))),
    })
}

/// The exact interval of the mean number of independent events, if `count` were seen.
pub fn poisson(count: usize) -> (f64, f64) {
    let bound = |count: usize, quantile| {
        ChiSquared::new(2.0 * count as f64).map_or(0.0, |it| it.inverse_cdf(quantile) / 2.0)
    };
    (bound(count, 1.0 - QUANTILE), bound(count + 1, QUANTILE))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rounded(estimate: Option<Estimate>) -> String {
        let Estimate { percent, interval } = estimate.unwrap();
        format!("{percent:.1} {interval:.1?}")
    }

    #[test]
    fn overhead_is_extra_time() {
        assert_eq!(rounded(overhead(&[100.0], &[25.0])), "300.0 None");
        assert_eq!(rounded(overhead(&[100.0], &[200.0])), "-50.0 None");
        assert_eq!(overhead(&[100.0], &[]), None);
    }

    #[test]
    fn intervals_agree_with_a_table_of_t() {
        // Relative errors of 0.1/√3 on both sides: 4 degrees of freedom, t = 2.776.
        let both = overhead(&[90.0, 100.0, 110.0], &[45.0, 50.0, 55.0]);
        assert_eq!(rounded(both), "100.0 Some((59.4, 150.9))");
        assert!(both.unwrap().is_conclusive());
        // On one side only: 2 degrees of freedom, t = 4.303.
        let one = overhead(&[90.0, 100.0, 110.0], &[95.0; 3]);
        assert_eq!(rounded(one), "5.3 Some((-17.9, 34.9))");
        assert!(!one.unwrap().is_conclusive());
    }

    #[test]
    fn a_mean_is_surer_than_its_tests_unless_their_errors_go_together() {
        let test: [&[f64]; 2] = [&[90.0, 100.0, 110.0], &[45.0, 50.0, 55.0]];
        // Four groups: 8 degrees of freedom, t = 2.306, on an error of 0.1/√3.
        let apart = mean_overhead(&[test, test], false);
        assert_eq!(rounded(apart), "100.0 Some((75.1, 128.5))");
        let together = mean_overhead(&[test, test], true);
        assert_eq!(rounded(together), "100.0 Some((59.4, 150.9))");
        assert_eq!(mean_overhead(&[], false), None);
    }

    #[test]
    fn only_positive_means_have_a_ratio() {
        for (above, below) in [(0.0, 1.0), (1.0, 0.0), (-1.0, -1.0), (1.0, -1.0)] {
            assert_eq!(overhead(&[above], &[below]), None, "{above} / {below}");
        }
    }

    #[test]
    fn identical_runs_and_single_runs_give_no_interval() {
        for (baseline, arm) in [(&[0.3; 3][..], &[0.1; 3][..]), (&[1.0, 2.0], &[1.0])] {
            let estimate = overhead(baseline, arm).unwrap();
            assert_eq!((estimate.interval, estimate.is_conclusive()), (None, false));
        }
    }

    #[test]
    fn counts_agree_with_a_table_of_poisson_limits() {
        let limits = [0, 1, 10].map(poisson);
        assert_eq!(
            format!("{limits:.2?}"),
            "[(0.00, 3.69), (0.03, 5.57), (4.80, 18.39)]"
        );
    }

    #[test]
    fn proportions_keep_their_doubt_at_the_ends() {
        assert_eq!(rounded(proportion(0, 10)), "0.0 Some((0.0, 27.8))");
        assert_eq!(rounded(proportion(5, 10)), "50.0 Some((23.7, 76.3))");
        assert_eq!(rounded(proportion(10, 10)), "100.0 Some((72.2, 100.0))");
        assert_eq!(proportion(0, 0), None);
    }
}
