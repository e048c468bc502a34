//! Counts the events that the explorer wants, as it opens and closes branches.

use std::collections::BTreeMap;

use anyhow::Result;
use wary_pmu::meter::{self, Meter, Subject};
use wary_pmu::topdown::{Breakdown, Explorer, Formulas};

use super::measure::Method;

pub struct Slots<'a> {
    pub formulas: &'a Formulas,
    pub explorer: Explorer<'a>,
    pub kernel: bool,
}

impl<'a> Method for Slots<'a> {
    type Meters = BTreeMap<&'a str, Meter>;
    type Found = Breakdown;

    fn open(&self, subject: Subject) -> Result<Self::Meters, meter::Error> {
        let events = self
            .formulas
            .events()
            .filter(|(name, _)| self.explorer.may_want(name));
        let open = |(name, event)| {
            Ok((
                name,
                Meter::open(subject, event, self.kernel, self.explorer.wants(name))?,
            ))
        };
        events.map(open).collect()
    }

    fn look(&mut self, meters: &mut Self::Meters, goes_on: bool) -> Result<()> {
        let wanted = meters
            .iter_mut()
            .filter(|(name, _)| self.explorer.wants(name));
        let gains = wanted.map(|(name, meter)| Ok((*name, meter.gain()?)));
        self.explorer.take(&gains.collect::<Result<_>>()?);
        for (name, meter) in meters.iter_mut().filter(|_| goes_on) {
            meter.switch(self.explorer.wants(name))?;
        }
        Ok(())
    }

    fn found(self) -> Result<Breakdown> {
        Ok(self.explorer.breakdown()?)
    }
}
