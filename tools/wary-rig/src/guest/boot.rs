//! The description of one boot.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use wary_steps::{Attached, Plan, Step};

use crate::{Flavour, Kernel, Machine};

#[derive(Clone, Debug)]
#[must_use]
pub struct Boot {
    pub(crate) arm: String,
    pub(crate) machine: Machine,
    pub(crate) cpu: Option<String>,
    pub(crate) cpus: u32,
    pub(crate) threads: u32,
    pub(crate) parallel: bool,
    pub(crate) memory_mb: u32,
    pub(crate) room_for_files: bool,
    pub(crate) seed: u64,
    pub(crate) flavour: Option<Flavour>,
    pub(crate) kernel: Option<Kernel>,
    /// The packages of its Debian root, if it has one.
    pub(crate) debian: Option<Vec<String>>,
    pub(crate) append: Vec<String>,
    pub(crate) qemu_args: Vec<OsString>,
    pub(crate) programs: Vec<PathBuf>,
    pub(crate) files: Vec<(String, Vec<u8>)>,
    pub(crate) copies: Vec<Copied>,
    pub(crate) steps: Vec<Step>,
    pub(crate) command: Option<Vec<OsString>>,
    pub(crate) folder: PathBuf,
    /// `None` if the input is sent while the command runs.
    pub(crate) stdin: Option<Vec<u8>>,
    pub(crate) deadline: Option<Duration>,
}

#[derive(Clone, Debug)]
pub(crate) struct Copied {
    pub from: PathBuf,
    pub to: PathBuf,
    /// By [`Boot::carry`].
    pub exact: bool,
}

impl Boot {
    pub fn new(arm: impl Into<String>, machine: Machine) -> Self {
        Self {
            arm: arm.into(),
            machine,
            cpu: None,
            cpus: 1,
            threads: 1,
            parallel: false,
            memory_mb: 640,
            room_for_files: false,
            seed: 1,
            flavour: None,
            kernel: None,
            debian: None,
            append: Vec::new(),
            qemu_args: Vec::new(),
            programs: Vec::new(),
            files: Vec::new(),
            copies: Vec::new(),
            steps: Vec::new(),
            command: None,
            folder: "/tmp".into(),
            stdin: Some(Vec::new()),
            deadline: Some(Duration::from_secs(600)),
        }
    }

    pub fn machine(&self) -> Machine {
        self.machine
    }

    /// On the model, a file's stem in vm/cpus and any of QEMU's flags: `skylake,-pcid`.
    /// Elsewhere, QEMU's `-cpu`.
    pub fn cpu(mut self, name: impl Into<String>) -> Self {
        self.cpu = Some(name.into());
        self
    }

    pub fn cpus(mut self, count: u32) -> Self {
        self.cpus = count;
        self
    }

    /// Makes each `count` CPUs with consecutive numbers the SMT siblings of one core.
    pub fn threads(mut self, count: u32) -> Self {
        self.threads = count;
        self
    }

    /// Runs the model's vCPUs at the same time, on the host's clock: for races, not for figures.
    pub fn parallel(mut self) -> Self {
        self.parallel = true;
        self
    }

    pub fn memory_mb(mut self, megabytes: u32) -> Self {
        self.memory_mb = megabytes;
        self
    }

    /// Adds memory for files of more than 128 MB, on top of [`Self::memory_mb`].
    pub fn room_for_files(mut self) -> Self {
        self.room_for_files = true;
        self
    }

    /// On the model, equal seeds give equal runs.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Boots this build. Without it, an unpatched arm that has no tree of its own boots the
    /// guest build with `wary=off`.
    pub fn flavour(mut self, flavour: Flavour) -> Self {
        self.flavour = Some(flavour);
        self
    }

    /// Boots a kernel that the lab did not build.
    pub fn kernel(mut self, kernel: Kernel) -> Self {
        self.kernel = Some(kernel);
        self
    }

    /// Boots a Debian root with these packages and wary's, and takes the steps once systemd has
    /// started all. Only the debug build has what that needs, so it is the default.
    pub fn debian(mut self, packages: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.debian = Some(packages.into_iter().map(Into::into).collect());
        self.flavour = self.flavour.or(Some(Flavour::Debug));
        self
    }

