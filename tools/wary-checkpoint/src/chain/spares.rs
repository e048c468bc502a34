//! Logs that are no longer wanted, kept for the next ones, since fresh memory costs a fault a page.

use super::Content;
use super::delta::Delta;
use crate::Result;
use crate::memory::Image;

/// Beyond one log of each kind, no more than this is kept.
const MOST_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Spares {
    images: Vec<Image>,
    deltas: Vec<Delta>,
    delta_bytes: usize,
}

impl Spares {
    /// It may hold anything below the region's extent, and is zero from there on.
    #[inline]
    pub fn image(&mut self, chunks: usize) -> Result<Image> {
        self.images
            .pop()
            .map_or_else(|| Image::new(chunks).inspect(Image::prefer_huge_pages), Ok)
    }

    #[inline]
    pub fn delta(&mut self) -> Delta {
        let delta = self.deltas.pop().unwrap_or_default();
        self.delta_bytes -= delta.bytes();
        delta
    }

    #[inline]
    pub fn keep(&mut self, content: Content) {
        match content {
            Content::Full(image) => {
                let has_room = self.images.len() * size_of_val(&image[..]) < MOST_BYTES;
                if has_room && self.images.try_reserve(1).is_ok() {
                    self.images.push(image);
                }
            }
            Content::Incremental(delta) => {
                let has_room = self.delta_bytes + size_of_val(&self.deltas[..]) < MOST_BYTES;
                if has_room && self.deltas.try_reserve(1).is_ok() {
                    self.delta_bytes += delta.bytes();
                    self.deltas.push(delta);
                }
            }
        }
    }
}
