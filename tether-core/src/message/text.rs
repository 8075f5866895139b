//! Text as an argument.

use std::sync::Arc;

/// Any string, owned, shared or borrowed. `Via` only keeps two implementations apart, and is inferred.
///
/// ```
/// use tether_core::{Message, Request};
///
/// let model = String::from("sonnet");
/// let request = Request::new(&model, [Message::user(&model)]).system("Be brief.");
/// assert_eq!(&*request.setup().model, model);
/// ```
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
