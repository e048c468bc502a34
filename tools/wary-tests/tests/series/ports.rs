//! The series for each other version of Linux keeps up with the default's.

use anyhow::Result;
use wary_rig::patches::{self, Port};
use wary_rig::target::Linux;
use wary_rig::{Lab, Project, Target, payload};

use crate::objects;
use crate::workshop::Workshop;

fn targets() -> impl Iterator<Item = Target> {
    let ports = Linux::ALL[1..].iter();
    ports.map(|linux| Target {
        linux,
        ..Target::default()
    })
}

#[test]
fn no_change_is_waiting_to_be_ported() -> Result<()> {
    for target in targets() {
        let folder = payload::checkout()?.join(target.linux.series_folder);
        let behind = Port::open(&folder, &crate::shared_series()?)?.behind()?;
        assert!(behind.is_empty(), "{target} lacks {behind:?}");
    }
    Ok(())
}

/// Tests each port once it has been applied to the release that Debian offers today.
fn with_each_applied(test: impl Fn(Lab) -> Result<()>) -> Result<()> {
    for target in targets() {
        let lab = Lab::open()?.with_target(target);
        match patches::check_release(&lab, Project::Linux, &crate::series(&lab)?) {
            Err(error) if error.to_string().starts_with("apt has no source") => {
                return wary_tests::skip(&error.to_string());
            }
            release => assert_eq!(Linux::of_release(&release?), Some(target.linux)),
        }
        test(lab)?;
    }
    Ok(())
}

#[test]
fn each_applies_to_its_release() -> Result<()> {
    with_each_applied(|_| Ok(()))
}

#[test]
#[ignore = "slow: compiles the series' objects"]
fn the_own_files_of_each_compile() -> Result<()> {
    with_each_applied(|lab| {
        let workshop = Workshop::of(lab)?;
        workshop.check_out_all()?;
        let config = objects::config(&workshop, &["guest", "wary"])?;
        let own = objects::own_objects(&workshop.series)?;
        let config = workshop.compile("guest", &config, &own)?;
        assert!(config.contains("\nCONFIG_WARY_TWIN=y\n"));
        assert!(workshop.selftests()?.join("twin_test").exists());
        Ok(())
    })
}
