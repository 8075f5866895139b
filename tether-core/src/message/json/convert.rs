//! Indexing of [`Json`], and its conversions.

use std::ops::Index;

use serde_json::{Number, Value};

use super::{Json, Node};
use crate::IntoText;

/// A field that is missing is `null`.
impl Index<&str> for Json {
    type Output = Self;

    fn index(&self, key: &str) -> &Self {
        self.get(key).unwrap_or(&Self::NULL)
    }
}

/// An item that is missing is `null`.
impl Index<usize> for Json {
    type Output = Self;

    fn index(&self, index: usize) -> &Self {
        self.as_array().and_then(|items| items.get(index)).unwrap_or(&Self::NULL)
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        match value {
            Value::Null => Self(Node::Null),
            Value::Bool(value) => Self(Node::Bool(value)),
            Value::Number(number) => Self(Node::Number(number)),
            Value::String(text) => text.as_str().into(),
            Value::Array(items) => Self::array(items.into_iter().map(Self::from)),
            Value::Object(map) => Self::object(map.into_iter().map(|(k, v)| (k, v.into()))),
        }
    }
}

impl<T: IntoText> From<T> for Json {
    fn from(text: T) -> Self {
        Self(Node::String(text.into_text()))
    }
}

impl From<bool> for Json {
    fn from(value: bool) -> Self {
        Self(Node::Bool(value))
    }
}

/// JSON has no infinity and no NaN, so those are `null`.
impl From<f64> for Json {
    fn from(number: f64) -> Self {
        Self(Number::from_f64(number).map_or(Node::Null, Node::Number))
    }
}

macro_rules! from_whole_numbers {
    ($($number:ty),*) => {$(
        impl From<$number> for Json {
            fn from(number: $number) -> Self {
                Self(Node::Number(number.into()))
            }
        }
    )*};
}

from_whole_numbers!(i32, i64, u32, u64, usize);

impl<T: Into<Json>> From<Option<T>> for Json {
    fn from(value: Option<T>) -> Self {
        value.map_or_else(Self::default, Into::into)
    }
}

impl<T: Into<Json>> FromIterator<T> for Json {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::array(items.into_iter().map(Into::into))
    }
}

/// A [`Value`] may sort the keys.
impl From<&Json> for Value {
    fn from(json: &Json) -> Self {
        // This fails only for a key that is no string.
        serde_json::to_value(json).unwrap_or_default()
    }
}

impl From<Json> for Value {
    fn from(json: Json) -> Self {
        Self::from(&json)
    }
}
