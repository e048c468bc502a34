//! The code for Arm compiles. The guest tests in the folder `arm` run it.

use anyhow::Result;
use wary_rig::host::packages;
use wary_rig::target::Architecture;
use wary_rig::{Project, Series, package};
use wary_tests::{arm, skip};

use crate::objects::object_of;
use crate::workshop::Workshop;

pub fn is_for_arm_alone(source: &str) -> bool {
    [
        "arch/arm64/",
        "drivers/perf/arm-amu",
        "kernel/wary/no_monitor",
    ]
    .iter()
    .any(|it| source.starts_with(it))
}

fn own_objects(workshop: &Workshop) -> Result<Vec<String>> {
    let touched = workshop.series.touched()?;
    let own = touched.iter().filter(|it| is_for_arm_alone(it));
    Ok(own.filter_map(|it| object_of(it)).collect())
}

#[test]
fn the_kernels_files_and_its_selftests_compile() -> Result<()> {
    for package in Architecture::ARM64.toolchain() {
        if !packages::installable(arm::lab().cache(), package)? {
            return skip(&format!("apt cannot add {package} as things are"));
        }
    }
    let workshop = Workshop::open_for(&Architecture::ARM64)?;
    workshop.check_out_all()?;
    let mut objects = own_objects(&workshop)?;
    objects.extend(["kernel/wary/", "kernel/cgroup/wary.o", "fs/proc/wary.o"].map(String::from));
    let config = workshop.compile("arm64", &workshop.config(&["guest", "wary"])?, &objects)?;
    assert!(config.contains("\nCONFIG_WARY=y\n") && !config.contains("WARY_MONITOR"));
    assert!(workshop.selftests()?.join("vectors_test").exists());
    Ok(())
}

#[test]
#[ignore = "slow: compiles the series' objects"]
fn they_compile_with_debians_configuration_and_without_each_option() -> Result<()> {
    let workshop = Workshop::open_for(&Architecture::ARM64)?;
    workshop.lab.require(&["dwarves", "libssl-dev"])?;
    workshop.check_out_all()?;
    let mut objects = own_objects(&workshop)?;
    let debian = package::Config::open(&workshop.lab, None)?;
    let debian = [debian.text(), &Architecture::ARM64.fragment("package")?].join("\n");
    let config = workshop.compile("arm64-debian", &debian, &objects)?;
    assert!(config.contains("\nCONFIG_ARM_AMU_PMU=y\n") && config.contains("\nCONFIG_ACPI=y\n"));

    for options in [
        "UNMAP_KERNEL_AT_EL0 MITIGATE_SPECTRE_BRANCH_HISTORY CPU_IDLE SUSPEND",
        "WARY",
    ] {
        let mut config = workshop.config(&["guest", "wary"])?;
        for option in options.split(' ') {
            config += &format!("# CONFIG_{option} is not set\n");
        }
        objects.retain(|it| options != "WARY" || !it.contains("wary"));
        let config = workshop.compile("arm64-without", &config, &objects)?;
        assert!(
            options
                .split(' ')
                .all(|it| !config.contains(&format!("CONFIG_{it}=")))
        );
    }
    Ok(())
}

#[test]
#[ignore = "slow: builds for arm64"]
fn qemus_files_compile() -> Result<()> {
    let lab = arm::lab();
    let touched = Series::carried(lab.cache(), lab.target(), Project::Qemu)?.touched()?;
    let own = Vec::from_iter(
        touched
            .into_iter()
            .filter(|it| it.contains("/arm/") && it.ends_with(".c")),
    );
    assert!(own.contains(&"target/arm/model.c".into()));
    Ok(lab.compile_in_qemu(&own)?)
}
