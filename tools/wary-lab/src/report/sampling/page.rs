//! The page of a sampling campaign.

use maud::{Markup, html};

use super::{gaps, tables};
use crate::campaign::Results as _;
use crate::experiments::sampling::{Experiment, Results};
use crate::report::parts::html;
use wary_rig::Machine;

const SECTIONS: [(Experiment, &str, &str); 5] = [
    (
        Experiment::Pmi,
        "Fast IRQ, NMI and perf",
        "The thesis's Figures 3.5 to 3.7 and 3.11. The time is that of the recorded program, which \
         shares its CPUs with the reader that writes the CSV. Lost samples and throttles are totals \
         over the boots. At long periods the cost of a sample includes much of the recording's \
         fixed cost.",
    ),
    (
        Experiment::Hooks,
        "Hooks for the context switch",
        "Figure 3.8. Each hook looks at the thread's field, and finds that it is not recorded.",
    ),
    (
        Experiment::Lookups,
        "Finding a thread's state",
        "Figure 3.9. The same recording runs under each, and a module adds the lookup at every \
         switch and sample. Only the differences are the lookups' own.",
    ),
    (Experiment::Buffers, "Buffers", "Figure 3.10."),
    (
        Experiment::Reading,
        "Reading",
        "Figure 3.12. Each way ends in decoded samples. A mapping has no reads, so their size does \
         not matter to it.",
    ),
];

pub fn body(results: &Results, plots: &[(Experiment, String)]) -> Markup {
    let guests = &results.guests;
    let command = html::command("sampling", &results.suite_name, &guests.setup);
    html! {
        (html::absences(gaps(results), results.failures().map(|(group, reason)| (group.to_string(), reason))))
        @if guests.setup.machine == Machine::Model {
            p { "A nanosecond is a cycle. The guest has one CPU, so nothing here shows contention \
                 for a table or a buffer, and the costs of an interrupt and of an MSR are assumed." }
        }
        @for (experiment, title, text) in SECTIONS {
            @if plots.iter().any(|(shown, _)| *shown == experiment) {
                h2 { (title) }
                p { (text) }
                @if experiment == Experiment::Pmi { (tables::headline(results)) }
                @for (_, plot) in plots.iter().filter(|(shown, _)| *shown == experiment) {
                    (html::plot(plot))
                }
                @if experiment != Experiment::Reading {
                    details { summary { "Each load" } (tables::each_load(results, experiment)) }
                }
            }
        }
        (html::origin("sampling.json", &format!("{command} --cpus {}", results.cpus), &guests.lab_version))
        p { "The events were " code { (results.suite.events) } "." }
        (html::image(&guests.image_sha256, guests.built_from.as_ref()))
        (html::system("The guest", results.guests.system.as_ref()))
    }
}
