//! The guest's shell and applets.

use std::sync::Arc;

use super::inputs::{Input, Inputs, Libraries, Program};
use crate::{Error, Result, files};

pub struct Busybox {
    pub file: Arc<Input>,
    pub libraries: Libraries,
    pub applets: Vec<String>,
}

impl Busybox {
    pub fn new(program: &Program) -> Result<Self> {
        let applets = applets(&files::read(&program.file.path)?);
        Ok(Self {
            file: Arc::clone(&program.file),
            libraries: program.libraries.clone(),
            applets: applets.ok_or_else(no_table)?,
        })
    }

    /// A copy that lacks the applets named in `replaced`.
    pub fn without(&self, inputs: &Inputs, replaced: &[String]) -> Result<Self> {
        let mut bytes = files::read(&self.file.path)?;
        hide(&mut bytes, &self.applets, replaced).ok_or_else(no_table)?;
        let kept = self.applets.iter().filter(|it| !replaced.contains(it));
        Ok(Self {
            file: inputs.made("busybox", &bytes)?,
            libraries: self.libraries.clone(),
            applets: kept.cloned().collect(),
        })
    }
}

fn no_table() -> Error {
    Error::Host("cannot find busybox's applet table".into())
}

/// The table is sorted, and ends with an empty name. This host may be unable to run the program.
fn applets(program: &[u8]) -> Option<Vec<String>> {
    let table = &program[memchr::memmem::find(program, b"[\0[[\0")?..];
    let names = table
        .split(|&byte| byte == 0)
        .take_while(|name| !name.is_empty());
    names
        .map(|name| String::from_utf8(name.into()).ok())
        .collect()
}

/// Debian's busybox shell runs an applet without looking at `PATH`, and has no
/// switch for that. So the guest's copy gets those names misspelt in its table,
/// by one step in the last letter, which keeps the table sorted.
fn hide(program: &mut [u8], applets: &[String], replaced: &[String]) -> Option<()> {
    let mut end = memchr::memmem::find(program, applets.join("\0").as_bytes())?;
    for applet in applets {
        end += applet.len();
        if replaced.contains(applet) {
            program[end - 1] -= 1;
        }
        end += 1;
    }
    Some(())
}
