//! Tools and output from types, on a backend that applies the service's rules.

use std::collections::HashMap;
use std::fmt::Debug;

use ::serde::Deserialize;
use ::serde::de::DeserializeOwned;
use schemars::JsonSchema;
use serde_json::{Value, json};
use tether_core::{ErrorKind, Message, Request, Stop, Tether, Tool, ToolCall};
use tether_testkit::{Answer, MemoryBackend};

/// Changes a file.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(tag = "action", rename_all = "snake_case")]
enum EditHTMLFile {
    Append { text: String },
    Truncate { lines: u32 },
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Clock;

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Verdict {
    reason: String,
    /// Out of ten.
    grade: u8,
    aside: Option<Box<Aside>>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Aside {
    minimum: bool,
}

fn ask() -> Request {
    Request::new("claude-sonnet-5-5", [Message::user("Go.")])
}

async fn called<T: JsonSchema + DeserializeOwned>(input: Value) -> T {
    let (backend, tool) = (MemoryBackend::strict(), Tool::of::<T>().strict());
    backend.push(Answer::call("a", &tool.name, input));
    let reply = Tether::new(backend).complete(ask().tools([tool])).await.unwrap();
    assert_eq!(reply.notices, []);
    reply.message.calls().next().unwrap().parse().unwrap()
}

async fn extracted<T: JsonSchema + DeserializeOwned>(answer: Answer) -> tether_core::Result<T> {
    let backend = MemoryBackend::strict();
    backend.push(answer);
    Tether::new(backend).extract(ask()).await
}

#[tokio::test]
async fn any_type_is_the_arguments_of_a_strict_tool() {
    let tool = Tool::of::<EditHTMLFile>();
    assert_eq!((&*tool.name, &*tool.description), ("edit_html_file", "Changes a file."));
    let field = tool.input_schema["required"][0].as_str().unwrap();
    let edit: EditHTMLFile = called(json!({field: {"action": "truncate", "lines": 3}})).await;
    assert_eq!(edit, EditHTMLFile::Truncate { lines: 3 });
    assert_eq!(called::<Clock>(json!({})).await, Clock);
    assert_eq!(called::<Option<u8>>(json!({field: null})).await, None);
}

#[test]
fn wrong_arguments_are_named() {
    let error = ToolCall::new("a", "verdict", json!({"grade": 1})).parse::<Verdict>().unwrap_err();
    assert!(
        error.kind() == ErrorKind::InvalidOutput && error.to_string().contains("`reason`"),
        "{error}"
    );
}

#[test]
fn a_format_keeps_the_order_of_fields_and_tells_the_model_its_bounds() {
    let request = ask().output::<Verdict>();
    let fields = &request.setup().options["output_config.format"]["schema"]["properties"];
    assert_eq!(Vec::from_iter(fields.fields().map(|(name, _)| name)), ["reason", "grade", "aside"]);
    let grade = fields["grade"].str("description").unwrap();
    assert!(grade.starts_with("Out of ten.") && grade.contains("maximum: 255"), "{grade}");
    assert_eq!(fields["aside"]["properties"]["minimum"].str("type"), Some("boolean"));
}

#[tokio::test]
async fn a_struct_and_a_list_are_extracted() {
    let verdict: Verdict =
        extracted(Answer::text(r#"{"reason": "Neat.", "grade": 9}"#)).await.unwrap();
    assert_eq!(verdict, Verdict { reason: "Neat.".into(), grade: 9, aside: None });
    assert_eq!(extracted::<Vec<u8>>(Answer::text(r#"{"_value": [1, 2]}"#)).await.unwrap(), [1, 2]);
}

#[tokio::test]
async fn what_cannot_be_extracted_says_why() {
    async fn fault<T: JsonSchema + DeserializeOwned + Debug>(answer: Answer) -> String {
        extracted::<T>(answer).await.unwrap_err().to_string()
    }
    assert!(
        fault::<Verdict>(Answer::text(r#"{"rea"#).stop(Stop::MaxTokens))
            .await
            .contains("output cap")
    );
    assert!(fault::<Verdict>(Answer::text("No.").stop(Stop::Refusal)).await.contains("refusal"));
    assert!(
        fault::<HashMap<String, u8>>(Answer::text("{}")).await.contains("additionalProperties")
    );
    let error = extracted::<Verdict>(Answer::text("Prose.")).await.unwrap_err();
    assert_eq!(error.partial().unwrap().text(), "Prose.");
}

#[test]
fn a_flattened_enum_can_still_be_satisfied_once_it_is_closed() {
    let variant =
        serde_json::json!({ "type": "object", "properties": { "kind": {} }, "required": ["kind"] });
    let flat = serde_json::json!({
        "type": "object", "properties": { "id": {} }, "required": ["id"], "oneOf": [variant],
    });
    let schema = serde_json::json!({ "type": "object", "properties": { "item": flat } });
    let closed = Tool::new("t", "", schema).strict().input_schema;
    let joined = serde_json::json!({ "anyOf": [{
        "type": "object", "properties": { "id": {}, "kind": {} }, "required": ["id", "kind"],
        "additionalProperties": false,
    }] });
    assert_eq!(closed["properties"]["item"], tether_core::Json::from(joined));
}
