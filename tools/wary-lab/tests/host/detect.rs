//! Names in detection results stay text, and damaged results are refused.

use anyhow::Result;
use wary_rig::payload;

use crate::WithLab;
use crate::sandbox::{Sandbox, fails, succeeds};

fn copy_of_the_results() -> Result<Sandbox> {
    let sandbox = Sandbox::empty();
    std::os::unix::fs::symlink(
        payload::checkout()?.join("bench/results/detection"),
        sandbox.path("kept"),
    )?;
    sandbox.sh("mkdir copy; cp -r kept/detection.json kept/traces copy");
    Ok(sandbox)
}

#[test]
fn a_name_stays_text_and_damage_is_named() -> Result<()> {
    let sandbox = copy_of_the_results()?;
    sandbox.sh(r#"sed -i 's/"name": *"/&<b>\&/' copy/detection.json"#);
    succeeds(&mut sandbox.lab("report copy"));
    sandbox
        .sh("! grep -l '<b>' copy/*.svg copy/*.html && grep -q '&lt;b&gt;&amp;' copy/secret.svg");

    sandbox.sh("truncate -s 300 copy/traces/000.trace.gz");
    fails(&mut sandbox.lab("report copy"), "000.trace.gz");
    sandbox.sh("sed -i '2s/1/2/' copy/detection.json");
    fails(&mut sandbox.lab("report copy"), "it has format 2");
    fails(
        &mut sandbox.lab("detect ful"),
        "a suite is full, sample, tuning or a file",
    );
    Ok(())
}
