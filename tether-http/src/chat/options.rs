//! The fields of a Chat Completions body beside its messages, as those of the Messages API.

use tether_core::model::Model;
use tether_core::{Error, Json, Notice, NoticeKind, Result, Setup, ThinkingMode, schema};

use super::ignored;

/// These are Anthropic's own too, and a client can add them.
const PASSED_ON: [&str; 6] =
    ["model", "top_p", "top_k", "thinking", "cache_control", "context_management"];
/// These are read here or by the caller, or change nothing that the model sees.
const KNOWN: [&str; 22] = [
    "messages",
    "stream",
    "stream_options",
    "n",
    "modalities",
    "max_tokens",
    "max_completion_tokens",
    "temperature",
    "stop",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "web_search_options",
    "response_format",
    "reasoning_effort",
    "user",
    "safety_identifier",
    "metadata",
    "store",
    "service_tier",
    "prompt_cache_key",
    "prompt_cache_retention",
];
const MAX_NOTICES: usize = 32;
const LEAST_BUDGET: u64 = 1024;

/// A Messages API body with no prompt and no messages, and a notice for each field that it lacks.
pub(super) fn translate(body: &Json) -> Result<(Json, Vec<Notice>)> {
    refuse_what_would_be_wrong(body)?;
    let is_unknown = |name: &&str| !PASSED_ON.contains(name) && !KNOWN.contains(name);
    let set = body.fields().filter(|(_, value)| has_effect(value)).map(|(name, _)| name);
    let mut notices: Vec<_> = set.filter(is_unknown).take(MAX_NOTICES).map(ignored).collect();
    let mut tell = |message: &str| notices.push(Notice::new(NoticeKind::OptionIgnored, message));

    let temperature = match body["temperature"].as_f64() {
        Some(above) if above > 1.0 => {
            tell("`temperature` was lowered to 1, which is the most that Claude takes.");
            1.0.into()
        }
        _ => body["temperature"].clone(),
    };
    let stops = body["stop"].as_array().unwrap_or(std::slice::from_ref(&body["stop"]));
    let (blank, stops): (Vec<_>, Vec<_>) = stops
        .iter()
        .filter(|it| !it.is_null())
        .partition(|it| it.as_str().is_some_and(|it| it.trim().is_empty()));
    if !blank.is_empty() {
        tell("A `stop` of only white space has no effect: Claude takes none.");
    }
    let cap = body.get("max_completion_tokens").or(body.get("max_tokens")).cloned();
    let tools = tools(body, &mut tell)?;
    let choice = tool_choice(body)?.filter(|choice| !tools.is_empty() || is_forced(choice));
    let (thinking, effort) = reasoning(body, cap.as_ref(), choice.as_ref().is_some_and(is_forced))?;
    let output = Json::NULL
        .with("format", format(&body["response_format"], &mut tell)?)
        .with("effort", effort);

    let own = Json::NULL
        .with("max_tokens", cap)
        .with("temperature", temperature)
        .with("stop_sequences", Json::array(stops.into_iter().cloned()))
        .with("tools", Json::array(tools))
        .with("tool_choice", choice)
        .with("thinking", thinking)
        .with("output_config", output);
    let passed = PASSED_ON.into_iter().filter_map(|name| Some((name, body.get(name)?.clone())));
    Ok((passed.fold(own, |own, (name, value)| own.with(name, value)), notices))
}

/// Whether a reply to a call with `setup` may have had thinking.
pub(super) fn may_think(setup: &Setup) -> bool {
    setup
        .thinking
        .map_or(Model::of(&setup.model).thinks_by_default, |mode| mode != ThinkingMode::Off)
}

/// Clients fill in defaults, such as a penalty of 0.
fn has_effect(value: &Json) -> bool {
    let is_empty = value.as_array().is_some_and(<[_]>::is_empty)
        || (value.is_object() && value.fields().next().is_none());
    !(value.is_null() || is_empty || value.as_bool() == Some(false) || value.as_f64() == Some(0.0))
}

fn refuse_what_would_be_wrong(body: &Json) -> Result<()> {
    let modalities = body["modalities"].as_array().unwrap_or_default();
    let fault = match () {
        () if body.get("n").is_some_and(|n| n.as_u64() != Some(1)) => {
            "`n` must be 1, since Claude gives one reply to a request; make a call for each"
        }
        () if body.get("audio").is_some()
            || modalities.iter().any(|it| it.as_str() != Some("text")) =>
        {
            "Claude answers only in text; leave out `audio` and `modalities`"
        }
        () if ["functions", "function_call"].iter().any(|name| has_effect(&body[*name])) => {
            "`functions` and `function_call` are not served; use `tools` and `tool_choice`"
        }
        () => return Ok(()),
    };
    Err(Error::invalid(fault))
}

