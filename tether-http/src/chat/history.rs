//! The messages of a Chat Completions body, as a prompt and a history.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tether_core::{
    Block, Error, Json, Message, Request, Result, Role, ToolCall, ToolResult, parse,
};

use super::replies::{Recalled, Replies, Trail};

pub(super) struct Translated {
    /// The `system` of a Messages API body.
    pub(super) system: Json,
    pub(super) messages: Vec<Message>,
    /// The fields that have no counterpart.
    pub(super) ignored: Vec<&'static str>,
}

pub(super) fn translate(messages: &Json) -> Result<Translated> {
    let all = messages.as_array().ok_or_else(|| Error::invalid("`messages` must be a list"))?;
    let is_system = |message: &&Json| matches!(message.str("role"), Some("system" | "developer"));
    let opening = all.iter().take_while(is_system).count();
    let prompt = all[..opening].iter().flat_map(|message| parts(&message["content"]));
    let numbered = |(index, given)| {
        message(given).map_err(|error| Error::invalid(format!("`messages[{index}]`: {error}")))
    };
    let has_names = all.iter().any(|it| it.get("name").is_some() && it.str("role") != Some("tool"));
    let has_detail = (all.iter().flat_map(|it| it["content"].as_array().unwrap_or_default()))
        .any(|part| part["image_url"].str("detail").is_some_and(|it| it != "auto"));
    let fields = [(has_names, "messages[].name"), (has_detail, "image_url.detail")];
    Ok(Translated {
        system: Json::array(prompt),
        messages: all.iter().enumerate().skip(opening).map(numbered).collect::<Result<_>>()?,
        ignored: fields.into_iter().filter_map(|(is_set, name)| is_set.then_some(name)).collect(),
    })
}

pub(super) struct Restored {
    pub(super) request: Request,
    /// What its reply will be kept under.
    pub(super) end: Trail,
    /// How many of its replies are newly found to have lost any thinking.
    pub(super) unseen: usize,
}

/// `request`, with each reply that `replies` knows as the model gave it.
pub(super) fn restore(mut request: Request, replies: &Replies) -> Restored {
    let (mut messages, mut end, mut unseen) =
        (request.messages().to_vec(), Trail::new(&request), 0);
    for message in &mut messages {
        end = end.after(message);
        if message.role != Role::Assistant {
            continue;
        }
        match replies.recall(end.name(message)) {
            Recalled::Whole(whole)
                if whole.calls().map(|it| &it.input).eq(message.calls().map(|it| &it.input)) =>
            {
                *message = with_markers_of(message, whole);
            }
            // A client that has edited the arguments means its own.
            Recalled::Whole(_) | Recalled::Plain => {}
            Recalled::Ambiguous { is_told } => {
                // A key of its own keeps it from a process with thinking that may be another's.
                request = request.conversation(end.to_string());
                unseen += usize::from(!is_told);
            }
            Recalled::Unseen => unseen += 1,
        }
    }
    Restored { request: request.history(messages), end, unseen }
}

/// A marker on any part of a reply is put at its end.
fn with_markers_of(given: &Message, mut whole: Message) -> Message {
    let marker = given.content.iter().filter_map(Block::cache_marker).max();
    if let Some((last, lifetime)) = whole.content.last_mut().zip(marker) {
        *last = last.clone().cached(lifetime);
    }
    whole
}

