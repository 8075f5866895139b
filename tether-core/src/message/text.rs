//! Text as an argument.

use std::borrow::Cow;
use std::sync::Arc;

/// Any string, owned, shared or borrowed. Unlike `Into<Arc<str>>`, this takes a `&String` too.
pub trait IntoText {
    /// The text, copied only if it has to be.
    fn into_text(self) -> Arc<str>;
}

macro_rules! by_conversion {
    ($($text:ty),*) => {
        $(impl IntoText for $text {
            fn into_text(self) -> Arc<str> {
                self.into()
            }
        })*
    };
}

by_conversion!(&str, &mut str, String, Box<str>, Arc<str>, Cow<'_, str>);

impl IntoText for &String {
    fn into_text(self) -> Arc<str> {
        self.as_str().into()
    }
}
