//! Puts a guest together from the lab's inputs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use wary_steps::{GUEST_FOLDER, INPUT_FILE, PACKAGE_FILE, PLAN_FILE};

use super::arms::needs_all_counters;
use super::key::Key;
use super::machine::Hardware;
use crate::build::initramfs::{Initramfs, MOST_BYTES};
use crate::build::inputs::{Input, Keep};
use crate::build::{debian, package};
use crate::error::{ensure, fail};
use crate::guest::{model, qemu};
use crate::lab::Bootable;
use crate::{Boot, Lab, Machine, Result, Running, Target, files};

/// The console shows warnings and worse, and a panic ends QEMU at once.
const KERNEL_ARGS: &str = "loglevel=5 panic=-1";

/// The archive and its files are in memory together, and the files may fill half of the rest.
const MEMORY_PER_BYTE: u64 = 3;
/// Files of up to this size get no added memory, so that all small work gets the same.
const USUAL_FILES_MB: u64 = 128;

/// All that a guest needs, built and read.
pub struct Parts<'a> {
    lab: &'a Lab,
    boot: &'a Boot,
    qemu: Arc<Input>,
    /// Those of QEMU's arguments that say what machine this is.
    machine_args: Vec<String>,
    /// The plugin, and the CPU that it models.
    model: Option<(Arc<Input>, Arc<model::Cpu>)>,
    kernel: Bootable,
    /// Without the modules, which belong to the arm.
    root: Initramfs,
    disk: Option<PathBuf>,
    memory_mb: u64,
}

impl<'a> Parts<'a> {
    /// What a user may have mistyped comes first, and the long builds last.
    pub fn gather(lab: &'a Lab, boot: &'a Boot) -> Result<Self> {
        let Boot { cpus, threads, .. } = boot;
        ensure!(
            cpus.is_multiple_of(*threads),
            Input,
            "the number of CPUs ({cpus}) must be a multiple of the threads in a core ({threads})"
        );
        ensure!(
            boot.debian.is_none() || lab.cross().is_none(),
            Input,
            "a Debian root is for {} guests alone",
            Target::default().arch.name
        );
        let recipe = lab.recipe(boot)?;
        let (machine_args, cpu) = machine(lab, boot)?;
        let root = root(lab, boot)?;
        let mut memory_mb = u64::from(boot.memory_mb);
        if boot.room_for_files {
            let rounded = (root.bytes() >> 20).next_multiple_of(USUAL_FILES_MB);
            memory_mb += MEMORY_PER_BYTE * rounded.saturating_sub(USUAL_FILES_MB);
        }
        check_fit(&root, memory_mb)?;
        let disk = boot.debian.as_ref().map(|names| debian::disk(lab, names));
        let model = cpu.map(|cpu| lab.plugin().map(|plugin| (Arc::clone(&plugin.file), cpu)));
        Ok(Self {
            disk: disk.transpose()?,
            model: model.transpose()?,
            kernel: lab.bootable(recipe)?,
            qemu: lab.inputs()?.file(&lab.qemu(boot.machine)?, Keep::Hash)?,
            lab,
            boot,
            machine_args,
            root,
            memory_mb,
        })
    }

    /// `own` are the arguments that the machine and the work add.
    fn cmdline(&self, own: &[&str]) -> String {
        let appended = self.boot.append.iter().map(String::as_str);
        let chosen = [self.kernel.cmdline.as_str()].into_iter().chain(appended);
        let chosen = Vec::from_iter(chosen).join(" ");
        let mut words = vec![self.lab.target().arch.kernel_args, KERNEL_ARGS];
        words.extend(needs_all_counters(&chosen).then_some("nmi_watchdog=0"));
        words.extend(own);
        words.push(&chosen);
        words.join(" ")
    }

    pub fn key(&self) -> Key {
        let boot = self.boot;
        let mut machine = vec![boot.machine.to_string(), self.qemu.sha256.clone()];
        machine.extend(self.machine_args.iter().cloned());
        machine.extend(boot.qemu_args.iter().map(|word| format!("{word:?}")));
        if let Some((plugin, cpu)) = &self.model {
            machine.extend([&plugin.sha256, &cpu.file.sha256, cpu.kernel_args].map(String::from));
        }
        if boot.machine == Machine::Kvm {
            machine.push(Hardware::find().cpu_name());
        }
        let cmdline = self.cmdline(&[]);
        let modules = self.kernel.modules.0.values();
        let modules = modules.flat_map(|module| [&module.file_name, &module.file.sha256]);
        let arm = [&self.kernel.image.sha256, &cmdline];
        let mut size = format!("{} {} {}", boot.cpus, boot.threads, self.memory_mb);
        size.extend(self.disk.iter().map(|disk| disk.to_string_lossy()));
        Key {
            machine: files::fingerprint(machine),
            arm: files::fingerprint(arm.into_iter().chain(modules)),
            work: files::fingerprint([self.root.fingerprint(), size]),
        }
    }

