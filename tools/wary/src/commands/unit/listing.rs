//! Changes one unit's line in wary.toml, and leaves the rest as its owner wrote it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;
use toml_edit::{DocumentMut, Item, Table, TableLike, value};
use wary_core::settings::file;
use wary_core::settings::places::{Terms, UNITS, Unit};

use crate::output::folder_of;

/// Under any of its spellings: `a`, `"a.service"`, or `a.service`, which is a table.
fn remove(table: &mut dyn TableLike, prefix: &str, unit: &Unit) {
    let mut spellings = Vec::new();
    for (key, item) in table.iter_mut() {
        let name = format!("{prefix}{}", key.get());
        match item.as_table_like_mut() {
            Some(below) => remove(below, &format!("{name}."), unit),
            None if name.parse::<Unit>().is_ok_and(|it| it == *unit) => {
                spellings.push(key.get().to_owned());
            }
            None => {}
        }
    }
    for key in spellings {
        table.remove(&key);
    }
}

/// `text` is a valid wary.toml.
fn with_unit(text: &str, unit: &Unit, terms: Terms) -> Result<String> {
    let mut document: DocumentMut = text.parse()?;
    let is_section = |key: &String| key.eq_ignore_ascii_case(UNITS);
    let section = document.iter().map(|(key, _)| key.into()).find(is_section);
    let Some(section) = section else {
        // The library would put it above the comments that end the file.
        let mut added = DocumentMut::new();
        added[UNITS] = Item::Table(Table::from_iter([(unit.to_string(), terms.to_string())]));
        return Ok(match terms == Terms::default() {
            true => text.into(),
            false => format!("{}\n\n{added}", text.trim_end())
                .trim_start()
                .into(),
        });
    };
    let table = document[&section].as_table_like_mut();
    let table = table.context("units is no section")?;
    let is_unit = |key: &str| key.parse::<Unit>().is_ok_and(|it| it == *unit);
    let line =
        (table.iter_mut()).find_map(|(key, item)| item.as_value_mut().filter(|_| is_unit(&key)));
    match line {
        Some(old) if terms != Terms::default() => {
            let comments = old.decor().clone();
            *old = terms.to_string().into();
            *old.decor_mut() = comments;
        }
        _ => {
            remove(table, "", unit);
            if terms != Terms::default() {
                table.insert(&unit.to_string(), value(terms.to_string()));
            }
        }
    }
    Ok(document.to_string())
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    let mut draft = NamedTempFile::new_in(folder_of(path))?;
    draft.write_all(text.as_bytes())?;
    let old = path.metadata().ok();
    let mode = old.as_ref().map_or(0o644, MetadataExt::mode);
    let file = draft.as_file();
    file.set_permissions(PermissionsExt::from_mode(mode))?;
    let owner = old.map(|old| (old.uid(), old.gid())).unzip();
    fchown(file, owner.0, owner.1)?;
    file.sync_all()?;
    Ok(draft.persist(path).map(drop)?)
}

/// Gives the unit the terms that `change` makes of its present ones, and returns those.
pub fn update(path: &Path, unit: &Unit, change: impl FnOnce(Terms) -> Terms) -> Result<Terms> {
    // It may be a link into a repository of configuration.
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    // Or one run could undo another's work.
    let turn = File::open(folder_of(&path))?;
    turn.lock()?;
    let (mut units, text) = match path.exists() {
        true => (file::read(&path)?.places.units, fs::read_to_string(&path)?),
        false => (Default::default(), format!("format = {}\n", file::FORMAT)),
    };
    let old = units.remove(unit).unwrap_or_default();
    let terms = change(old);
    if terms == old {
        return Ok(terms);
    }
    let text = with_unit(&text, unit, terms)?;
    units.extend((terms != Terms::default()).then(|| (unit.clone(), terms)));
    let is_right = file::parse(&text).is_ok_and(|config| config.places.units == units);
    ensure!(
        is_right,
        "edit {} by hand: its form is unusual",
        path.display()
    );
    replace(&path, &text).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(terms)
}

#[cfg(test)]
mod tests {
    use super::with_unit;

    #[test]
    fn only_the_units_line_changes() {
        for (text, terms, expected) in [
            (
                "gamma = 5\n#beta = 1\n",
                "trusted",
                "gamma = 5\n#beta = 1\n\n[units]\n\"db.service\" = \"trusted\"\n",
            ),
            (
                "[Units]\n# Why\ndb = 'trusted' # ours\n",
                "isolated",
                "[Units]\n# Why\ndb = \"isolated\" # ours\n",
            ),
            (
                "[units]\ndb.service = 'trusted'\nb = 'isolated'\n",
                "default",
                "[units]\nb = 'isolated'\n",
            ),
            (
                "[units]\ndb.slice = 'isolated'\n[cgroups]\n",
                "exempt",
                "[units]\ndb.slice = 'isolated'\n\"db.service\" = \"exempt\"\n[cgroups]\n",
            ),
            ("# Nothing\n", "default", "# Nothing\n"),
        ] {
            let changed = with_unit(text, &"db".parse().unwrap(), terms.parse().unwrap());
            assert_eq!(changed.unwrap(), expected);
        }
    }
}
