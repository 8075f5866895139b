//! The requests of a period, added up and priced.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::AddAssign;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use tether_core::Usage;
use tether_core::model::{Model, Price};

use super::as_local_or_null;
use crate::record::is_uuid;
use crate::row::{Entry, Row, Tokens};

/// At twice as many groups, the cheaper half goes into [`OTHER`].
const MAX_GROUPS: usize = 10_000;
const OTHER: &str = "(other)";
const UNKNOWN: &str = "(none)";

/// What to split the requests by.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum By {
    /// The model that has answered.
    Model,
    /// The account that has paid.
    Account,
    /// The host's working directory.
    Project,
    /// The conversation. Calls that have a label, and no UUID as their key, count as one.
    #[default]
    Conversation,
    /// The host's label.
    Label,
    /// The local day.
    Day,
    /// The local hour.
    Hour,
}

/// A request or a probe, or one of its steps.
#[derive(Clone, Copy)]
pub(super) struct Billed<'a> {
    pub(super) time: Timestamp,
    pub(super) account: &'a str,
    pub(super) model: &'a str,
    pub(super) conversation: Option<&'a str>,
    pub(super) project: Option<&'a str>,
    label: Option<&'a str>,
    parent: Option<&'a str>,
    pub(super) tokens: Tokens,
    pub(super) is_probe: bool,
    price: Option<Price>,
    /// Whether this is the step that stands for its request.
    is_reply: bool,
}

/// The price of the model that was last asked for, which most rows share.
#[derive(Default)]
pub(super) struct Prices(String, Option<Price>);

impl Prices {
    fn of(&mut self, model: &str) -> Option<Price> {
        if self.0 != model {
            *self = Self(model.to_owned(), Model::of(model).list_price());
        }
        self.1
    }
}

impl<'a> Billed<'a> {
    pub(super) fn of(row: &'a Row, time: Timestamp, prices: &mut Prices) -> Option<Self> {
        let (account, model, names, tokens) = match &row.entry {
            Entry::Request(it) => (
                &it.account,
                &it.model,
                [&it.conversation, &it.project, &it.label, &it.parent],
                it.tokens,
            ),
            Entry::Probe(it) => (
                &it.account,
                &it.model,
                [&it.conversation, &it.project, &it.label, &it.parent],
                it.tokens,
            ),
            _ => return None,
        };
        let [conversation, project, label, parent] = names.map(Option::as_deref);
        let is_probe = matches!(row.entry, Entry::Probe(_));
        Some(Self {
            time,
            account,
            model,
            conversation,
            project,
            label,
            parent,
            tokens,
            is_probe,
            price: prices.of(model),
            is_reply: true,
        })
    }

    /// The steps of the request in `row`, each at its own model. The reply itself comes last.
    pub(super) fn steps(self, row: &'a Row, prices: &mut Prices) -> Vec<Self> {
        let listed = if let Entry::Request(it) = &row.entry { &it.steps[..] } else { &[] };
        let reply = listed.iter().rposition(|step| step.model == self.model && step.is_message());
        let reply = reply.unwrap_or(listed.len().saturating_sub(1));
        let mut steps = Vec::from_iter(listed.iter().enumerate().map(|(index, step)| Self {
            model: &step.model,
            tokens: step.tokens,
            price: prices.of(&step.model),
            is_reply: index == reply,
            ..self
        }));
        steps.sort_by_key(|step| step.is_reply);
        if steps.is_empty() { vec![self] } else { steps }
    }

    /// What it would have cost with its tokens changed so.
    pub(super) fn cost_with(&self, change: impl FnOnce(&mut Usage)) -> f64 {
        let mut usage = self.tokens.into();
        change(&mut usage);
        self.price.map_or(0.0, |price| price.of_request(usage))
    }

    /// The name of its group, by conversation. A one-off call counts for the conversation that it has served.
    pub(super) fn whose(&self) -> Option<&'a str> {
        let own = self.conversation.filter(|key| is_uuid(key) || self.parent.is_some());
        own.or(self.parent).or(self.label).or(self.conversation)
    }

    fn name(&self, by: By, zone: &TimeZone) -> Cow<'a, str> {
        let local = |format| zone.to_datetime(self.time).strftime(format).to_string().into();
        match by {
            By::Model => self.model.into(),
            By::Account => self.account.into(),
            By::Project => self.project.unwrap_or(UNKNOWN).into(),
            By::Conversation => self.whose().unwrap_or(UNKNOWN).into(),
            By::Label => self.label.unwrap_or(UNKNOWN).into(),
            By::Day => local("%Y-%m-%d"),
            By::Hour => local("%Y-%m-%d %H:00"),
        }
    }
}

/// What some requests have used.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Spent {
    /// How many there were.
    pub requests: u64,
    /// Their tokens.
    pub tokens: Tokens,
    /// In dollars, at list prices.
    pub cost: f64,
}

impl Spent {
    /// Whether nothing was used. A model that has only advised has tokens, and no request.
    pub fn is_empty(&self) -> bool {
        self.requests == 0 && self.tokens == Tokens::default()
    }
}

impl AddAssign for Spent {
    fn add_assign(&mut self, more: Self) {
        self.requests += more.requests;
        self.tokens += more.tokens;
        self.cost += more.cost;
    }
}

impl Serialize for Spent {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("requests", &self.requests)?;
        map.serialize_entry("tokens", &self.tokens)?;
        map.serialize_entry("cache_share", &self.tokens.cache_share())?;
        map.serialize_entry("cost_usd", &self.cost)?;
        map.end()
    }
}

