use std::collections::BTreeMap;

use super::*;
use crate::meter::{Event, Reading};

const SMALL: &str = r#"
format = 1
name = "small"
events = { all = { event = 0x1a0, umask = 2, cmask = 6, edge = true }, good = { event = 1 }, waits = { event = 2 } }
terms = { slots = "4 * all" }
smt = { slots = "2 * all" }
nodes = [
    { name = "retiring", formula = "good / slots", matters = 0.7 },
    { name = "bad_speculation", formula = "0", matters = 1 },
    { name = "frontend_bound", formula = "0", matters = 1 },
    { name = "backend_bound", formula = "1 - retiring", matters = 0.5 },
    { name = "memory_bound", under = "backend_bound", formula = "waits / all" },
]
"#;

/// 1,000 cycles, for a half of which `waits` has a counter.
fn gains(good: u64) -> BTreeMap<&'static str, Reading> {
    let reading = |count, running| Reading {
        count,
        enabled: 1000,
        running,
    };
    [
        ("all", reading(1000, 1000)),
        ("good", reading(good, 1000)),
        ("waits", reading(200, 500)),
    ]
    .into()
}

#[test]
fn a_branch_is_counted_only_while_its_node_matters() {
    let formulas = Formulas::parse(SMALL, false).unwrap();
    let mut explorer = Explorer::new(&formulas, 2, false);
    assert_eq!(explorer.breakdown().err(), Some(Unmeasured::Idle));
    let wanted = [3000, 0, 1000].map(|good| {
        explorer.take(&gains(good));
        (
            explorer.wants("waits"),
            explorer.breakdown().unwrap().unexplored.len(),
        )
    });
    assert_eq!(wanted, [(false, 0), (true, 1), (true, 0)]);
    // It saw 0.4 under a back end of 0.75, whose share of the whole run is 2/3.
    let memory = explorer.breakdown().unwrap().nodes.pop().unwrap();
    assert_eq!(
        (
            memory.level,
            (memory.share * 1e3).round(),
            memory.open,
            memory.counted
        ),
        (2, 356.0, 1.0 / 3.0, 0.5)
    );
    assert!(!Explorer::new(&formulas, 1, true).may_want("waits"));
}

#[test]
fn a_file_gives_selectors_and_terms_for_smt() {
    let formulas = Formulas::parse(SMALL, true).unwrap();
    assert_eq!(
        formulas.events().next(),
        Some(("all", Event::Raw(0x1_0604_02a0)))
    );
    assert_eq!(formulas.share("retiring", &|_| Some(8.0)), Some(0.5));
}

#[test]
fn a_bad_file_says_why() {
    for (old, new, cause) in [
        ("format = 1", "format = 2", "format = 1"),
        ("good / slots", "good /", "retiring: cannot read"),
        (
            "good / slots",
            "1 - backend_bound",
            "backend_bound is no event, term or earlier node",
        ),
        ("4 * all", "slots", "slots is no event"),
        ("\"memory_bound\"", "\"good\"", "two things"),
        (
            "under = \"backend_bound\"",
            "under = \"memory_bound\"",
            "not under an earlier",
        ),
        (
            "\"frontend_bound\"",
            "\"front\"",
            "frontend_bound: this node must be at the top",
        ),
    ] {
        let error = Formulas::parse(&SMALL.replace(old, new), false)
            .err()
            .unwrap();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn each_cpu_finds_its_formulas_and_every_node_has_a_value() {
    let (intel, amd) = ("GenuineIntel", "AuthenticAMD");
    for (vendor, family, model, name, depth) in [
        (intel, 6, 0x55, "Skylake", 4),
        (intel, 6, 0x6a, "Ice Lake", 4),
        (intel, 6, 0xad, "Golden Cove", 4),
        (amd, 0x19, 0x11, "Zen 4", 2),
        (amd, 0x1a, 0x02, "Zen 5", 2),
    ] {
        let formulas = Formulas::of_cpu(vendor, family, model, true).unwrap();
        let mut explorer = Explorer::new(&formulas, 4, true);
        explorer.take(
            &formulas
                .events()
                .map(|(name, _)| (name, gains(0)["all"]))
                .collect(),
        );
        let Breakdown { nodes, unexplored } = explorer.breakdown().unwrap();
        let deepest = nodes.iter().map(|it| it.level).max();
        assert_eq!(
            (formulas.name(), deepest, unexplored.len()),
            (name, Some(depth), 0)
        );
    }
    assert!(Formulas::of_cpu(amd, 0x19, 0x01, false).is_err());
}
