//! Text as an argument.

use std::sync::Arc;

/// Any string, owned, shared or borrowed. `Via` only keeps two implementations apart, and is inferred.
pub trait IntoText<Via> {
    /// The text, copied only if it has to be.
    fn into_text(self) -> Arc<str>;
}

impl<T: Into<Arc<str>>> IntoText<Arc<str>> for T {
    fn into_text(self) -> Arc<str> {
        self.into()
    }
}

impl IntoText<String> for &String {
    fn into_text(self) -> Arc<str> {
        self.as_str().into()
    }
}