/// The requests of one model, one day or whatever else they are split [`By`].
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// Such as the model's id, or the date.
    pub name: String,
    /// For a conversation, where it has begun.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// For a conversation, the host's label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// For a sub-agent, the name of the group that it has worked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// For a conversation, when it has made its first request of the period.
    #[serde(serialize_with = "as_local_or_null", skip_serializing_if = "Option::is_none")]
    pub began: Option<Timestamp>,
    /// What the hosts' calls have used.
    pub calls: Spent,
    /// What the probes have used, which only kept the cache alive.
    pub probes: Spent,
}

impl Group {
    fn add(&mut self, spent: Spent, is_probe: bool) {
        *(if is_probe { &mut self.probes } else { &mut self.calls }) += spent;
    }

    /// Of its calls and its probes, in dollars.
    pub fn cost(&self) -> f64 {
        self.calls.cost + self.probes.cost
    }
}

/// The requests of a period, in all and by group.
#[derive(Debug, Clone, Default)]
pub struct Breakdown {
    /// The sum of all groups.
    pub all: Group,
    /// What the calls would have cost more with no cache, less the cost of writing and warming it.
    pub saved: f64,
    /// The requests on models that have no list price.
    pub unpriced: u64,
    groups: HashMap<String, Group>,
    by: By,
}

impl Breakdown {
    pub(super) fn add(&mut self, billed: &Billed<'_>, by: By, zone: &TimeZone) {
        let spent = Spent {
            requests: billed.is_reply.into(),
            tokens: billed.tokens,
            cost: billed.cost_with(|_| {}),
        };
        let uncached = |it: &mut Usage| {
            (it.input, it.cache_read, it.cache_write, it.cache_write_1h) =
                (it.total_input(), 0, 0, 0)
        };
        self.saved += if billed.is_probe { 0.0 } else { billed.cost_with(uncached) } - spent.cost;
        self.unpriced += u64::from(billed.price.is_none());
        self.all.add(spent, billed.is_probe);
        self.by = by;

        let name = billed.name(by, zone);
        if let Some(group) = self.groups.get_mut(&*name) {
            // One label can have served in several folders.
            group.project.take_if(|project| billed.project != Some(project));
            return group.add(spent, billed.is_probe);
        }
        if self.groups.len() >= 2 * MAX_GROUPS {
            self.fold_the_cheapest();
        }
        let mut group = Group { name: name.to_string(), ..Group::default() };
        if by == By::Conversation && billed.whose().is_some() {
            let parent = billed.parent.filter(|parent| *parent != name);
            [group.project, group.label, group.parent] =
                [billed.project, billed.label, parent].map(|it| it.map(Into::into));
            group.began = Some(billed.time);
        }
        group.add(spent, billed.is_probe);
        self.groups.insert(name.into_owned(), group);
    }

    /// The groups in the order of time, or else from the costliest.
    pub fn groups(&self) -> Vec<&Group> {
        let mut groups = Vec::from_iter(self.groups.values());
        groups.sort_by_key(|group| &group.name);
        if !self.is_by_time() {
            groups.sort_by(|a, b| b.cost().total_cmp(&a.cost()));
        }
        groups
    }

    /// The group with this name.
    pub fn group(&self, name: &str) -> Option<&Group> {
        self.groups.get(name)
    }

    /// Whether the groups are days or hours.
    pub fn is_by_time(&self) -> bool {
        matches!(self.by, By::Day | By::Hour)
    }

    fn fold_the_cheapest(&mut self) {
        let mut other =
            self.groups.remove(OTHER).unwrap_or(Group { name: OTHER.into(), ..Group::default() });
        let mut groups = Vec::from_iter(self.groups.drain());
        groups.sort_by(|(_, a), (_, b)| b.cost().total_cmp(&a.cost()));
        for (_, group) in groups.split_off(MAX_GROUPS) {
            other.calls += group.calls;
            other.probes += group.probes;
        }
        self.groups.extend(groups.into_iter().chain([(OTHER.into(), other)]));
    }
}

impl Serialize for Breakdown {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("calls", &self.all.calls)?;
        map.serialize_entry("probes", &self.all.probes)?;
        map.serialize_entry("saved_usd", &self.saved)?;
        map.serialize_entry("unpriced_requests", &self.unpriced)?;
        map.serialize_entry("groups", &self.groups())?;
        map.end()
    }
}

#[test]
fn endless_names_take_bounded_memory_and_lose_neither_a_token_nor_the_costliest() {
    let (mut breakdown, price) = (Breakdown::default(), Model::of("sonnet").price);
    for number in 0..5 * MAX_GROUPS {
        let (name, mut tokens) = (number.to_string(), Tokens::default());
        tokens.input = if number == 3 * MAX_GROUPS { 2 } else { 1 };
        let billed = Billed {
            time: Timestamp::UNIX_EPOCH,
            account: "",
            model: "",
            conversation: Some(&name),
            project: None,
            label: None,
            parent: None,
            tokens,
            is_probe: false,
            price,
            is_reply: true,
        };
        breakdown.add(&billed, By::Conversation, &TimeZone::UTC);
    }
    let groups = breakdown.groups();
    assert!(groups.len() <= 2 * MAX_GROUPS);
    assert_eq!(
        groups.iter().map(|it| it.calls.tokens.input).sum::<u64>(),
        breakdown.all.calls.tokens.input
    );
    assert_eq!([&*groups[0].name, &groups[1].name], [OTHER, "30000"]);
}
