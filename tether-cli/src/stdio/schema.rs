//! The JSON Schema of the frames, derived from their types.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use super::inbound::Op;
use super::outbound::Body;

pub(super) fn of_frames() -> Value {
    let (mut parts, id) = (Map::new(), json!({"type": ["string", "integer"]}));
    let mut input = kinds::<Op>(SchemaSettings::default().for_deserialize(), &mut parts);
    input.push(
        json!({"type": "object", "required": ["op"], "properties": {"op": {"const": "cancel"}}}),
    );
    let mut output = kinds::<Body>(SchemaSettings::default().for_serialize(), &mut parts);
    for frame in input.iter_mut().chain(&mut output) {
        let is_error = frame["properties"].get("error").is_some();
        frame["properties"]["id"] =
            if is_error { json!({"type": ["string", "integer", "null"]}) } else { id.clone() };
        frame["required"].as_array_mut().into_iter().for_each(|names| names.push("id".into()));
    }
    // Each op's result can be referred to by its title.
    for done in parts["Done"]["anyOf"].as_array().cloned().unwrap_or_default() {
        parts.insert(done["title"].as_str().unwrap_or_default().into(), done);
    }
    parts.insert(
        "input".into(),
        json!({"description": "A line that the host writes", "oneOf": input}),
    );
    parts.insert(
        "output".into(),
        json!({"description": "A line that the host reads", "oneOf": output}),
    );
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A frame of tether stdio, protocol 1",
        "description": "Later versions add fields and kinds, so objects are open, and `examples` lists the kinds of today.",
        "anyOf": [{"$ref": "#/$defs/input"}, {"$ref": "#/$defs/output"}],
        "$defs": parts,
    })
}

/// The schema of each variant of `T`. What they refer to goes into `parts`.
fn kinds<T: JsonSchema>(settings: SchemaSettings, parts: &mut Map<String, Value>) -> Vec<Value> {
    let generator = settings.with_transform(RecursiveTransform(publish)).into_generator();
    let mut root = generator.into_root_schema_for::<T>().to_value();
    parts.extend(root["$defs"].as_object().cloned().unwrap_or_default());
    root["oneOf"].as_array_mut().map(std::mem::take).unwrap_or_default()
}

/// Leaves room for later versions, and cuts a type's documentation down to its summary.
fn publish(schema: &mut Schema) {
    if schema.get("additionalProperties") == Some(&false.into()) {
        schema.remove("additionalProperties");
    }
    if let Some(Value::String(text)) = schema.get_mut("description") {
        text.truncate(text.find("\n\n").unwrap_or(text.len()));
    }
}

/// A part of the Messages API, whose fields are Anthropic's to define.
fn of_the_api(description: &str, required: &[&str]) -> Schema {
    json_schema!({"description": description, "type": "object", "required": required, "additionalProperties": true})
}

pub(super) fn request(_: &mut SchemaGenerator) -> Schema {
    of_the_api("A request body of the Messages API", &["model"])
}

pub(super) fn event(_: &mut SchemaGenerator) -> Schema {
    of_the_api("A stream event of the Messages API", &["type"])
}

pub(super) fn message(_: &mut SchemaGenerator) -> Schema {
    of_the_api("A message of the Messages API", &["role", "content"])
}

pub(super) fn reply(_: &mut SchemaGenerator) -> Schema {
    let fields = ["role", "content", "stop_reason", "stop_sequence", "usage"];
    of_the_api("A reply of the Messages API", &fields)
}

pub(super) fn usage(_: &mut SchemaGenerator) -> Schema {
    let counts =
        ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
    of_the_api("The usage of the Messages API", &counts)
}
