//! The host's files that boots are made of. Each is read once, so that an edit in the middle of a
//! campaign reaches none of its boots.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf, absolute};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use lddtree::DependencyAnalyzer;
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use crate::cache::{Cache, Scratch};
use crate::error::{ensure, fail};
use crate::host::memo::Memo;
use crate::target::Architecture;
use crate::{Error, Result, say};

/// A file as it was when it was first read.
#[derive(Debug)]
pub struct Input {
    /// Where those bytes are: in a copy, or in the file itself if it is used in place.
    pub path: PathBuf,
    pub sha256: String,
    pub size: u64,
    pub mode: u32,
    origin: PathBuf,
    stamp: Stamp,
}

/// If this is the same, the file need not be read again.
type Stamp = (u64, u64, u64, i64, i64);

fn stamp(file: &Metadata) -> Stamp {
    let (seconds, nanoseconds) = (file.ctime(), file.ctime_nsec());
    (file.dev(), file.ino(), file.len(), seconds, nanoseconds)
}

impl Input {
    fn read(origin: &Path, copy: Option<PathBuf>) -> Result<Self> {
        let found = fs::metadata(origin).map_err(Error::file("read", origin))?;
        ensure!(
            found.is_file(),
            Input,
            "{} is not an ordinary file",
            origin.display()
        );
        let mut from = File::open(origin).map_err(Error::file("read", origin))?;
        if let Some(copy) = &copy {
            let copied = File::create_new(copy).and_then(|mut to| io::copy(&mut from, &mut to));
            copied.map_err(Error::file("keep a copy of", origin))?;
            from = File::open(copy)?;
        }
        let mut hash = Sha256::new();
        Ok(Self {
            size: io::copy(&mut from, &mut hash).map_err(Error::file("read", origin))?,
            sha256: format!("{:x}", hash.finalize()),
            path: copy.unwrap_or(origin.into()),
            mode: found.mode() & 0o7777,
            origin: origin.into(),
            stamp: stamp(&found),
        })
    }

    /// For a file that is used where it lies.
    pub fn check_unchanged(&self) -> Result<()> {
        let untouched = fs::metadata(&self.origin).is_ok_and(|now| stamp(&now) == self.stamp);
        let same = || Self::read(&self.origin, None).is_ok_and(|now| now.sha256 == self.sha256);
        match untouched || same() {
            true => Ok(()),
            false => Err(changed(&self.origin)),
        }
    }

    /// `None` unless it is an ELF file.
    pub fn elf_machine(&self) -> Option<u16> {
        let mut header = [0; 20];
        File::open(&self.path).ok()?.read_exact(&mut header).ok()?;
        (header.starts_with(b"\x7fELF")).then(|| u16::from_le_bytes([header[18], header[19]]))
    }

    pub fn starts_with(&self, magic: &[u8]) -> bool {
        let mut start = vec![0; magic.len()];
        let read = File::open(&self.path).and_then(|mut file| file.read_exact(&mut start));
        read.is_ok() && start == magic
    }
}

fn changed(path: &Path) -> Error {
    let path = path.display();
    Error::Input(format!("{path} has changed since this run first read it"))
}

/// Each library, and the loader, with its path in a guest.
pub type Libraries = Vec<(PathBuf, Arc<Input>)>;

/// A script, or an ELF program with its libraries.
pub struct Program {
    pub origin: PathBuf,
    pub file: Arc<Input>,
    pub libraries: Libraries,
}

/// A folder or a single file, with the libraries of any programs in it. Links are followed.
pub struct Tree {
    origin: PathBuf,
    /// Each path from the top, which is the first. A folder comes before what it holds.
    pub entries: Vec<(PathBuf, Node)>,
    pub libraries: Libraries,
    is_written_by_work: AtomicBool,
}

pub enum Node {
    Folder { mode: u32 },
    File(Arc<Input>),
}

impl Tree {
    pub fn is_file(&self) -> bool {
        matches!(self.entries[..], [(_, Node::File(_))])
    }

    /// Work on the host may write in its own files. They are then used as they are, and the next
    /// campaign finds them changed.
    pub fn allow_own_changes(&self) {
        if let Err(change) = self.check_unchanged() {
            self.is_written_by_work.store(true, Ordering::Relaxed);
            say!("{change}. Later boots get it as it is then, and a later run repeats them all.");
        }
    }

    pub fn check_unchanged(&self) -> Result<()> {
        if self.is_written_by_work.load(Ordering::Relaxed) {
            return Ok(());
        }
        let now = walk(&self.origin, u64::MAX)?;
        let then = self.entries.iter().map(|(path, _)| self.origin.join(path));
        if !then.eq(now.into_iter().map(DirEntry::into_path)) {
            return Err(changed(&self.origin));
        }
        self.entries.iter().try_for_each(|(_, node)| match node {
            Node::File(file) => file.check_unchanged(),
            Node::Folder { .. } => Ok(()),
        })
    }
}

/// The room that a file or a folder takes in a guest's memory.
pub fn in_pages(size: u64) -> u64 {
    size.max(1).next_multiple_of(4096)
}

fn walk(root: &Path, limit: u64) -> Result<Vec<DirEntry>> {
    let (mut entries, mut total) = (Vec::new(), 0);
    for entry in WalkDir::new(root).follow_links(true).sort_by_file_name() {
        let entry = match entry {
            // A link that leads nowhere, or in a circle.
            Err(error) if error.depth() > 0 && error.path().is_some_and(Path::is_symlink) => {
                continue;
            }
            entry => entry?,
        };
        let found = entry.metadata()?;
        if found.is_file() || found.is_dir() || entry.depth() == 0 {
            total += in_pages(found.len());
            entries.push(entry);
        }
        if total > limit {
            let path = root.into();
            return Err(Error::TooLarge { path, limit });
        }
    }
    Ok(entries)
}

