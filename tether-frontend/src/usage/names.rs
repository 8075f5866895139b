//! What a person would call a group of requests, and which groups belong together.

use std::collections::HashMap;
use std::path::Path;

use jiff::Zoned;
use tether_ledger::usage::{Breakdown, Group, Loss};

use crate::layout::{moment, name};

/// Its label and its project's folder. A single conversation is told from others by when it has begun.
pub(super) fn of(group: &Group, now: &Zoned) -> String {
    let Some(began) = group.began else { return name(&group.name) };
    let label = group.label.as_deref();
    let folder = folder(group.project.as_deref()).filter(|_| group.parent.is_none());
    let what = match (label, folder) {
        (Some(label), Some(folder)) => format!("{label} in {folder}"),
        _ => label.or(folder).unwrap_or("a conversation").to_owned(),
    };
    let is_single = label != Some(&group.name);
    name(&if is_single { format!("{what}, from {}", moment(began, now)) } else { what })
}

/// Whose `loss` it is, where its group is not at hand. The start of a long key may be a time, so the end is kept.
pub(super) fn of_loser(loss: &Loss) -> String {
    const MOST_BYTES: usize = 24;
    let key = loss.group.as_deref().unwrap_or("a call");
    let end = &key[key.ceil_char_boundary(key.len().saturating_sub(MOST_BYTES))..];
    let cut = if end.len() < key.len() { "…" } else { "" };
    let place = folder(loss.project.as_deref()).map(|it| format!(" in {it}")).unwrap_or_default();
    name(&format!("{cut}{end}{place}"))
}

fn folder(project: Option<&str>) -> Option<&str> {
    Path::new(project?).file_name()?.to_str()
}

/// Each group that has made calls, with its sub-agents. Unless the groups are times, the costliest come first.
pub(super) fn families(breakdown: &Breakdown) -> Vec<(&Group, Vec<&Group>)> {
    let head_of = |group: &Group| {
        breakdown
            .group(group.parent.as_deref()?)
            .filter(|it| it.parent.is_none() && !it.calls.is_empty())
    };
    let (mut heads, mut members) = (Vec::new(), HashMap::<&str, Vec<_>>::new());
    for group in breakdown.groups().into_iter().filter(|group| !group.calls.is_empty()) {
        match head_of(group) {
            Some(head) => members.entry(&head.name).or_default().push(group),
            None => heads.push(group),
        }
    }
    let mut families = Vec::from_iter(
        heads.into_iter().map(|it| (it, members.remove(&*it.name).unwrap_or_default())),
    );
    let cost = |(head, members): &(&Group, Vec<&Group>)| {
        head.cost() + members.iter().map(|it| it.cost()).sum::<f64>()
    };
    if !breakdown.is_by_time() {
        families.sort_by(|a, b| cost(b).total_cmp(&cost(a)));
    }
    families
}
