//! Turns a plot into pixels, with a font of its own so that any machine draws the same.

use anyhow::{Context, Result};
use resvg::tiny_skia::{Pixmap, Transform};
use resvg::usvg::fontdb::Database;
use resvg::usvg::{FontdbResolver, Options, Resolvers, Tree};

/// A plot above this height is not enlarged.
const TALL: u32 = 4000;

pub fn of_svg(svg: &str) -> Result<Vec<u8>> {
    let font = &FontdbResolver::new(|| {
        let mut fonts = Database::new();
        fonts.load_font_data(dejavu::sans::regular().into());
        fonts.set_sans_serif_family("DejaVu Sans");
        fonts
    });
    let resolvers = Resolvers {
        font,
        ..Resolvers::default()
    };
    let tree = Tree::from_str(svg, &Options::default(), &resolvers)?;
    let size = tree.size().to_int_size();
    let scale: u8 = if size.height() > TALL { 1 } else { 2 };
    let [width, height] = [size.width(), size.height()].map(|side| side * u32::from(scale));
    let mut pixels = Pixmap::new(width, height).context("the plot is too large")?;
    let transform = Transform::from_scale(scale.into(), scale.into());
    resvg::render(&tree, transform, &mut pixels.as_mut());
    Ok(pixels.encode_png()?)
}

pub(crate) fn file_names(plot: &str) -> [String; 2] {
    ["svg", "png"].map(|kind| format!("{plot}.{kind}"))
}

/// The plot as the files `NAME.svg` and `NAME.png`.
pub(crate) fn both<Name>([svg, png]: [Name; 2], plot: &str) -> Result<[(Name, Vec<u8>); 2]> {
    Ok([(svg, plot.into()), (png, of_svg(plot)?)])
}

/// The files of each plot that was drawn.
pub(crate) fn each(names: &[&str], plots: &[Option<String>]) -> Result<Vec<(String, Vec<u8>)>> {
    let mut files = Vec::new();
    for (name, plot) in names.iter().zip(plots) {
        if let Some(plot) = plot {
            files.extend(both(file_names(name), plot)?);
        }
    }
    Ok(files)
}
