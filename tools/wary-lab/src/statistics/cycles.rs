//! What the model's extra cycles were spent on, and what they would be at other prices.

use std::collections::{BTreeMap, HashMap};

use statrs::statistics::Statistics;

use crate::experiments::bench::Results;

const TOTAL: &str = "total";
const OTHER: &str = "Other";
type Cause = (&'static str, &'static [&'static str]);

const X86_CAUSES: &[Cause] = &[
    ("Kernel instructions", &["kernel_instructions"]),
    ("User instructions", &["user_instructions"]),
    (
        "Cache and TLB stalls",
        &["cache_stalls", "second_level_tlb"],
    ),
    (
        "CR3 and TLB flushes",
        &["cr3_write", "cr3_read", "invlpg", "invpcid"],
    ),
    ("VERW", &["verw"]),
    ("IBRS and IBPB", &["spec_ctrl_write", "ibpb"]),
    ("Fences", &["lfence", "mfence"]),
    ("Reading counters", &["rdpmc"]),
    ("Other MSRs, devices", &["msr_read", "msr_write", "device"]),
    (
        "Entries and exits",
        &["syscall", "sysret", "interrupt", "iret"],
    ),
    (
        "Cache flushes",
        &["l1d_flush", "wbinvd", "clflush_absent", "clflush_cached"],
    ),
];

const ARM_CAUSES: &[Cause] = &[
    X86_CAUSES[0],
    X86_CAUSES[1],
    X86_CAUSES[2],
    ("TTBR and TLB flushes", &["ttbr_write", "tlbi"]),
    ("Barriers", &["isb", "dsb"]),
    ("Mispredictions", &["mispredict"]),
    ("Entries and exits", &["syscall", "interrupt", "eret"]),
];

/// A test's mean cycles on one arm, by what took them.
struct Spent<'a>(BTreeMap<&'a str, f64>);

/// The tests whose cycles are known on the baseline and on every arm that has any.
pub struct Cycles<'a> {
    pub arms: Vec<&'a str>,
    baseline: Vec<Spent<'a>>,
    /// By arm, and then by test.
    others: Vec<Vec<Spent<'a>>>,
}

impl<'a> Spent<'a> {
    fn mean(boots: &[&'a BTreeMap<String, i64>]) -> Self {
        let mut means = BTreeMap::new();
        for (name, cycles) in boots.iter().copied().flatten() {
            *means.entry(name.as_str()).or_default() += *cycles as f64 / boots.len() as f64;
        }
        Self(means)
    }

    fn on(&self, parts: &[&str]) -> f64 {
        parts.iter().filter_map(|part| self.0.get(part)).sum()
    }
}

impl<'a> Cycles<'a> {
    pub fn of(results: &'a Results) -> Option<Self> {
        let mut ledgers: HashMap<(&str, &str), Vec<_>> = HashMap::new();
        for cell in &results.cells {
            let ledger = cell.attempt.finished().map(|it| &it.cycles);
            if let Some(ledger) = ledger.filter(|it| it.get(TOTAL) > Some(&0)) {
                ledgers
                    .entry((&cell.test, &cell.arm))
                    .or_default()
                    .push(ledger);
            }
        }
        let mut tests = Vec::from_iter(results.due_cases().map(|case| case.name.as_str()));
        let has = |test: &str, arm: &str| ledgers.contains_key(&(test, arm));
        let arms = results.suite.arms[1..].iter().map(String::as_str);
        let arms = Vec::from_iter(arms.filter(|arm| tests.iter().any(|test| has(test, arm))));
        tests.retain(|test| has(test, results.baseline()) && arms.iter().all(|arm| has(test, arm)));
        let spent = |arm| Vec::from_iter(tests.iter().map(|it| Spent::mean(&ledgers[&(*it, arm)])));
        (!tests.is_empty() && !arms.is_empty()).then(|| Self {
            baseline: spent(results.baseline()),
            others: arms.iter().map(|&arm| spent(arm)).collect(),
            arms,
        })
    }

    pub fn test_count(&self) -> usize {
        self.baseline.len()
    }

    /// For each arm, the mean over the tests of some function of its cycles and the baseline's.
    fn mean(&self, of: impl Fn(&Spent, &Spent) -> f64) -> Vec<f64> {
        let mean = |arm: &Vec<Spent>| {
            arm.iter()
                .zip(&self.baseline)
                .map(|(own, base)| of(own, base))
                .mean()
        };
        self.others.iter().map(mean).collect()
    }

    /// For each cause, each arm's extra cycles as a percentage of the baseline's total. The first is the sum.
    pub fn causes(&self) -> Vec<(&'static str, Vec<f64>)> {
        let extra = |parts: &[&str]| {
            self.mean(|own, base| 100.0 * (own.on(parts) - base.on(parts)) / base.on(&[TOTAL]))
        };
        let causes = match self.has_spent_on("eret") {
            true => ARM_CAUSES,
            false => X86_CAUSES,
        };
        let parts = Vec::from_iter(causes.iter().flat_map(|(_, parts)| *parts).copied());
        let (all, named) = (extra(&[TOTAL]), extra(&parts));
        let other = Vec::from_iter(all.iter().zip(named).map(|(all, named)| all - named));
        let causes = causes.iter().map(|&(name, parts)| (name, extra(parts)));
        [("All", all)]
            .into_iter()
            .chain(causes)
            .chain([(OTHER, other)])
            .collect()
    }

    /// Each arm's geometric mean overhead in cycles, in percent, if these costs were `factor` times theirs.
    pub fn overhead_at(&self, costs: &[&str], factor: f64) -> Vec<f64> {
        let total = |spent: &Spent| spent.on(&[TOTAL]) + (factor - 1.0) * spent.on(costs);
        let logs = self.mean(|own, base| (total(own) / total(base)).ln());
        logs.into_iter().map(|log| 100.0 * log.exp_m1()).collect()
    }

    pub fn has_spent_on(&self, cost: &str) -> bool {
        let mut all = self.others.iter().flatten().chain(&self.baseline);
        all.any(|spent| spent.on(&[cost]) > 0.0)
    }
}