fn tools(body: &Json, tell: &mut impl FnMut(&str)) -> Result<Vec<Json>> {
    let offered = body
        .get("tools")
        .map(|it| it.as_array().ok_or_else(|| Error::invalid("`tools` must be a list")));
    let allowed = body["tool_choice"]["allowed_tools"]["tools"].as_array();
    let mut tools = Vec::new();
    for (index, tool) in offered.transpose()?.unwrap_or_default().iter().enumerate() {
        let Some(function) = tool.get("function") else {
            return Err(Error::invalid(format!("`tools[{index}]` must be of the type `function`")));
        };
        if allowed
            .is_some_and(|all| all.iter().all(|it| it["function"]["name"] != function["name"]))
        {
            continue;
        }
        let is_strict = function["strict"].as_bool() == Some(true);
        // A function with no parameters may say nothing of them.
        let schema = match function["parameters"].clone() {
            given if given.get("type").is_some() => given,
            given if is_strict && given.get("properties").is_none() => {
                given.with("type", "object").with("additionalProperties", false)
            }
            given => given.with("type", "object"),
        };
        // Core takes `strict` from a tool with a map, and says so.
        let schema = match is_strict && !schema::has_map(&schema) {
            true => enforceable(&schema, &format!("`tools[{index}]`"), tell),
            false => schema,
        };
        tools.push(
            Json::NULL
                .with("name", function["name"].clone())
                .with("description", function["description"].clone())
                .with("input_schema", schema)
                .with("strict", is_strict.then_some(true))
                .with("cache_control", tool["cache_control"].clone()),
        );
    }
    if let Some(search) = body.get("web_search_options") {
        let place =
            search["user_location"].get("approximate").map(|it| it.with("type", "approximate"));
        let tool = Json::NULL.with("type", "web_search_20250305").with("name", "web_search");
        tools.push(tool.with("user_location", place));
    }
    Ok(tools)
}

fn tool_choice(body: &Json) -> Result<Option<Json>> {
    let (choice, of_type) = (&body["tool_choice"], |kind| Json::NULL.with("type", kind));
    let is_serial = body["parallel_tool_calls"].as_bool() == Some(false);
    let translated = match (
        choice.as_str().or(choice["allowed_tools"].str("mode")),
        choice["function"].str("name"),
    ) {
        (Some("none"), _) => return Ok(Some(of_type("none"))),
        (Some("required"), _) => of_type("any"),
        (None, Some(name)) => of_type("tool").with("name", name),
        (mode, _) if mode != Some("auto") && !choice.is_null() => {
            return Err(Error::invalid(
                "`tool_choice` must be `auto`, `none`, `required`, or name a function",
            ));
        }
        _ if is_serial => of_type("auto"),
        _ => return Ok(None),
    };
    Ok(Some(translated.with("disable_parallel_tool_use", is_serial.then_some(true))))
}

fn is_forced(choice: &Json) -> bool {
    matches!(choice.str("type"), Some("any" | "tool"))
}

/// The thinking and the effort for `reasoning_effort`.
fn reasoning<'a>(
    body: &'a Json,
    cap: Option<&Json>,
    is_forced: bool,
) -> Result<(Option<ThinkingMode>, Option<&'a str>)> {
    let Some(named) = body.get("reasoning_effort") else { return Ok((None, None)) };
    let (effort, budget) = match named.as_str() {
        Some("none") => return Ok((Some(ThinkingMode::Off), None)),
        Some("minimal" | "low") => ("low", LEAST_BUDGET),
        Some("medium") => ("medium", 4 * LEAST_BUDGET),
        Some(effort @ ("high" | "xhigh" | "max")) => (effort, 16 * LEAST_BUDGET),
        _ => {
            let known = "`none`, `minimal`, `low`, `medium`, `high`, `xhigh` or `max`";
            return Err(Error::invalid(format!("`reasoning_effort` must be {known}")));
        }
    };
    let model = Model::of(body.str("model").unwrap_or_default());
    // The cap holds the thinking too, and half of it is left for the answer.
    let budget = budget.min(cap.and_then(Json::as_u64).map_or(u64::MAX, |cap| cap / 2));
    Ok(match () {
        // A model that is told to think takes no forced call.
        () if model.thinks_by_default || is_forced => (None, Some(effort)),
        () if model.takes_adaptive => (Some(ThinkingMode::Adaptive), Some(effort)),
        () if model.takes_budget && budget >= LEAST_BUDGET => {
            (Some(ThinkingMode::Budget(budget as u32)), None)
        }
        () => (None, Some(effort)),
    })
}

fn format(format: &Json, tell: &mut impl FnMut(&str)) -> Result<Option<Json>> {
    match (format.str("type"), format["json_schema"].get("schema")) {
        _ if format.is_null() => Ok(None),
        (Some("text"), _) => Ok(None),
        (Some("json_object"), _) => {
            tell(
                "`json_object` is not enforced, so only the prompt asks for JSON. Give a `json_schema`.",
            );
            Ok(None)
        }
        (Some("json_schema"), Some(given)) => {
            if schema::has_map(given) {
                return Err(Error::invalid(
                    "the schema of `response_format` has an object with free keys, which Claude cannot \
                     be held to; name its `properties`, or use a list of pairs",
                ));
            }
            let words = [format["json_schema"].str("description"), given.str("description")];
            let words = Vec::from_iter(words.into_iter().flatten()).join("\n");
            let given = &given.with("description", Some(&*words).filter(|it| !it.is_empty()));
            let schema = enforceable(given, "`response_format`", tell);
            Ok(Some(Json::NULL.with("type", "json_schema").with("schema", schema)))
        }
        _ => Err(Error::invalid(
            "`response_format` must be of the type `text`, `json_object`, or `json_schema` with a `schema`",
        )),
    }
}

/// The `given` schema of `owner` as the service can enforce it. OpenAI takes more of JSON Schema.
fn enforceable(given: &Json, owner: &str, tell: &mut impl FnMut(&str)) -> Json {
    let standard = schema::without_nullable(given);
    let Some(fault) = schema::unenforceable(&standard) else { return standard };
    tell(&format!(
        "The schema of {owner} was adapted, since {fault}. Its objects are closed, and bounds are only \
         described to the model."
    ));
    schema::tighten(&standard)
}
