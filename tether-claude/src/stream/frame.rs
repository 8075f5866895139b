//! What a line of stream-json means.

use tether_core::{Allowance, Block, Event, Json, Message, Result, Window, clock};

/// A line that matters. Newer CLIs add types and fields freely, so all others are passed over.
#[derive(Debug)]
pub(super) enum Frame {
    /// A turn begins, with these tools.
    Init {
        tools: Vec<Json>,
    },
    /// The CLI is about to make a request, unless the brake stops it.
    Requesting,
    Stream(Event),
    /// The model is thinking.
    Progress,
    /// The CLI's own copy of blocks of the reply.
    Reply(Vec<Block>),
    /// The CLI's word for why the turn is failing.
    Failing(String),
    /// User content as the model will get it.
    Echo(Vec<Block>),
    /// The turn is over.
    Result(Json),
    Allowance(Allowance),
    /// New entries of the transcript.
    Mirror(Vec<Json>),
    /// A control request of the CLI.
    Question {
        id: Json,
        request: Json,
    },
    /// The answer to one of ours.
    Answer {
        id: String,
        response: Result<Json, String>,
    },
}

impl Frame {
    pub(super) fn read(line: &Json) -> Result<Option<Self>> {
        if line.str("type") != Some("stream_event") {
            return Ok(Self::other(line));
        }
        let event = line.get("event").map(Event::from_json).transpose()?;
        Ok(Some(event.flatten().map_or(Self::Progress, Self::Stream)))
    }

    fn other(line: &Json) -> Option<Self> {
        let list = |key| Some(line.get(key)?.as_array()?.to_vec());
        let blocks = || Some(Message::try_from(line.get("message")?.clone()).ok()?.content);
        Some(match (line.str("type")?, line.str("subtype")) {
            ("system", Some("init")) => Self::Init { tools: list("tools")? },
            ("system", Some("status")) if line.str("status")? == "requesting" => Self::Requesting,
            ("system", Some("thinking_tokens")) => Self::Progress,
            ("assistant", _) => match line.str("error") {
                Some(category) => Self::Failing(category.to_owned()),
                None => Self::Reply(blocks()?),
            },
            ("user", _) => Self::Echo(blocks()?),
            ("result", _) => Self::Result(line.clone()),
            ("rate_limit_event", _) => Self::Allowance(allowance(line.get("rate_limit_info")?)?),
            ("transcript_mirror", _) => Self::Mirror(list("entries")?),
            ("control_request", _) => Self::Question {
                id: line.get("request_id")?.clone(),
                request: line.get("request")?.clone(),
            },
            ("control_response", _) => {
                let answer = line.get("response")?;
                let response = match answer.str("subtype") {
                    Some("success") => Ok(answer.get("response").cloned().unwrap_or_default()),
                    _ => Err(answer.str("error").unwrap_or_default().to_owned()),
                };
                Self::Answer { id: answer.str("request_id")?.to_owned(), response }
            }
            _ => return None,
        })
    }
}

/// `None` if the service said nothing: the CLI then makes a status up from the HTTP status.
fn allowance(info: &Json) -> Option<Allowance> {
    let reset = |json: &Json| json.get("resetsAt")?.as_u64().and_then(clock::from_unix);
    let used = |json: &Json| json.get("utilization")?.as_f64();
    let is_set = |key| info.get(key).and_then(Json::as_bool) == Some(true);

    let status = info.str("status").and_then(|status| status.parse().ok());
    let mut allowance = Allowance::new(status.unwrap_or(tether_core::AllowanceStatus::Warning));
    allowance.window = info.str("rateLimitType").map(str::to_owned);
    allowance.resets_at = reset(info);
    allowance.using_overage = is_set("isUsingOverage") || is_set("overageInUse");
    let windows = info.get("unifiedWindows").into_iter().flat_map(Json::fields);
    allowance.windows =
        windows.map(|(name, json)| Window::new(name, used(json), reset(json))).collect();
    let deciding = allowance.windows.iter().find(|w| Some(&w.name) == allowance.window.as_ref());
    allowance.utilization = used(info).or(deciding.and_then(|window| window.utilization));

    let is_known = allowance.window.is_some() || allowance.resets_at.is_some();
    (is_known || allowance.using_overage || !allowance.windows.is_empty()).then_some(allowance)
}
