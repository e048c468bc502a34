//! The recorder charges each thread its own counts, and accounts for every sample.

mod attribution;
mod commands;
mod knockouts;
mod losses;
mod names;
mod output;
mod refusals;
mod selftests;

use std::sync::LazyLock;

use anyhow::Result;
use wary_rig::{Boot, Machine};
use wary_tests::sections::{self, Sections};
use wary_tests::{assembly, lab};

use output::Output;

const ROUNDS: u64 = 500;
/// Of known_work.S. A page fault or the exit may add one or take one off.
const INSTRUCTIONS: u64 = ROUNDS * (64 * 5 + 4) + 4;
const PERIOD: u64 = 1 << 14;

/// Three copies of the known program, which take turns with each other and with a bystander.
/// perf is kept from lowering its rate, as it counts nothing while it throttles.
const HELPERS: &str = r#"
echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent
cat >/tmp/three <<'END'
for copy in 1 2 3; do known_work & echo "known $!" >&2; done; wait
END
record() { rm -f /tmp/out; wary record -e instructions -o /tmp/out "$@"; cat /tmp/out; }
crowded() { yes >/dev/null & record "$@" sh /tmp/three; kill $!; wait $! 2>/dev/null; }
"#;

fn boot(arm: &str) -> Result<Boot> {
    Ok(Boot::new(arm, Machine::Model).file("/bin/known_work", assembly::known_work(ROUNDS)?))
}

/// Every module's scripts share one boot. Those that turn a monitor on come last.
static GUEST: LazyLock<Sections> = LazyLock::new(|| {
    let mut scripts = vec![("helpers", HELPERS.to_owned())];
    scripts.extend(attribution::WAYS.map(|way| (way, format!("crowded --period 2^14 {way}"))));
    let others = [
        attribution::SCRIPTS,
        losses::SCRIPTS,
        commands::SCRIPTS,
        refusals::SCRIPTS,
    ];
    scripts.extend(
        others
            .concat()
            .into_iter()
            .map(|(name, script)| (name, script.to_owned())),
    );
    let example = lab().example("self_tune").unwrap();
    let boot = boot("wary-idle").unwrap().with("stress-ng").with(example);
    let boot = boot.with("/usr/bin/chrt");
    // Siblings, which have four counters each.
    sections::run(boot.cpus(2).threads(2), &scripts).unwrap()
});

fn output(name: &str) -> Output<'static> {
    Output::parse(&GUEST[name])
}
