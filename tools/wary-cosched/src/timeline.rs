//! A record's timeline as a plot: a row for each group, filled while it could run.

use maud::html;

use crate::record::{Phase, Record};

const WIDTH: f64 = 900.0;
const LEFT: f64 = 170.0;
const RIGHT: f64 = 30.0;
const TOP: f64 = 78.0;
const ROW: f64 = 24.0;
const LONGEST_NAME: usize = 18;
/// From Okabe and Ito's palette.
const PHASES: [(Phase, &str, &str); 4] = [
    (Phase::Plain, "#999999", "Plain scheduler"),
    (Phase::Alone, "#e69f00", "Alone"),
    (Phase::Trial, "#56b4e9", "A plan on trial"),
    (Phase::Plan, "#0072b2", "The chosen plan"),
];

/// `machine` says where it ran.
#[must_use]
pub fn svg(record: &Record, machine: &str) -> String {
    let first = record.timeline.first().map_or(0.0, |it| it.start);
    let length = (record.seconds - first).max(1e-3);
    let x = |time: f64| {
        ((LEFT + (time - first) / length * (WIDTH - LEFT - RIGHT)) * 100.0).round() / 100.0
    };
    let bottom = TOP + ROW * record.groups.len() as f64;
    let power = 10_f64.powf((length / 8.0).log10().floor());
    let step = [1.0, 2.0, 5.0]
        .map(|it| it * power)
        .into_iter()
        .find(|it| length / it <= 10.0)
        .unwrap_or(10.0 * power);
    let ticks = (0..=10).map(|tick| ((first / step).ceil() + f64::from(tick)) * step);
    let decimals = (-step.log10().floor()).max(0.0) as usize;
    let short = |name: &str| match name.chars().count() > LONGEST_NAME {
        true => name.chars().take(LONGEST_NAME - 1).chain(['…']).collect(),
        false => name.to_owned(),
    };
    let plot = html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(WIDTH) height=(bottom + 46.0)
            viewBox={ "0 0 " (WIDTH) " " (bottom + 46.0) } font-family="DejaVu Sans, sans-serif" font-size="13" {
            rect width="100%" height="100%" fill="white" {}
            text x="12" y="24" font-size="17" { "When each group could run" }
            text x="12" y="43" fill="#555555" { (machine) }
            @for (index, (_, colour, name)) in PHASES.iter().enumerate() {
                @let left = LEFT + 160.0 * index as f64;
                rect x=(left) y="55" width="12" height="12" fill=(colour) {}
                text x=(left + 18.0) y="66" { (name) }
            }
            @for time in ticks.filter(|&time| time <= first + length) {
                line x1=(x(time)) x2=(x(time)) y1=(TOP) y2=(bottom + 4.0) stroke="#dddddd" {}
                text x=(x(time)) y=(bottom + 18.0) text-anchor="middle" { (format!("{time:.decimals$}")) }
            }
            text x=((LEFT + WIDTH - RIGHT) / 2.0) y=(bottom + 38.0) text-anchor="middle" { "Seconds" }
            @for (number, group) in record.groups.iter().enumerate() {
                @let top = TOP + ROW * number as f64;
                text x=(LEFT - 8.0) y=(top + 16.0) text-anchor="end" { (short(&group.name)) }
                @for (phase, colour, _) in PHASES {
                    @let spans = record.timeline.iter().filter(|it| it.phase == phase && it.running.has(number));
                    path fill="none" stroke=(colour) stroke-width=(ROW - 6.0) d={
                        @for span in spans { "M" (x(span.start)) " " (top + ROW / 2.0) "H" (x(span.end)) }
                    } {}
                }
            }
        }
    };
    plot.into_string() + "\n"
}
