//! The query of a request for a list, and the page that answers it.

use std::borrow::Cow;

use serde_json::{Value, json};
use tether_core::Error;

use crate::refusal::{Failure, Refusal};

const DEFAULT_LIMIT: usize = 20;
const MAX_LIMIT: usize = 1000;

pub(crate) struct Query<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl<'a> Query<'a> {
    pub(crate) fn parse(query: &'a str) -> Self {
        Self(form_urlencoded::parse(query.as_bytes()).collect())
    }

    /// The values under `name`. SDKs write a list as `name[]=a&name[]=b`, as repeats, or with commas.
    pub(crate) fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        let named = self.0.iter().filter(move |(key, _)| key.split('[').next() == Some(name));
        named.flat_map(|(_, value)| value.split(','))
    }

    /// The page of `all` that it asks for. Each entry has an `id`, and `kind` names them in an error.
    pub(crate) fn page(&self, kind: &str, all: &[Value]) -> Result<Value, Failure> {
        let limit = self.values("limit").next().map_or(Some(DEFAULT_LIMIT), |it| it.parse().ok());
        let limit = limit.filter(|limit| (1..=MAX_LIMIT).contains(limit)).ok_or_else(|| {
            Error::invalid(format!("`limit` must be a whole number from 1 to {MAX_LIMIT}"))
        })?;
        let place =
            |id| all.iter().position(|it| it["id"] == id).ok_or_else(|| Refusal::missing(kind, id));
        let (range, has_more) = match self.values("before_id").next() {
            Some(id) => place(id).map(|end| (end.saturating_sub(limit)..end, end > limit))?,
            None => {
                let after = self.values("after_id").next().map(place).transpose()?;
                let start = after.map_or(0, |after| after + 1);
                let end = all.len().min(start + limit);
                (start..end, end < all.len())
            }
        };
        let data = &all[range];
        let [first, last] = [data.first(), data.last()].map(|entry| entry.map(|it| &it["id"]));
        Ok(json!({"data": data, "has_more": has_more, "first_id": first, "last_id": last}))
    }
}
