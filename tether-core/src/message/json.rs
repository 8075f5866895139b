//! JSON that keeps its key order.

mod convert;

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use serde::de::{self, DeserializeOwned, MapAccess, SeqAccess};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Number;

/// An immutable JSON value that is cheap to clone and keeps the order of its keys.
///
/// The prompt cache compares tool arguments as they were written. A [`serde_json::Value`] sorts
/// its keys, so a history that passed through one would miss the cache on its next import.
/// Equality ignores key order.
///
/// ```
/// let arguments: tether_core::Json = r#"{"path":"a.txt","limit":2}"#.parse()?;
/// assert_eq!(arguments.str("path"), Some("a.txt"));
/// assert_eq!(arguments.to_string(), r#"{"path":"a.txt","limit":2}"#);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Default, Serialize)]
#[serde(transparent)]
pub struct Json(pub(crate) Node);

#[derive(Clone, Default, Serialize)]
#[serde(untagged)]
pub(crate) enum Node {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    String(Arc<str>),
    Array(Arc<[Json]>),
    #[serde(serialize_with = "as_map")]
    Object(Arc<[(Arc<str>, Json)]>),
}

fn as_map<S: Serializer>(fields: &[(Arc<str>, Json)], to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(fields.iter().map(|(key, value)| (key, value)))
}

impl Json {
    /// `null`.
    pub const NULL: Self = Self(Node::Null);

    /// An object with these fields, in this order.
    pub fn object<K: Into<Arc<str>>>(fields: impl IntoIterator<Item = (K, Json)>) -> Self {
        Self(Node::Object(fields.into_iter().map(|(key, value)| (key.into(), value)).collect()))
    }

    /// An array of these items.
    pub fn array(items: impl IntoIterator<Item = Json>) -> Self {
        Self(Node::Array(items.into_iter().collect()))
    }

    /// The field `key` of an object. A field that is `null` counts as missing.
    pub fn get(&self, key: &str) -> Option<&Json> {
        let (_, value) = self.fields().rfind(|(name, _)| *name == key)?;
        (!value.is_null()).then_some(value)
    }

    /// The field `key` of an object, if it is a string.
    pub fn str(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    /// The fields of an object, in order. Any other value has none.
    pub fn fields(&self) -> impl DoubleEndedIterator<Item = (&str, &Json)> {
        let fields: &[_] = if let Node::Object(fields) = &self.0 { fields } else { &[] };
        fields.iter().map(|(key, value)| (&**key, value))
    }

    /// The text of a string.
    pub fn as_str(&self) -> Option<&str> {
        self.as_shared_str().map(|text| &**text)
    }

    /// The value of a boolean.
    pub fn as_bool(&self) -> Option<bool> {
        if let Node::Bool(value) = self.0 { Some(value) } else { None }
    }

    /// The value of a whole number that is not negative.
    pub fn as_u64(&self) -> Option<u64> {
        if let Node::Number(number) = &self.0 { number.as_u64() } else { None }
    }

    /// The value of a whole number.
    pub fn as_i64(&self) -> Option<i64> {
        if let Node::Number(number) = &self.0 { number.as_i64() } else { None }
    }

    /// The value of any number.
    pub fn as_f64(&self) -> Option<f64> {
        if let Node::Number(number) = &self.0 { number.as_f64() } else { None }
    }

    /// The items of an array.
    pub fn as_array(&self) -> Option<&[Json]> {
        if let Node::Array(items) = &self.0 { Some(items) } else { None }
    }

    /// Whether this is an object.
    pub fn is_object(&self) -> bool {
        matches!(self.0, Node::Object(_))
    }

    /// Whether this is `null`.
    pub fn is_null(&self) -> bool {
        matches!(self.0, Node::Null)
    }

    /// Reads the value as a `T`, such as a tool's own argument type.
    pub fn decode<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_value(self.into())
    }

    /// Any value as JSON. The fields of a struct keep their order.
    pub fn encode(value: &(impl Serialize + ?Sized)) -> serde_json::Result<Self> {
        serde_json::to_string(value)?.parse()
    }

    /// This object with the field `key` set, in its old place or else last. `null` removes it.
    #[must_use]
    pub fn with(&self, key: &str, value: impl Into<Json>) -> Self {
        let value = value.into();
        let mut fields: Vec<_> = self.fields().map(|(name, old)| (name, old.clone())).collect();
        let place = fields.iter().position(|(name, _)| *name == key).unwrap_or(fields.len());
        fields.retain(|(name, _)| *name != key);
        if !value.is_null() {
            fields.insert(place, (key, value));
        }
        Self::object(fields)
    }

