//! How large a request is: its images, its PDF pages and its tokens.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::model::Model;
use super::prompt::{Part, items, tokens};
use super::validate::Check;

const MAX_IMAGE_BYTES: usize = 10 << 20;
const MAX_SIDE: usize = 8000;
/// With more images than this, each may have only the shorter side.
const MANY_IMAGES: usize = 20;
const MAX_SIDE_OF_MANY: usize = 2000;

const PIXELS_PER_TOKEN: usize = 750;
/// The service scales an image down to about this.
const MAX_IMAGE_TOKENS: u64 = 1600;
const PAGE_TOKENS: u64 = 1500;

#[derive(Default)]
pub(super) struct Size {
    images: Vec<Image>,
    pages: usize,
    pub(super) tokens: u64,
}

/// One that is given by address, or that cannot be decoded, has no bytes or no pixels.
struct Image {
    bytes: usize,
    longest_side: usize,
}

impl Size {
    pub(super) fn of(body: &Value, parts: &[Part]) -> Self {
        let tokens = parts.iter().map(|part| tokens(&part.text)).sum();
        let mut size = Self { tokens, ..Self::default() };
        items(&body["messages"]).iter().for_each(|message| size.add(&message["content"]));
        size
    }

    fn add(&mut self, content: &Value) {
        for block in items(content) {
            let source = &block["source"];
            let data = source["data"].as_str().filter(|_| source["type"] == "base64");
            let data = data.unwrap_or_default();
            let bytes = STANDARD.decode(data).unwrap_or_default();
            self.tokens = self.tokens.saturating_sub(tokens(data));
            if block["type"] == "image" {
                let (width, height) =
                    imagesize::blob_size(&bytes).map_or((0, 0), |size| (size.width, size.height));
                self.images.push(Image { bytes: data.len(), longest_side: width.max(height) });
                let pixels = width.saturating_mul(height);
                self.tokens += ((pixels / PIXELS_PER_TOKEN) as u64).min(MAX_IMAGE_TOKENS);
            } else if block["type"] == "document" {
                let pages = pages(&bytes);
                self.pages += pages;
                self.tokens += pages as u64 * PAGE_TOKENS;
            }
            self.add(&block["content"]);
            self.add(&source["content"]);
        }
    }

    pub(super) fn check(&self, model: Model) -> Check {
        let Self { images, pages, tokens } = self;
        let most = if model.has_long_window() { 600 } else { 100 };
        ensure!(images.len() <= most, "too many images: {} > {most} maximum", images.len());
        ensure!(*pages <= most, "A maximum of {most} PDF pages may be provided.");
        let side = if images.len() > MANY_IMAGES { MAX_SIDE_OF_MANY } else { MAX_SIDE };
        for Image { bytes, longest_side } in images {
            ensure!(
                *bytes <= MAX_IMAGE_BYTES,
                "image exceeds 10 MB maximum: {bytes} bytes > {MAX_IMAGE_BYTES} bytes"
            );
            ensure!(
                *longest_side <= side,
                "At least one of the image dimensions exceed max allowed size: {side} pixels"
            );
        }
        let window = model.window();
        ensure!(*tokens <= window, "prompt is too long: {tokens} tokens > {window} maximum");
        Ok(())
    }
}

/// Counts the page objects that are not in a compressed stream.
fn pages(pdf: &[u8]) -> usize {
    let text = String::from_utf8_lossy(pdf);
    let types = text.split("/Type").skip(1).map(str::trim_start);
    types.filter(|rest| rest.starts_with("/Page") && !rest.starts_with("/Pages")).count()
}