    pub fn start(mut self) -> Result<Running> {
        let (boot, cache) = (self.boot, self.lab.cache());
        self.qemu.check_unchanged()?;
        self.root.add_modules(&self.kernel.modules)?;
        check_fit(&self.root, self.memory_mb)?;
        let scratch = cache.scratch()?;
        self.root.write(&scratch.path().join(qemu::INITRAMFS))?;

        let mut command = Command::new(&self.qemu.path);
        command.args(&self.machine_args);
        let firmware = self.lab.target().arch.qemu.firmware_folders.iter();
        for folder in (self.qemu.path.parent().into_iter()).chain(firmware.map(Path::new)) {
            command.arg("-L").arg(folder);
        }
        let mut own = Vec::new();
        if let Some((plugin, cpu)) = &self.model {
            command.args(cpu.plugin_args(&plugin.path, boot));
            own.push(cpu.kernel_args);
        }
        // On a busy host's clock the timer's first ticks come late, and Linux would panic.
        let on_hosts_clock = boot.machine == Machine::Tcg || boot.parallel;
        own.extend(on_hosts_clock.then_some("no_timer_check"));
        own.extend(boot.starts_cpus_late().then_some("maxcpus=1"));
        let (image, cmdline) = (&self.kernel.image.path, self.cmdline(&own));
        qemu::add_guest(&mut command, boot, self.memory_mb, image, &cmdline);
        if let Some(disk) = &self.disk {
            qemu::add_disk(&mut command, disk, scratch.path());
        }
        command.args(&boot.qemu_args);
        Running::start(cache, scratch, command, boot)
    }
}

fn machine(lab: &Lab, boot: &Boot) -> Result<(Vec<String>, Option<Arc<model::Cpu>>)> {
    let arch = lab.target().arch;
    let qemu = &arch.qemu;
    let mut args = qemu::board(qemu);
    let (accelerator, usual_cpu) = match boot.machine {
        Machine::Kvm => ("kvm", "host,pmu=on"),
        Machine::Tcg => ("tcg,thread=multi", qemu.tcg_cpu),
        Machine::Host => fail!(
            Input,
            "the machine host boots no guest: only bench runs on it"
        ),
        Machine::Model => {
            let (cpu, flags) = lab.modelled_cpu(boot.cpu.as_deref())?;
            ensure!(
                cpu.arch == arch,
                Input,
                "that CPU is {}, and this work is for {}",
                cpu.arch.name,
                arch.name
            );
            args.extend(cpu.qemu_args(flags, boot.parallel));
            return Ok((args, Some(cpu)));
        }
    };
    // A modelled CPU's name has done no more than choose the architecture.
    let cpu = match lab.cross().and(lab.modelled_cpu(boot.cpu.as_deref()).ok()) {
        Some((_, flags)) => &format!("{usual_cpu}{flags}"),
        None => boot.cpu.as_deref().unwrap_or(usual_cpu),
    };
    args.extend(["-accel", accelerator, "-cpu", cpu].map(String::from));
    Ok((args, None))
}

fn root(lab: &Lab, boot: &Boot) -> Result<Initramfs> {
    let programs = lab.programs(boot)?;
    let names = Vec::from_iter(programs.iter().map(|(name, _)| name.as_str()));
    let mut root = Initramfs::new(&*lab.busybox(&names)?)?;
    let folder = Path::new(GUEST_FOLDER);
    for copied in &boot.copies {
        root.check_visible(&folder.join(&copied.to))?;
    }
    if boot.debian.is_some() {
        let scratch = lab.cache().scratch()?;
        let deb = files::read(&package::tool(lab, scratch.path())?)?;
        root.add_file(&folder.join(PACKAGE_FILE), deb)?;
    } else if !names.contains(&"wary") {
        root.add_to_path("wary", &*lab.program(Path::new("wary"))?)?;
    }
    for (name, program) in &programs {
        root.add_to_path(name, program)?;
    }
    if names.contains(&"wary-load") {
        let library = lab.built("wary-hide", "libwary_hide.so")?;
        root.add_program(Path::new("/lib/libwary_hide.so"), &library)?;
    }
    root.add_folder(folder)?;
    for copied in &boot.copies {
        let system = lab.system_of(&copied.from)?;
        let tree = lab
            .inputs()?
            .tree(&copied.from, &system, Keep::Copy, MOST_BYTES)?;
        let mut to = folder.join(&copied.to);
        let into = root.is_folder(&to) || copied.to.as_os_str().as_encoded_bytes().ends_with(b"/");
        if copied.exact && into && tree.is_file() {
            to.extend(copied.from.file_name());
        }
        root.add_tree(&to, &tree, copied.exact)?;
    }
    for (path, bytes) in &boot.files {
        root.add_file(&folder.join(path), bytes.clone())?;
    }
    root.add_folder(&folder.join(&boot.folder))?;

    let (init, plan, input) = (
        Path::new("/init"),
        folder.join(PLAN_FILE),
        folder.join(INPUT_FILE),
    );
    for path in [init, &plan, &input] {
        root.check_free(path)?;
    }
    root.add_program(init, &*lab.built("wary-init", "wary-init")?)?;
    root.add_file(&plan, boot.plan()?)?;
    if let Some(bytes) = &boot.stdin {
        root.add_file(&input, bytes.clone())?;
    }
    Ok(root)
}

/// The kernel takes some too, so a guest that passes may yet say that it ran out.
fn check_fit(root: &Initramfs, memory_mb: u64) -> Result<()> {
    let (files_mb, most_mb) = (root.bytes() >> 20, MOST_BYTES >> 20);
    ensure!(
        files_mb <= most_mb,
        Input,
        "the guest's files take {files_mb} MB, and the limit is {most_mb} MB"
    );
    let least = MEMORY_PER_BYTE * files_mb;
    ensure!(
        least <= memory_mb,
        Input,
        "the guest's files do not fit in its memory of {memory_mb} MB: they take {files_mb} MB, \
         and unpacking them needs over {least} MB"
    );
    Ok(())
}
