//! What each level pays for a kernel entry, in the model's exact counts.
//! Cycles leave out the stalls, which vary from run to run: see `with_stalls`.
//! With `--nocapture` they are printed.

mod cycles;
mod entry;
mod fences;
mod other_cpus;
mod thunks;
mod with_stalls;

use std::sync::LazyLock;

use anyhow::Result;
use wary_rig::{Boot, Flavour, Machine};
use wary_tests::counts::{Counts, Survey};

/// SYSCALL, INT 0x80, and a 32-bit program's SYSENTER.
const ENTRIES: [&str; 3] = ["getppid", "int80", "compat"];
const WORK: [&str; 5] = ["getppid", "read", "signal", "fault", "pipe"];
const ALL: [&str; 8] = [
    "getppid", "int80", "compat", "read", "signal", "fault", "pipe", "remap",
];
const MITIGATIONS: [&str; 3] = ["cr3_writes", "verw", "msr_writes"];
/// Linux's `clear_bhb_loop` takes two branches in each of five times five rounds.
const BHB_BRANCHES: f64 = 50.0;

/// One fence covers all of a system call's skips. An exception has one each for CR3
/// and IBRS, and INT 0x80 a third for the BHB.
const SKYLAKE_FENCES: [i32; 4] = [1, 3, 1, 2];

/// Every operation's counts, at one level or on one stock kernel.
struct Costs {
    means: Vec<Counts>,
    /// Some runs of a pipe are 170 instructions longer, by the path that the scheduler takes.
    shortest_pipe: f64,
}

impl Costs {
    fn of(&self, operation: &str) -> &Counts {
        &self.means[ALL.iter().position(|name| *name == operation).unwrap()]
    }

    /// Counts under each of `wrappers`, in one boot.
    fn measure<const N: usize>(name: &str, boot: Boot, wrappers: [&str; N]) -> Result<[Self; N]> {
        let commands = wrappers.map(|wrapper| ALL.map(|op| format!("{wrapper} count {op}")));
        let survey = Survey::of_commands(boot, commands.as_flattened())?;
        for command in commands.as_flattened() {
            let counts = survey.counts(command);
            let [cr3, verw, msr] = counts.of(MITIGATIONS);
            let [instructions, fences] = counts.of(["instructions", "lfence"]);
            let stale = counts["stale_tlb_hits"];
            println!(
                "{name}:{command}: {:.0} busy cycles, {instructions} instructions, \
                 {cr3} CR3 writes, {verw} VERW, {msr} MSR writes, {fences} LFENCE",
                counts.busy_cycles()
            );
            assert_eq!(stale, 0.0, "{name}:{command} used a stale translation");
        }
        Ok(wrappers.map(|wrapper| {
            let label = |operation| format!("{wrapper} count {operation}");
            let pipes = survey.samples(&label("pipe")).into_iter();
            Self {
                means: ALL.map(|it| survey.counts(&label(it))).into(),
                shortest_pipe: (pipes.map(|it| it["instructions"])).fold(f64::INFINITY, f64::min),
            }
        }))
    }
}

fn boot(arm: &str, cpu: &str) -> Boot {
    let boot = Boot::new(arm, Machine::Model).cpu(cpu);
    // Its one CPU has no hidden sibling, so strict mode may skip all that detect mode does.
    boot.append("wary.trust_topology=1")
}

struct Baselines {
    off: Costs,
    stock: Costs,
}

impl Baselines {
    fn measure(cpu: &str, flavour: Flavour) -> Result<Self> {
        let measure = |arm| {
            let name = format!("{cpu}, {arm} ({flavour})");
            Costs::measure(&name, boot(arm, cpu).flavour(flavour), [""])
        };
        let ([off], [stock]) = (measure("off")?, measure("stock")?);
        Ok(Self { off, stock })
    }
}

struct Levels {
    trusted: Costs,
    isolated: Costs,
}

impl Levels {
    fn measure(arm: &str, cpu: &str) -> Result<Self> {
        Self::of(&format!("{cpu}, {arm}"), boot(arm, cpu))
    }

    fn of(name: &str, boot: Boot) -> Result<Self> {
        let wrappers = [
            " wary run --level trusted --inherit --",
            " wary run --level isolated --",
        ];
        let [trusted, isolated] = Costs::measure(name, boot, wrappers)?;
        Ok(Self { trusted, isolated })
    }

    /// The trusted pay for no mitigation on any way in, and the isolated pay `expected` and for the BHB.
    #[track_caller]
    fn differ_by(&self, expected: [u64; 3]) {
        for entry in ENTRIES {
            let (trusted, isolated) = (self.trusted.of(entry), self.isolated.of(entry));
            assert_eq!(trusted.of(MITIGATIONS), [0; 3], "trusted {entry}");
            assert_eq!(isolated.of(MITIGATIONS), expected, "isolated {entry}");
            let branches = isolated["branches"] - trusted["branches"];
            assert!(branches >= BHB_BRANCHES, "{entry}: {branches} branches");
        }
    }

    /// The LFENCEs that a trusted process has beyond those with mitigations off,
    /// for each of `ENTRIES` and for a page fault.
    fn fences(&self, off: &Costs) -> [i32; 4] {
        let [syscall, int80, compat] = ENTRIES;
        let extra = |way| (self.trusted.of(way)["lfence"] - off.of(way)["lfence"]) as i32;
        [syscall, int80, compat, "fault"].map(extra)
    }

    #[track_caller]
    fn give_the_isolated_all_of(&self, stock: &Costs) {
        for operation in ALL {
            let (isolated, stock) = (self.isolated.of(operation), stock.of(operation));
            for name in ["cr3_writes", "verw", "spec_ctrl_writes", "ibpb", "invpcid"] {
                assert_eq!(isolated[name], stock[name], "{name} in {operation}");
            }
            for name in ["lfence", "branches"] {
                assert!(isolated[name] >= stock[name], "{name} in {operation}");
            }
        }
    }

    #[track_caller]
    fn keep_the_isolated_within_5_percent_of(&self, stock: &Costs, work: &[&str]) {
        let extra = |op| self.isolated.of(op).busy_cycles() / stock.of(op).busy_cycles() - 1.0;
        let extras = Vec::from_iter(work.iter().map(|operation| (operation, extra(operation))));
        println!("isolated over stock: {extras:.3?}");
        assert!(extras.iter().all(|(_, x)| x.abs() <= 0.05), "{extras:.3?}");
    }

    #[track_caller]
    fn shed_90_percent_of(&self, baselines: &Baselines, work: &[&str]) {
        let shares = Vec::from_iter(work.iter().map(|operation| {
            let [off, stock, trusted] = [&baselines.off, &baselines.stock, &self.trusted]
                .map(|costs| costs.of(operation).busy_cycles());
            assert!(stock > off, "the mitigations cost nothing in {operation}");
            (operation, (stock - trusted) / (stock - off))
        }));
        println!("shed: {shares:.3?}");
        assert!(shares.iter().all(|(_, shed)| *shed >= 0.9), "{shares:.3?}");
    }
}

/// The Skylake that has all five of its mitigations.
const CPU: &str = "skylake-vm";

static BASELINES: LazyLock<Baselines> =
    LazyLock::new(|| Baselines::measure(CPU, Flavour::Guest).unwrap());
static LEVELS: LazyLock<Levels> = LazyLock::new(|| Levels::measure("wary", CPU).unwrap());
static UNWATCHED: LazyLock<Levels> = LazyLock::new(|| Levels::measure("wary-idle", CPU).unwrap());
