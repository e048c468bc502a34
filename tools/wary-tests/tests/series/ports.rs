//! The series for each other version of Linux keeps up with the default's.

use anyhow::Result;
use wary_rig::patches::{self, Port};
use wary_rig::target::Linux;
use wary_rig::{Lab, Project, Series, Target, payload};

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
        let behind = Port::open(&folder, &crate::series()?)?.behind()?;
        assert!(behind.is_empty(), "{target} lacks {behind:?}");
    }
    Ok(())
}

#[test]
fn each_applies_to_its_release() -> Result<()> {
    for target in targets() {
        let lab = Lab::open()?.with_target(target);
        let series = Series::carried(lab.cache(), target, Project::Linux)?;
        match patches::check_release(&lab, Project::Linux, &series) {
            Err(error) if error.to_string().starts_with("apt has no source") => {
                return wary_tests::skip(&error.to_string());
            }
            release => assert_eq!(Linux::of_release(&release?), Some(target.linux)),
        }
    }
    Ok(())
}