    /// Adds to the kernel's command line, after the arm's.
    pub fn append(mut self, args: impl Into<String>) -> Self {
        self.append.push(args.into());
        self
    }

    pub fn qemu_args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.qemu_args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Puts a program on the guest's `PATH`: a path, a name on the host's
    /// `PATH`, or one of the project's own.
    pub fn with(mut self, program: impl Into<PathBuf>) -> Self {
        self.programs.push(program.into());
        self
    }

    /// Puts an executable file in the guest. A relative path starts at the lab's folder.
    pub fn file(mut self, path: impl Into<String>, bytes: impl AsRef<[u8]>) -> Self {
        self.files.push((path.into(), bytes.as_ref().into()));
        self
    }

    /// Copies a file or folder of the host's, with the libraries of any programs in it, for every
    /// user to read and run. A relative `to` starts at the lab's folder. The machine `host` copies
    /// nothing to an absolute one, and expects the work to use `from` in place.
    pub fn copy(self, from: impl Into<PathBuf>, to: impl Into<PathBuf>) -> Self {
        self.add_copy(from.into(), to.into(), false)
    }

    /// As [`Self::copy`], but in a guest it acts like `cp -p`: modes are kept, and a file goes
    /// into `to` if that is a folder.
    pub fn carry(self, from: impl Into<PathBuf>, to: impl Into<PathBuf>) -> Self {
        self.add_copy(from.into(), to.into(), true)
    }

    fn add_copy(mut self, from: PathBuf, to: PathBuf, exact: bool) -> Self {
        self.copies.push(Copied { from, to, exact });
        self
    }

    /// Adds steps, which [`Lab::answers`](crate::Lab::answers) takes in order.
    pub fn steps(mut self, steps: impl IntoIterator<Item = Step>) -> Self {
        self.steps.extend(steps);
        self
    }

    /// The program and its arguments, which no shell sees. It runs after any steps.
    pub fn command(mut self, words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.command = Some(words.into_iter().map(Into::into).collect());
        self
    }

    /// Makes this folder, and starts the command there instead of in /tmp.
    pub fn folder(mut self, path: impl Into<PathBuf>) -> Self {
        self.folder = path.into();
        self
    }

    /// A shell script that stops at its first failure.
    pub fn script(self, text: impl AsRef<str>) -> Self {
        self.command(["sh", "-ec", text.as_ref()])
    }

    /// Fixed input, which keeps a run on the model repeatable.
    pub fn stdin(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.stdin = Some(bytes.as_ref().into());
        self
    }

    /// Takes input from [`Running::send_line`](crate::Running::send_line).
    /// It arrives on the host's clock, so the run does not repeat exactly.
    pub fn interactive(mut self) -> Self {
        self.stdin = None;
        self
    }

    /// The host's time from QEMU's start to the work's end. With `None`, only booting is limited.
    pub fn deadline(mut self, limit: impl Into<Option<Duration>>) -> Self {
        self.deadline = limit.into();
        self
    }

    /// Linux patches its code as it boots, and a parallel vCPU may keep a stale translation.
    pub(crate) fn starts_cpus_late(&self) -> bool {
        self.machine == Machine::Tcg && self.cpus > 1
    }

    /// What was put in the guest by name.
    fn own_paths(&self) -> Vec<PathBuf> {
        let copies = self.copies.iter().map(|copied| copied.to.clone());
        let files = self.files.iter().map(|(path, _)| path.into());
        copies.chain(files).chain([self.folder.clone()]).collect()
    }

    /// What init is to do, as JSON.
    pub(crate) fn plan(&self) -> std::io::Result<Vec<u8>> {
        let command = self.command.clone().map(|words| Attached {
            words,
            folder: self.folder.clone(),
        });
        Ok(serde_json::to_vec(&Plan {
            start_cpus: self.starts_cpus_late(),
            debian: self.debian.is_some().then(|| self.own_paths()),
            steps: self.steps.clone(),
            command,
        })?)
    }
}
