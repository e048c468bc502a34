//! The cgroups of the v2 hierarchy, and their files `cgroup.wary` and `cgroup.wary.exempt`.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf, absolute};

use nix::errno::Errno;
use procfs::FromRead;
use procfs::process::MountInfos;

use super::{Error, Result, System, errno};
use crate::level::{Level, Policy};
use crate::settings::places::Terms;
use crate::text::printable;

const LEVEL: &str = "cgroup.wary";
const EXEMPT: &str = "cgroup.wary.exempt";

#[derive(Clone)]
pub struct Cgroup {
    system: System,
    mount: PathBuf,
    /// From the mount.
    path: PathBuf,
}

impl std::fmt::Display for Cgroup {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            out,
            "/{}",
            printable(self.path.as_os_str().as_encoded_bytes())
        )
    }
}

fn mounts(system: &System) -> Result<Vec<PathBuf>> {
    let own = "/proc/self/mountinfo";
    let text = system.read(own).map_err(Error::io("read", own))?;
    let all = MountInfos::from_read(text.as_bytes())?.into_iter();
    let ours = all.filter(|mount| mount.fs_type == "cgroup2");
    // The kernel writes a space in a path as \040.
    let unescaped = |path: &Path| path.to_string_lossy().replace("\\040", " ").into();
    Ok(ours.map(|mount| unescaped(&mount.mount_point)).collect())
}

/// A process's path in the hierarchy, as /proc/PID/cgroup has it.
pub fn path_of(system: &System, process: impl std::fmt::Display) -> Option<Vec<u8>> {
    let bytes = fs::read(system.path(format!("/proc/{process}/cgroup"))).ok()?;
    let mut lines = bytes.split(|&byte| byte == b'\n');
    Some(lines.find_map(|line| line.strip_prefix(b"0::"))?.into())
}

impl Cgroup {
    /// By its folder, or by its path in the hierarchy. It need not exist.
    pub fn named(system: &System, name: &Path) -> Result<Self> {
        let mounts = mounts(system)?;
        let whole = absolute(name).map_err(Error::io("find", name))?;
        let inside = |mount: &PathBuf| Some((mount.clone(), whole.strip_prefix(mount).ok()?));
        let (mount, path) = match mounts.iter().find_map(inside) {
            Some(found) => found,
            None => (mounts.first().ok_or(Error::NoCgroups)?.clone(), name),
        };
        if path.components().any(|part| part == Component::ParentDir) {
            return Err(Error::CgroupName(name.into()));
        }
        let names = path.components();
        let names = names.filter(|part| matches!(part, Component::Normal(_)));
        Ok(Self {
            system: system.clone(),
            path: names.collect(),
            mount,
        })
    }

    pub fn existing(system: &System, name: &Path) -> Result<Self> {
        let cgroup = Self::named(system, name)?;
        match cgroup.exists() {
            true => Ok(cgroup),
            false => Err(Error::NoCgroup(cgroup.to_string())),
        }
    }

    /// The caller's, unless it cannot see that.
    pub fn own(system: &System) -> Option<Self> {
        use std::os::unix::ffi::OsStringExt;
        let path = std::ffi::OsString::from_vec(path_of(system, "self")?);
        Self::existing(system, Path::new(&path)).ok()
    }

    pub fn folder(&self) -> PathBuf {
        self.system.path(self.mount.join(&self.path))
    }

    pub fn exists(&self) -> bool {
        self.folder().is_dir()
    }

    pub fn create(&self) -> Result<()> {
        fs::create_dir_all(self.folder()).map_err(Error::io("create", self.folder()))
    }

    pub fn name(&self) -> Option<&str> {
        self.path.file_name()?.to_str()
    }

    /// Itself first. The last is the top of what is mounted.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        self.path.ancestors().map(|path| Self {
            path: path.into(),
            ..self.clone()
        })
    }

    fn read(&self, file: &str) -> io::Result<String> {
        self.system.read(self.mount.join(&self.path).join(file))
    }

    /// What was written to it. The root has no say.
    pub fn policy(&self) -> Policy {
        let word = self.read(LEVEL).ok();
        word.and_then(|word| word.parse().ok()).unwrap_or_default()
    }

    /// The highest policy on its path, and the topmost cgroup that has it.
    pub fn in_effect(&self) -> (Policy, Self) {
        let policies = self.ancestors().map(|cgroup| (cgroup.policy(), cgroup));
        let highest = policies.max_by_key(|(policy, _)| *policy);
        highest.unwrap_or_else(|| (Policy::Default, self.clone()))
    }

    /// The level below which nothing in it can run, and the cgroup that says so.
    pub fn floor(&self) -> Option<(Level, Self)> {
        let (policy, cgroup) = self.in_effect();
        Some((policy.floor()?, cgroup))
    }

    /// By its own file, or by one above it.
    pub fn is_exempt(&self) -> bool {
        self.ancestors().any(|cgroup| cgroup.terms().exempt)
    }

    /// What was written to its own files.
    pub fn terms(&self) -> Terms {
        Terms {
            policy: self.policy(),
            exempt: self.read(EXEMPT).is_ok_and(|text| text == "1"),
        }
    }

    pub fn set_policy(&self, policy: Policy) -> Result<()> {
        self.write(LEVEL, policy.into())
    }

    pub fn set_exempt(&self, exempt: bool) -> Result<()> {
        self.write(EXEMPT, if exempt { "1" } else { "0" })
    }

    fn write(&self, file: &str, word: &str) -> Result<()> {
        let path = self.mount.join(&self.path).join(file);
        let is_top = self.path.as_os_str().is_empty();
        let written = self.system.write(&path, word);
        written.map_err(|error| match errno(&error) {
            Errno::ENOENT if is_top => Error::RootCgroup,
            Errno::ENOENT if self.exists() => Error::OlderKernel,
            Errno::ENOENT => Error::NoCgroup(self.to_string()),
            Errno::EACCES => Error::CgroupNotOwned(self.to_string()),
            Errno::EPERM => Error::CgroupLowered(self.to_string()),
            _ => Error::io("write", path)(error),
        })
    }

    /// Those of the whole subtree. `None` once the cgroup is gone.
    pub fn processes(&self) -> Result<Option<Vec<u32>>> {
        let (mut pids, mut folders) = (Vec::new(), vec![self.folder()]);
        while let Some(folder) = folders.pop() {
            match fs::read_to_string(folder.join("cgroup.procs")) {
                Ok(text) => pids.extend(text.lines().flat_map(str::parse::<u32>)),
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    return Err(Error::io("read", folder)(error));
                }
                // It has gone, or it is threaded and the cgroup above lists its processes.
                Err(_) => continue,
            }
            let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
            let below = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            folders.extend(below.map(|entry| entry.path()));
        }
        // Zero stands for a process of another pid namespace.
        pids.retain(|&pid| pid != 0);
        Ok(self.exists().then_some(pids))
    }
}
