//! Puts back what Pi's adapter trims from the root of a tool's schema, such as the `$defs` that its
//! properties refer to.

use tether_core::Json;

/// The service refuses these at the root.
const COMBINATORS: [&str; 3] = ["anyOf", "oneOf", "allOf"];

/// `body`, with whole schemas in its tools and in those that its system messages add. `declared`
/// has the schema of each name, or a list if the name has had several.
pub(crate) fn restore(body: &Json, declared: &Json) -> Json {
    let restore_block = |block: &Json| match block["tool"].get("definition") {
        Some(tool) => block.with("tool", block["tool"].with("definition", whole(tool, declared))),
        None => block.clone(),
    };
    let restore_message = |message: &Json| match message.str("role") {
        Some("system") => with_each(message, "content", restore_block),
        _ => message.clone(),
    };
    with_each(&with_each(body, "tools", |tool| whole(tool, declared)), "messages", restore_message)
}

fn with_each(object: &Json, key: &str, change: impl Fn(&Json) -> Json) -> Json {
    match object[key].as_array() {
        Some(items) => object.with(key, Json::array(items.iter().map(change))),
        None => object.clone(),
    }
}

fn whole(tool: &Json, declared: &Json) -> Json {
    let sent = &tool["input_schema"];
    // The adapter sends a strict schema whole, and what it has left out would be rejected.
    let name = tool.str("name").filter(|_| tool["strict"].as_bool() != Some(true));
    let Some(declared) = name.and_then(|name| declared.get(name)) else {
        return tool.clone();
    };
    let all = declared.as_array().unwrap_or(std::slice::from_ref(declared));
    // The first that fits, so that a later declaration never changes the prefix.
    let found = all.iter().find(|it| it["properties"] == sent["properties"]).or(all.first());
    let is_lost = |key: &str| sent.get(key).is_none() && !COMBINATORS.contains(&key);
    let lost = found.into_iter().flat_map(Json::fields).filter(|(key, _)| is_lost(key));
    let fields = sent.fields().chain(lost).map(|(key, value)| (key, value.clone()));
    tool.with("input_schema", Json::object(fields))
}

#[test]
fn each_definition_of_a_name_gets_its_own_root() {
    use serde_json::json;

    let tool = |key: &str| json!({"name": "t", "input_schema": {"properties": {key: {}}}});
    let whole = |key: &str| json!({"properties": {key: {}}, "title": key});
    let added = json!({"type": "tool_addition", "tool": {"definition": tool("b")}});
    let body = json!({"tools": [tool("a")], "messages": [{"role": "system", "content": [added]}]});
    let body = restore(&body.into(), &json!({"t": [whole("a"), whole("b")]}).into());
    assert_eq!(body["tools"][0]["input_schema"].str("title"), Some("a"));
    let later = &body["messages"][0]["content"][0]["tool"]["definition"];
    assert_eq!(later["input_schema"].str("title"), Some("b"));
}