    pub(crate) fn as_shared_str(&self) -> Option<&Arc<str>> {
        if let Node::String(text) = &self.0 { Some(text) } else { None }
    }

    /// This object with each field of `other`.
    #[doc(hidden)]
    pub fn merged(&self, other: &Self) -> Self {
        other.fields().fold(self.clone(), |merged, (key, value)| merged.with(key, value.clone()))
    }

    /// The fields that are neither `null` nor named in `known`; `null` if there are none.
    #[must_use]
    pub fn without(&self, known: &[&str]) -> Self {
        let rest = self.fields().filter(|(key, value)| !known.contains(key) && !value.is_null());
        let rest: Vec<_> = rest.map(|(key, value)| (key, value.clone())).collect();
        if rest.is_empty() { Self::default() } else { Self::object(rest) }
    }

    /// Roughly the length of its text.
    pub(crate) fn size(&self) -> usize {
        match &self.0 {
            Node::String(text) => text.len(),
            Node::Array(items) => items.iter().map(Self::size).sum(),
            _ => 4 + self.fields().map(|(key, value)| key.len() + value.size()).sum::<usize>(),
        }
    }

    pub(crate) fn is_deeper_than(&self, levels: usize) -> bool {
        let deeper = |child: &Json| levels == 0 || child.is_deeper_than(levels - 1);
        match &self.0 {
            Node::Array(items) => items.iter().any(deeper),
            Node::Object(fields) => fields.iter().any(|(_, value)| deeper(value)),
            _ => false,
        }
    }

    pub(crate) fn sorted_fields(&self) -> Vec<(&str, &Json)> {
        let mut fields: Vec<_> = self.fields().collect();
        fields.sort_by_key(|(key, _)| *key);
        fields
    }
}

/// One spelling for each number: JavaScript hosts write `1.0` back as `1`.
pub(crate) fn canonical(number: &Number) -> String {
    match number.as_f64() {
        Some(float) if number.as_i128().is_none() => (float + 0.0).to_string(),
        _ => number.to_string(),
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Node::Null, Node::Null) => true,
            (Node::Bool(a), Node::Bool(b)) => a == b,
            (Node::Number(a), Node::Number(b)) => canonical(a) == canonical(b),
            (Node::String(a), Node::String(b)) => a == b,
            (Node::Array(a), Node::Array(b)) => a == b,
            (Node::Object(_), Node::Object(_)) => self.sorted_fields() == other.sorted_fields(),
            _ => false,
        }
    }
}

impl Eq for Json {}

impl FromStr for Json {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde_json::from_str(text)
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor).map(Self)
    }
}

/// Most strings of a history are these, so one copy of each saves most allocations.
fn shared(text: &str) -> Arc<str> {
    const WORDS: [&str; 13] = [
        "type",
        "text",
        "role",
        "content",
        "user",
        "assistant",
        "id",
        "name",
        "input",
        "tool_use",
        "tool_result",
        "tool_use_id",
        "cache_control",
    ];
    static SHARED: LazyLock<[Arc<str>; WORDS.len()]> = LazyLock::new(|| WORDS.map(Arc::from));
    WORDS.iter().position(|word| *word == text).map_or_else(|| text.into(), |at| SHARED[at].clone())
}

struct NodeVisitor;

impl<'de> de::Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        Ok(Node::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        Ok(Node::Number(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        Ok(Node::Number(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        Ok(Number::from_f64(value).map_or(Node::Null, Node::Number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        Ok(Node::String(shared(text)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Node, A::Error> {
        let items = std::iter::from_fn(|| seq.next_element().transpose());
        Ok(Node::Array(items.collect::<Result<_, _>>()?))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        let fields = std::iter::from_fn(|| map.next_entry().transpose());
        let fields = fields.map(|field| match field? {
            (Json(Node::String(key)), value) => Ok((key, value)),
            _ => Err(de::Error::custom("a key must be a string")),
        });
        let fields: Arc<[(Arc<str>, Json)]> = fields.collect::<Result<_, A::Error>>()?;
        // How serde_json hands over a number once any crate switches on `arbitrary_precision`.
        if let [(key, Json(Node::String(digits)))] = &*fields
            && &**key == "$serde_json::private::Number"
            && let Ok(number) = digits.parse()
        {
            return Ok(Node::Number(number));
        }
        Ok(Node::Object(fields))
    }
}
