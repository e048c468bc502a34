//! From a machine's facts to advice: what its CPU is (`traits`), what Linux runs on such a
//! CPU (`mitigations`), and what to make of that (`report` and `notes`).

mod mitigations;
mod notes;
mod report;
mod traits;

pub use self::mitigations::Mitigation;
pub use self::report::{Events, Kept, Report, Sheddable, State, Trials, Verdict};
