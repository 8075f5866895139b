//! Measures, on the user's own login, whether a new process, a cache marker and a cut keep the prompt cache.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde_json::json;
use tether_core::{
    Block, CacheLifetime, CachePolicy, Message, Reply, Request, Result, Route, Tether, Tool, Usage,
};
use uuid::Uuid;

use crate::Dialog;
use crate::manage::dialog::require_consent;
use crate::manage::table::{self, percent};

/// Enough for about 6,000 tokens: the service caches no prefix under 4,096 on some models.
const FILLER_LINES: usize = 500;

/// Only a turn's few new words should be missing from the cache.
const GOOD_SHARE: f64 = 0.9;

/// How much of the same request the service read from its cache, on each route.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CacheReport {
    /// The model that answered.
    pub model: Arc<str>,
    /// The turn on the process that held the conversation.
    pub warm: Measured,
    /// The same turn on a new process.
    pub import: Measured,
    /// A second question on a marked document.
    pub marker: Measured,
    /// A third question in one text with its document, which tether has cut into two blocks.
    pub cut: Measured,
    /// How many more tokens the service has counted for that text in two blocks than in one.
    pub tokens_added_by_the_cut: i64,
    /// Whether each has read at least 90% of their input from the cache.
    pub cache_kept: bool,
}

/// One request.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Measured {
    /// The account that it ran on.
    pub account: Arc<str>,
    /// How it reached its process.
    pub route: Route,
    /// Its tokens, as the service counted them.
    pub usage: Usage,
    /// The share of its input that came from the cache, from 0 to 1.
    pub cache_share: Option<f64>,
}

/// Asks the user, and then makes nine small requests on the account that `tether` selects.
pub async fn measure_cache(
    tether: &Tether,
    model: &str,
    dialog: &dyn Dialog,
) -> Result<CacheReport> {
    let question = format!(
        "This makes 9 requests to {model} on your login, with about 50,000 tokens of input in all. \
         Go on?"
    );
    require_consent(dialog, &question).await?;

    // The tag keeps an earlier run's cache out of the figures. The bulk follows the first turn,
    // since that is where an inexact import would start to differ.
    let tag = format!("This is connection test {}.", Uuid::new_v4());
    let filler = (1..=FILLER_LINES)
        .map(|line| format!("Line {line} only takes up room in the prompt cache.\n"));
    let filler: String = filler.collect();
    let text = format!("{tag}\n{filler}");
    let document = Block::text(&text).cached(CacheLifetime::FiveMinutes);
    // A tool of their own keeps what tether has learnt of other programs from deciding on these calls.
    let tools = [Tool::new("nothing", &*tag, json!({"type": "object"}))];
    let request = |history: &[Message]| {
        let request = Request::new(model, history).cache_policy(CachePolicy::Auto).tools(&tools);
        request.system("Answer every message with the one word OK.")
    };
    let mut history = Vec::new();
    for text in [tag.clone(), filler] {
        history.push(Message::user(text));
        history.push(tether.complete(request(&history)).await?.message);
    }
    history.push(Message::user("That is all."));
    let warm = tether.complete(request(&history)).await?;
    // The process has moved past this history, so sending it again forces an import.
    let import = tether.complete(request(&history).one_off()).await?;

    let ask = |question| {
        tether.complete(request(&[Message::user(document.clone()).with(question)]).one_off())
    };
    ask("Is this all?").await?;
    let marker = Measured::of(ask("Is there more?").await?);

    let ask = |number: u8| {
        let question = Message::user(format!("Another text.\n{text}Is this question {number}?"));
        tether.complete(request(&[question]).one_off())
    };
    let whole = ask(1).await?.usage.total_input();
    ask(2).await?;
    let cut = Measured::of(ask(3).await?);
    let tokens_added_by_the_cut =
        cut.usage.total_input().checked_signed_diff(whole).unwrap_or_default();

    let (model, warm, import) = (warm.model.clone(), Measured::of(warm), Measured::of(import));
    let cache_kept = [&warm, &import, &marker, &cut].into_iter().all(Measured::is_good);
    Ok(CacheReport { model, warm, import, marker, cut, tokens_added_by_the_cut, cache_kept })
}

impl Measured {
    fn of(Reply { account, route, usage, .. }: Reply) -> Self {
        Self { account, route, usage, cache_share: usage.cache_share() }
    }

    fn is_good(&self) -> bool {
        self.cache_share.is_some_and(|share| share >= GOOD_SHARE)
    }
}

impl fmt::Display for CacheReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { model, warm, import, marker, cut, tokens_added_by_the_cut, cache_kept } = self;
        let row = |(turn, measured): (&str, &Measured)| {
            let Measured { account, route, usage, cache_share } = measured;
            let (input, share) = (usage.total_input().to_string(), percent(*cache_share));
            [turn.to_owned(), account.to_string(), route.to_string(), input, share]
        };
        let rows = [
            ("warm turn", warm),
            ("forced import", import),
            ("marked document", marker),
            ("cut text", cut),
        ];
        let rows = rows.map(row);
        table::write(f, ["", "ACCOUNT", "ROUTE", "INPUT TOKENS", "FROM CACHE"], rows)?;
        let finding = if *cache_kept {
            "a new process keeps the prompt cache."
        } else if warm.account != import.account {
            "the conversation moved to another account, which has its own cache. Run this again."
        } else if [warm, import, marker].into_iter().all(Measured::is_good) {
            "a text that is cut is not read from the cache. Set the cache policy to `uncut`."
        } else if warm.is_good() && import.is_good() {
            "a cache marker does not reach the service. Try the tested CLI."
        } else if warm.is_good() {
            "a new process loses the prompt cache. Try the tested CLI."
        } else {
            "even a warm turn missed the prompt cache. Look for a gateway or a passed variable \
             that turns it off."
        };
        write!(f, "\n\nOn {model}, {finding} A cut adds {tokens_added_by_the_cut} tokens.")
    }
}