fn message(given: &Json) -> Result<Message> {
    let content = || parts(&given["content"]).map(|part| block(&part)).collect::<Result<Vec<_>>>();
    Ok(match given.str("role") {
        // In its place it keeps the cache, which a change of the prompt would lose.
        Some("system" | "developer") => Message::new(Role::System, content()?),
        Some("user") => Message::new(Role::User, content()?),
        Some("tool") => {
            let id = given
                .str("tool_call_id")
                .ok_or_else(|| Error::invalid("it has no `tool_call_id`"))?;
            Message::results([ToolResult::new(id, content()?)])
        }
        Some("assistant") if given.get("function_call").or(given.get("audio")).is_some() => {
            return Err(Error::invalid("`function_call` and `audio` are not served"));
        }
        Some("assistant") => {
            let said = content()?.into_iter().chain(given.str("refusal").map(Block::text));
            let calls = given["tool_calls"].as_array().unwrap_or_default().iter().map(call);
            Message::new(Role::Assistant, said.map(Ok).chain(calls).collect::<Result<Vec<_>>>()?)
        }
        _ => {
            return Err(Error::invalid(
                "`role` must be `system`, `developer`, `user`, `assistant` or `tool`",
            ));
        }
    })
}

/// Content as a list of parts, however it is spelled.
fn parts(content: &Json) -> impl Iterator<Item = Json> {
    let list = content.as_array().unwrap_or(std::slice::from_ref(content));
    list.iter().filter(|part| !part.is_null()).map(|part| match part.as_str() {
        Some(_) => Json::NULL.with("type", "text").with("text", part.clone()),
        None => part.clone(),
    })
}

fn block(part: &Json) -> Result<Block> {
    let of_type =
        |kind| Json::NULL.with("type", kind).with("cache_control", part["cache_control"].clone());
    let block = match part.str("type") {
        Some(kind @ ("text" | "refusal")) => of_type("text").with("text", part[kind].clone()),
        Some("image_url") => {
            let url = part["image_url"].str("url").or(part.str("image_url"));
            let url = url.ok_or_else(|| Error::invalid("an image has no `url`"))?;
            let by_address = || Json::NULL.with("type", "url").with("url", url);
            of_type("image").with(
                "source",
                inline(url).map_or_else(by_address, |(kind, data)| base64(kind, data)),
            )
        }
        Some("file") => of_type("document")
            .with("source", file(&part["file"])?)
            .with("title", part["file"]["filename"].clone()),
        _ => {
            return Err(Error::invalid(
                "Claude takes only parts of the types `text`, `image_url` and `file`",
            ));
        }
    };
    block.try_into()
}

/// The media type and the Base64 of a `data:` URL.
fn inline(url: &str) -> Option<(&str, &str)> {
    let (kind, data) = url.strip_prefix("data:")?.split_once(";base64,")?;
    Some((kind.split(';').next()?, data))
}

fn base64(media_type: &str, data: &str) -> Json {
    Json::NULL.with("type", "base64").with("media_type", media_type).with("data", data)
}

fn file(file: &Json) -> Result<Json> {
    const PDF: &str = "application/pdf";
    let data = file.str("file_data");
    let data = data.ok_or_else(|| {
        Error::invalid("a file has to come as `file_data`, since tether stores no uploads")
    })?;
    match inline(data).unwrap_or((PDF, data)) {
        (PDF, data) => Ok(base64(PDF, data)),
        (kind, data) if kind.starts_with("text/") => {
            let text =
                BASE64_STANDARD.decode(data).ok().and_then(|bytes| String::from_utf8(bytes).ok());
            let text =
                text.ok_or_else(|| Error::invalid("a text file has to be UTF-8, in Base64"))?;
            Ok(Json::NULL.with("type", "text").with("media_type", "text/plain").with("data", text))
        }
        _ => Err(Error::invalid("Claude reads only files of PDF and of text")),
    }
}

fn call(given: &Json) -> Result<Block> {
    let (Some(id), Some(name)) = (given.str("id"), given["function"].str("name")) else {
        return Err(Error::invalid("a tool call needs an `id`, and a `function` with a `name`"));
    };
    let input = match given["function"].str("arguments").map(str::trim) {
        None | Some("") => Json::object::<&str>([]),
        // A client sends back what the model wrote, and its error on that as the result.
        Some(text) => (parse::document(text.as_bytes()).ok().filter(Json::is_object))
            .unwrap_or_else(|| Json::NULL.with(ToolCall::INVALID_JSON, text)),
    };
    Ok(ToolCall::new(id, name, input).into())
}
