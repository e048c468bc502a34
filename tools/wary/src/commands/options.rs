//! Arguments that several commands take.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use strum::{EnumMessage, VariantArray};
use wary_core::detector::rule::Settings;
use wary_core::level::Policy;
use wary_core::settings::{self, Values};

/// Parses one of a library's enums. Each variant's comment is its help.
pub fn choice<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantArray + EnumMessage + Into<&'static str> + Copy + Send + Sync,
{
    let value =
        |&it: &T| PossibleValue::new(it.into()).help(it.get_documentation().unwrap_or_default());
    PossibleValuesParser::new(T::VARIANTS.iter().map(value)).try_map(|word| {
        let mut variants = T::VARIANTS.iter().copied();
        variants
            .find(|&it| word.eq_ignore_ascii_case(it.into()))
            .ok_or("it is none of them")
    })
}

/// What `wary cgroup` and `wary unit` can change.
#[derive(clap::Args)]
pub struct NewTerms {
    /// The level of its processes
    #[arg(long, ignore_case = true, value_parser = choice::<Policy>())]
    pub level: Option<Policy>,
    /// Give no verdicts there, so that a probe there is never noticed
    #[arg(long)]
    exempt: bool,
    /// End the exemption
    #[arg(long, conflicts_with = "exempt")]
    no_exempt: bool,
}

impl NewTerms {
    pub fn exempt(&self) -> Option<bool> {
        (self.exempt || self.no_exempt).then_some(self.exempt)
    }

    pub fn is_empty(&self) -> bool {
        self.level.is_none() && self.exempt().is_none()
    }
}

#[derive(clap::Args)]
pub struct Overrides {
    /// Take settings from a file in the form of wary.toml(5)
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Change one setting, such as gamma=20 or rule=ratios
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
}

impl Overrides {
    /// Those that have a part in scoring.
    pub fn values(&self) -> Result<Values> {
        let scoring = Settings::default().values();
        let config = self.config.as_deref().map(settings::file::read);
        let mut values = config.transpose()?.unwrap_or_default().values;
        values.retain(|(name, _)| scoring.contains_key(*name));
        for word in &self.set {
            let (name, value) = settings::assignment(word)?;
            ensure!(scoring.contains_key(name), "{name} has no part in scoring");
            values.push((name, value));
        }
        Ok(values)
    }
}
