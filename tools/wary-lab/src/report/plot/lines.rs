//! A line chart of one or more panels, under one legend.

use std::ops::Range;

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::{Canvas, FAINT, FARTHEST, Frame, INK, MOST_SERIES, WIDTH, colour};
use crate::report::parts::words::number;

/// In pixels: a panel's width beside its axis, and a digit of a label.
const MARGINS: i32 = 100;
const DIGIT: i32 = 9;

/// One that is not finite leaves a gap in its line.
pub type Points = Vec<(f64, f64)>;

#[derive(Clone)]
pub struct Axis {
    title: String,
    /// Of the logarithms to base ten, if it is logarithmic.
    range: Range<f64>,
    is_logarithmic: bool,
}

pub struct Panel {
    pub title: String,
    pub y: Axis,
    /// In the legend's order.
    pub lines: Vec<Points>,
    /// Texts beside points.
    pub notes: Vec<((f64, f64), String)>,
    /// Upright lines, and their names.
    pub marks: Vec<(f64, String)>,
}

pub struct Chart<'a> {
    pub title: &'a str,
    pub legend: Vec<&'a str>,
    pub x: Axis,
    /// Rows of panels.
    pub panels: Vec<Vec<Panel>>,
    /// The radius of each point, or 0.
    pub dot: u32,
}

impl Axis {
    pub fn linear(title: &str, range: Range<f64>) -> Self {
        Self::new(title, range, false)
    }

    /// Logarithmic, over the whole powers of ten that hold these values.
    pub fn decades(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let powers = values
            .into_iter()
            .map(f64::log10)
            .filter(|it| it.is_finite());
        let ends = powers
            .map(|it| (it, it))
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (low, high) = ends.unwrap_or_default();
        Self::new(title, low.floor()..high.ceil().max(low.floor() + 1.0), true)
    }

    fn new(title: &str, range: Range<f64>, is_logarithmic: bool) -> Self {
        let tame = |end: f64| {
            if end.is_nan() {
                0.0
            } else {
                end.clamp(-FARTHEST, FARTHEST)
            }
        };
        let (start, end) = (tame(range.start), tame(range.end));
        let is_wide = end - start > 1e-9 * start.abs().max(1.0);
        Self {
            title: title.into(),
            range: start..if is_wide {
                end
            } else {
                start + start.abs().max(1.0)
            },
            is_logarithmic,
        }
    }

    fn place(&self, value: f64) -> f64 {
        let place = if self.is_logarithmic {
            value.log10()
        } else {
            value
        };
        place.max(self.range.start).min(self.range.end)
    }

    fn ticks(&self) -> usize {
        let decades = (self.range.end - self.range.start) as usize;
        if self.is_logarithmic {
            decades.min(9) + 1
        } else {
            7
        }
    }

    /// Side by side, long powers of ten would run into each other.
    fn ticks_in(&self, width: i32) -> usize {
        // Labels are longest just below a million.
        let longest = self.label(self.range.end.min(5.0)).len() as i32;
        let room = ((width - MARGINS) / (DIGIT * longest)).max(1) as usize + 1;
        if self.is_logarithmic {
            self.ticks().min(room)
        } else {
            self.ticks()
        }
    }

    fn label(&self, place: f64) -> String {
        let place = (place * 1e12).round() / 1e12;
        match self.is_logarithmic {
            true if place >= 6.0 => number(10_f64.powf(place - 6.0)) + "M",
            true => number(10_f64.powf(place)),
            false => number(place),
        }
    }
}

impl Panel {
    pub fn new(title: String, y: Axis, lines: Vec<Points>) -> Self {
        let (notes, marks) = (Vec::new(), Vec::new());
        Self {
            title,
            y,
            lines,
            notes,
            marks,
        }
    }
}

impl Chart<'_> {
    pub fn draw(&self, machine: &str, notes: &[String]) -> Result<String> {
        let rows = self.panels.len() as i32;
        let height = if rows > 1 { 250 } else { 360 };
        let frame = Frame {
            title: self.title,
            machine,
            legend: &self.legend,
            notes,
        };
        frame.draw(rows * height, |canvas, top| {
            for (row, panels) in (0..).zip(&self.panels) {
                for (column, panel) in (0..).zip(panels) {
                    let width = WIDTH / panels.len() as i32;
                    let corner = (column * width, top + row * height);
                    self.paint(canvas, panel, corner, (width, height))?;
                }
            }
            Ok(())
        })
    }

    fn paint(
        &self,
        canvas: &Canvas,
        panel: &Panel,
        corner: (i32, i32),
        size: (i32, i32),
    ) -> Result<()> {
        let (x, y) = (&self.x, &panel.y);
        canvas.text(
            &panel.title,
            (corner.0 + size.0 / 2 + 24, corner.1 + 18),
            17,
            HPos::Center,
        )?;
        let room = canvas.0.clone().shrink(corner, size);
        let mut chart = ChartBuilder::on(&room)
            .margin(6)
            .margin_top(36)
            .margin_right(24)
            .x_label_area_size(48)
            .y_label_area_size(70)
            .build_cartesian_2d(x.range.clone(), y.range.clone())?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(FAINT)
            .x_labels(x.ticks_in(size.0))
            .y_labels(y.ticks())
            .x_label_formatter(&|&place| x.label(place))
            .y_label_formatter(&|&place| y.label(place))
            .label_style(("sans-serif", 16))
            .x_desc(&x.title)
            .y_desc(&y.title)
            .draw()?;
        let pixel = |point: &(f64, f64)| chart.backend_coord(&(x.place(point.0), y.place(point.1)));
        for (series, points) in panel.lines.iter().enumerate().take(MOST_SERIES) {
            let parts = points.split(|(x, y)| !(x.is_finite() && y.is_finite()));
            for part in parts.filter(|part| !part.is_empty()) {
                let pixels = Vec::from_iter(part.iter().map(pixel));
                for &centre in pixels.iter().filter(|_| self.dot > 0) {
                    canvas
                        .0
                        .draw(&Circle::new(centre, self.dot, colour(series).filled()))?;
                }
                canvas.line(pixels, colour(series).stroke_width(2))?;
            }
        }
        for (point, text) in &panel.notes {
            let (x, y) = pixel(point);
            canvas.text(text, (x + 6, y + 11), 14, HPos::Left)?;
        }
        for (row, (at, name)) in (0..).zip(&panel.marks) {
            let ends @ [_, (x, y)] = [0.0, f64::MAX].map(|height| pixel(&(*at, height)));
            canvas.line(ends, INK)?;
            canvas.text(name, (x + 5, y + 10 + 18 * row), 15, HPos::Left)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_numbers_give_a_small_plot() -> Result<()> {
        let odd = [
            f64::NAN,
            f64::INFINITY,
            f64::MIN,
            f64::MAX,
            5e-324,
            0.0,
            1e14,
            1e14 + 0.1,
        ];
        for (one, other) in odd.iter().flat_map(|&one| odd.map(|other| (one, other))) {
            let line = vec![(one, other), (other, one), (1.0, 1.0)];
            let panel = Panel::new(String::new(), Axis::decades("", [one, other]), vec![line]);
            let chart = Chart {
                title: "",
                legend: vec!["line"],
                x: Axis::linear("", one..other),
                panels: vec![vec![panel]],
                dot: 3,
            };
            let svg = chart.draw("", &[])?;
            assert!(svg.len() < 10_000 && !svg.contains("NaN"), "{one} {other}");
        }
        Ok(())
    }
}