fn multiarch_folders(system: &Path) -> Vec<PathBuf> {
    let crosses = Architecture::ALL.iter().flat_map(|arch| &arch.cross);
    crosses
        .map(|it| system.join("usr/lib").join(it.triplet))
        .collect()
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Keep {
    /// A copy, in the cache's scratch space.
    Copy,
    /// Only the hash, of a file that is used in place.
    Hash,
}

pub struct Inputs {
    scratch: Scratch,
    copies: AtomicU64,
    files: Memo<(PathBuf, Keep), Arc<Input>>,
    programs: Memo<PathBuf, Arc<Program>>,
    trees: Memo<(PathBuf, Keep), Arc<Tree>>,
}

impl Inputs {
    pub fn new(cache: &Cache) -> Result<Self> {
        Ok(Self {
            scratch: cache.scratch()?,
            copies: AtomicU64::new(0),
            files: Memo::default(),
            programs: Memo::default(),
            trees: Memo::default(),
        })
    }

    /// It keeps the start of the name, for the messages of whatever reads it.
    fn place_for(&self, origin: &Path) -> PathBuf {
        let number = self.copies.fetch_add(1, Ordering::Relaxed);
        let name = origin.file_name().unwrap_or_default().to_string_lossy();
        self.scratch.path().join(format!("{number}-{name:.50}"))
    }

    pub fn file(&self, path: &Path, keep: Keep) -> Result<Arc<Input>> {
        self.files.get((absolute(path)?, keep), || {
            let copy = (keep == Keep::Copy).then(|| self.place_for(path));
            Input::read(path, copy).map(Arc::new)
        })
    }

    /// Keeps bytes that the lab has made.
    pub fn made(&self, name: &str, bytes: &[u8]) -> Result<Arc<Input>> {
        let path = self.place_for(Path::new(name));
        let written = File::create_new(&path).and_then(|mut file| file.write_all(bytes));
        written.map_err(Error::file("write", &path))?;
        Input::read(&path, None).map(Arc::new)
    }

    /// Its libraries are looked for under `system`, as if that were `/`.
    pub fn program(&self, path: &Path, system: &Path) -> Result<Arc<Program>> {
        let origin = absolute(path)?;
        self.programs.get(origin.clone(), || {
            let file = self.file(path, Keep::Copy)?;
            // On the host, a shell runs any other file as a script.
            let libraries = match file.starts_with(b"\x7fELF") {
                true => self.libraries(path, system)?,
                false => Vec::new(),
            };
            Ok(Arc::new(Program {
                origin,
                file,
                libraries,
            }))
        })
    }

    /// They go flat into /lib, where every distribution's loader finds them.
    fn libraries(&self, program: &Path, system: &Path) -> Result<Libraries> {
        let shown = program.display();
        let mut analyzer = DependencyAnalyzer::new(system.into());
        // No package's script has run there to write ld.so.conf.
        if system != Path::new("/") {
            analyzer = analyzer.library_paths(multiarch_folders(system));
        }
        let needs = analyzer.analyze(program.canonicalize()?);
        let needs = needs.map_err(|error| {
            Error::Input(format!(
                "{shown} is neither a program nor a script: {error}"
            ))
        })?;
        let loader = needs.interpreter.map(PathBuf::from);
        let mut libraries = Libraries::new();
        for (name, library) in needs.libraries {
            let Some(found) = library.realpath else {
                fail!(Host, "{shown} needs {name}, which this host lacks");
            };
            if !loader.as_ref().is_some_and(|path| path.ends_with(&name)) {
                libraries.push((Path::new("/lib").join(name), self.file(&found, Keep::Copy)?));
            }
        }
        if let Some(path) = loader {
            let found = system.join(path.strip_prefix("/").unwrap_or(&path));
            libraries.push((path, self.file(&found, Keep::Copy)?));
        }
        libraries.sort_by(|one, other| one.0.cmp(&other.0));
        Ok(libraries)
    }

    /// One that takes more than `limit` bytes is refused before any of it is read. `system` is
    /// as for [`Self::program`].
    pub fn tree(&self, root: &Path, system: &Path, keep: Keep, limit: u64) -> Result<Arc<Tree>> {
        self.trees.get((absolute(root)?, keep), || {
            let (mut entries, mut libraries) = (Vec::new(), Libraries::new());
            for entry in walk(root, limit)? {
                let found = entry.metadata()?;
                let node = if found.is_dir() {
                    let mode = found.mode() & 0o7777;
                    Node::Folder { mode }
                } else {
                    let file = self.file(entry.path(), keep)?;
                    // Not every such file is a program for this host. One that is will name what it lacks.
                    if file.starts_with(b"\x7fELF") {
                        libraries.extend(self.libraries(entry.path(), system).unwrap_or_default());
                    }
                    Node::File(file)
                };
                let path = entry.path().strip_prefix(root).unwrap_or(entry.path());
                entries.push((path.into(), node));
            }
            libraries.sort_by(|one, other| one.0.cmp(&other.0));
            libraries.dedup_by(|one, other| one.0 == other.0);
            Ok(Arc::new(Tree {
                origin: root.into(),
                entries,
                libraries,
                is_written_by_work: AtomicBool::new(false),
            }))
        })
    }
}
