//! Takes a boot's steps on the running system, with the guests' own init.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Component, Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use std::{env, thread};

use walkdir::WalkDir;
use wary_steps::PLAN_FILE;

use super::answers::{Answers, ending};
use super::key::Key;
use super::machine::Hardware;
use super::transcript::{GRACE, Transcript};
use crate::build::initramfs::OPEN;
use crate::build::inputs::{Input, Keep, Node, Program, Tree};
use crate::error::{ensure, fail};
use crate::process::Watchdog;
use crate::{Boot, Error, Lab, Result, files};

/// Seldom, because the lab shares the CPUs with the work.
const POLL: Duration = Duration::from_millis(100);

/// A hash of what can change an arm without a reboot, as it was at the start.
static SETTINGS: LazyLock<String> = LazyLock::new(|| {
    let folders = [
        "/sys/devices/system/cpu/vulnerabilities",
        "/sys/kernel/wary",
    ];
    let walk = |folder| WalkDir::new(folder).max_depth(1).sort_by_file_name();
    let entries = folders.into_iter().flat_map(walk).flatten();
    files::fingerprint(entries.filter_map(|entry| fs::read(entry.path()).ok()))
});

/// All that a run needs, built and read. Programs, their libraries and the copies to absolute
/// paths are used in place.
pub struct Work<'a> {
    lab: &'a Lab,
    boot: &'a Boot,
    init: Arc<Program>,
    /// By their names on `PATH`.
    programs: Vec<(String, Arc<Program>)>,
    copies: Vec<(&'a Path, Arc<Tree>)>,
}

impl<'a> Work<'a> {
    pub fn gather(lab: &'a Lab, boot: &'a Boot) -> Result<Self> {
        lab.arm(&boot.arm)?;
        ensure!(
            boot.command.is_none(),
            Input,
            "the machine host boots no guest: only bench runs on it"
        );
        // Debian's sh has no pipefail.
        let mut programs = vec![("sh".into(), lab.program(Path::new("bash"))?)];
        programs.extend(lab.programs(boot)?);
        let mut copies = Vec::new();
        for copied in &boot.copies {
            let keep = match copied.to.is_absolute() {
                true => Keep::Hash,
                false => Keep::Copy,
            };
            copies.push((
                &*copied.to,
                lab.inputs()?
                    .tree(&copied.from, Path::new("/"), keep, u64::MAX)?,
            ));
        }
        Ok(Self {
            init: lab.built("wary-init", "wary-init")?,
            lab,
            boot,
            programs,
            copies,
        })
    }

    pub fn key(&self) -> Result<Key> {
        let mut work = vec![self.boot.plan()?, self.init.file.sha256.clone().into()];
        let mut add = |name: &Path, contents: &[u8]| {
            work.extend([name.as_os_str().as_encoded_bytes(), contents].map(Vec::from));
        };
        for (name, program) in &self.programs {
            add(Path::new(name), program.file.sha256.as_bytes());
        }
        for (path, file) in self.libraries() {
            add(path, file.sha256.as_bytes());
        }
        for (to, tree) in &self.copies {
            for (path, node) in &tree.entries {
                match node {
                    Node::File(file) => add(&to.join(path), file.sha256.as_bytes()),
                    Node::Folder { .. } => add(&to.join(path), b""),
                }
            }
        }
        for (path, bytes) in &self.boot.files {
            add(Path::new(path), bytes);
        }
        let kernel = |name| files::read_text(&Path::new("/proc").join(name));
        let arm = self.lab.arm(&self.boot.arm)?.cmdline;
        Ok(Key {
            machine: files::fingerprint(["host", &Hardware::find().cpu_name()]),
            arm: files::fingerprint([
                arm,
                kernel("version")?,
                kernel("cmdline")?,
                SETTINGS.clone(),
            ]),
            work: files::fingerprint(work),
        })
    }

    fn libraries(&self) -> impl Iterator<Item = &(PathBuf, Arc<Input>)> {
        let of_programs = self.programs.iter().flat_map(|(_, it)| &it.libraries);
        of_programs.chain(self.copies.iter().flat_map(|(_, it)| &it.libraries))
    }

    fn check_unchanged(&self) -> Result<()> {
        let programs = self.programs.iter().map(|(_, program)| &program.file);
        let mut files = programs.chain(self.libraries().map(|(_, file)| file));
        files.try_for_each(|file| file.check_unchanged())?;
        self.in_place().try_for_each(Tree::check_unchanged)
    }

    fn in_place(&self) -> impl Iterator<Item = &Tree> {
        let copies = self.copies.iter().filter(|(to, _)| to.is_absolute());
        copies.map(|(_, tree)| &**tree)
    }

