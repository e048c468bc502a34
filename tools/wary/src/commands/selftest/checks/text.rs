//! Only trusted processes have the twin of the kernel's text.

use anyhow::{Context, Result};
use wary_core::level::Level;

use crate::commands::selftest::report::Finding;
use crate::commands::selftest::subject::{Order, Subject};
use crate::commands::selftest::trial::Trial;

pub fn only_the_trusted_have_the_twin(trial: &Trial) -> Result<Finding> {
    let skipped = trial.system.value("skipped")?;
    if !skipped.split(' ').any(|it| it == "thunks") {
        return Ok(Finding::skip("every process runs the stock text here"));
    }
    if !trial.is_root {
        return Ok(Finding::skip("only root can read the kernel's text"));
    }
    let read = |subject: &mut Subject| subject.ask::<Option<Vec<u8>>>(Order::ReadText);
    let Some(stock) = read(&mut Subject::start(trial, Level::Isolated)?)? else {
        return Ok(Finding::skip("this kernel hides its text from root"));
    };
    let differences = |subject: &mut Subject| -> Result<usize> {
        let seen = read(subject)?.context("the kernel's text can no longer be read")?;
        Ok(seen.iter().zip(&stock).filter(|(a, b)| a != b).count())
    };
    let mut subject = Subject::start(trial, Level::Trusted)?;
    let while_trusted = differences(&mut subject)?;
    subject.ask_for(Level::Isolated)?;
    let finding = match (while_trusted, differences(&mut subject)?) {
        (0, _) => Finding::fail("a trusted and an isolated process have the same text"),
        (_, 0) => Finding::pass("a trusted process has its own text, and loses it at a rise"),
        _ => Finding::fail("a process that rose to isolated does not have the stock text"),
    };
    Ok(finding.with("differing_bytes", while_trusted))
}
