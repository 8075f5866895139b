//! The JSON Schema of the frames. Every frame that a test reads has to follow it.

use std::process::Command;
use std::sync::LazyLock;

use boon::{Compiler, SchemaIndex, Schemas};
use serde_json::{Value, json};
use tether_core::ErrorKind;

use crate::host::{Machine, TETHER};

fn printed() -> Value {
    let output = Command::new(TETHER).env_clear().args(["stdio", "--schema"]).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap()
}

/// The schema with every object closed, so that a field which it lacks is a failure.
static CLOSED: LazyLock<(Schemas, Vec<(String, SchemaIndex)>)> = LazyLock::new(|| {
    fn close(schema: &mut Value) {
        if schema["type"] == "object" && schema.get("additionalProperties").is_none() {
            schema["additionalProperties"] = false.into();
        }
        match schema {
            Value::Array(items) => items.iter_mut().for_each(close),
            Value::Object(fields) => fields.values_mut().for_each(close),
            _ => {}
        }
    }
    let mut schema = printed();
    close(&mut schema);
    let (mut schemas, mut compiler) = (Schemas::new(), Compiler::new());
    compiler.add_resource("urn:frames", schema.clone()).unwrap();
    let names = schema["$defs"].as_object().unwrap().keys();
    let compile = |name: &String| {
        (
            name.clone(),
            compiler.compile(&format!("urn:frames#/$defs/{name}"), &mut schemas).unwrap(),
        )
    };
    let parts = names.map(compile).collect();
    (schemas, parts)
});

fn fault(part: &str, value: &Value) -> Option<String> {
    let (schemas, parts) = &*CLOSED;
    let (_, index) = parts.iter().find(|(name, _)| name == part).unwrap();
    schemas.validate(value, *index).err().map(|error| format!("{error:#}"))
}

pub(crate) fn check(part: &str, value: &Value) {
    assert_eq!(fault(part, value), None, "{value}");
}

#[test]
fn a_missing_or_unknown_field_is_a_fault() {
    let error = |error: Value| fault("output", &json!({"id": 1, "error": error}));
    assert_eq!(error(json!({"kind": "io", "message": "", "retryable": false})), None);
    assert!(error(json!({"kind": "io", "message": ""})).is_some());
    assert!(error(json!({"kind": "io", "message": "", "retryable": false, "new": 1})).is_some());
}

#[tokio::test]
async fn it_is_printed_and_lists_every_op_and_kind() {
    let machine = Machine::new().await;
    let schema = printed();
    assert_eq!(schema["$defs"]["ErrorKind"]["examples"], json!(ErrorKind::ALL));
    let hello = machine.host().done(json!({"id": 1, "op": "hello"})).await;
    let inputs = schema["$defs"]["input"]["oneOf"].as_array().unwrap();
    let ops = hello["ops"].as_array().unwrap();
    assert!(
        inputs.len() == ops.len()
            && inputs.iter().all(|it| ops.contains(&it["properties"]["op"]["const"]))
    );
}