    pub fn answers(&self) -> Result<Answers> {
        self.check_unchanged()?;
        // /tmp is often in memory, and some tests are of the disk.
        let parent = env::var_os("TMPDIR").filter(|path| !path.is_empty());
        let parent = std::path::absolute(parent.unwrap_or("/var/tmp".into()))?;
        let scratch = tempfile::TempDir::with_prefix_in("wary-", &parent);
        let scratch = scratch.map_err(Error::file("write in", parent))?;
        let _sweeper = Watchdog::new(r#"sleep 2; rm -rf -- "$1""#, scratch.path())?;
        let folder = scratch.path().join("lab");
        // The work may run as another user.
        open_to_all(scratch.path())?;
        self.unpack(&folder)?;

        let [reports, errors] = ["reports", "errors"].map(|name| scratch.path().join(name));
        let path = env::var_os("PATH").unwrap_or_default();
        let path = [folder.join("bin")]
            .into_iter()
            .chain(env::split_paths(&path));
        let path =
            env::join_paths(path).map_err(|error| Error::Host(format!("TMPDIR: {error}")))?;
        let mut init = Command::new(&self.init.origin);
        init.arg(&folder)
            .env("LAB", &folder)
            .env("PATH", path)
            .env("LC_ALL", "C")
            // Ctrl-C must leave it alive, to clear up after the lab.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(File::create(&reports)?)
            .stderr(File::create(&errors)?);
        let mut transcript = Transcript::new(File::open(&reports)?, self.boot);
        let mut init = Init(
            init.spawn()
                .map_err(Error::file("run", &self.init.origin))?,
        );
        let limit = self.boot.deadline.unwrap_or(Duration::MAX);
        let in_time = init.ends_within(limit);
        drop(init);
        self.in_place().for_each(Tree::allow_own_changes);

        ensure!(in_time, Guest, "it {}", transcript.timed_out(limit));
        transcript.read()?;
        if transcript.status.is_none() {
            let errors = ending(&files::read_text(&errors)?);
            let message = format!("it {}\n{errors}", transcript.unfinished());
            fail!(Guest, "{}", message.trim_end());
        }
        self.check_unchanged()?;
        Ok(transcript.answers)
    }

    fn unpack(&self, folder: &Path) -> Result<()> {
        let bin = folder.join("bin");
        make_folder(&bin)?;
        for (name, program) in &self.programs {
            let _ = fs::remove_file(bin.join(name));
            symlink(&program.origin, bin.join(name))?;
        }
        for (to, tree) in self.copies.iter().filter(|(to, _)| to.is_relative()) {
            for (path, node) in &tree.entries {
                let path = inside(folder, &to.join(path))?;
                match node {
                    Node::Folder { .. } => make_folder(&path)?,
                    Node::File(file) => make_file(&path, File::open(&file.path)?)?,
                }
            }
        }
        for (path, bytes) in &self.boot.files {
            make_file(&inside(folder, Path::new(path))?, &bytes[..])?;
        }
        make_file(&folder.join(PLAN_FILE), &self.boot.plan()?[..])
    }
}

fn inside(folder: &Path, path: &Path) -> Result<PathBuf> {
    let stays = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    ensure!(
        path.components().all(stays),
        Input,
        "the machine host puts files only in the lab's folder, and {} is outside it",
        path.display()
    );
    Ok(PathBuf::from_iter(folder.join(path).components()))
}

fn open_to_all(path: &Path) -> Result<()> {
    fs::set_permissions(path, Permissions::from_mode(OPEN)).map_err(Error::file("write", path))
}

fn make_folder(path: &Path) -> Result<()> {
    if !path.is_dir() {
        path.parent().map(make_folder).transpose()?;
        fs::create_dir(path).map_err(Error::file("create", path))?;
        open_to_all(path)?;
    }
    Ok(())
}

fn make_file(path: &Path, mut contents: impl std::io::Read) -> Result<()> {
    path.parent().map(make_folder).transpose()?;
    // It may be a link to one of the host's programs.
    let _ = fs::remove_file(path);
    let written =
        File::create_new(path).and_then(|mut file| std::io::copy(&mut contents, &mut file));
    written.map_err(Error::file("write", path))?;
    open_to_all(path)
}

/// When its input ends, as it does here or at the lab's death, init ends all that it started.
struct Init(Child);

impl Init {
    fn ends_within(&mut self, limit: Duration) -> bool {
        let start = Instant::now();
        while let Ok(None) = self.0.try_wait() {
            if start.elapsed() > limit {
                return false;
            }
            thread::sleep(POLL);
        }
        true
    }
}

impl Drop for Init {
    fn drop(&mut self) {
        self.0.stdin = None;
        self.ends_within(GRACE);
    }
}
