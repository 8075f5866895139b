//! The part of JSON Schema that the service can enforce, for output formats and strict tools.

use crate::Json;

const UNENFORCEABLE: [&str; 11] = [
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "maxItems",
    "uniqueItems",
    "minProperties",
    "maxProperties",
    "minLength",
    "maxLength",
];
const FORMATS: [&str; 10] =
    ["date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid"];

/// The keywords whose value is a schema or a list of them, and those that hold one under each name.
const NESTING: [&str; 5] = ["items", "prefixItems", "anyOf", "oneOf", "allOf"];
const NAMING: [&str; 3] = ["properties", "$defs", "definitions"];

/// `schema` within that part, as far as it can be: each object is closed, and each other
/// constraint moves into the description.
pub fn tighten(schema: &Json) -> Json {
    rewrite(schema, &|node| {
        let mut node =
            share_properties(node.with("oneOf", Json::NULL).with("anyOf", alternatives(&node)));
        if is_object(&node) && node.get("additionalProperties").is_none() {
            node = node.with("additionalProperties", false);
        }
        let loose = node.fields().filter(|(key, value)| is_unenforceable(key, value));
        let loose: Vec<_> = loose.map(|(key, value)| (key.to_owned(), value.clone())).collect();
        if loose.is_empty() {
            return node;
        }
        let hints: Vec<_> = loose.iter().map(|(key, value)| format!("{key}: {value}")).collect();
        let words = node.str("description").unwrap_or_default();
        let described = node.with("description", format!("{words} ({})", hints.join(", ")).trim());
        loose.iter().fold(described, |node, (key, _)| node.with(key, Json::NULL))
    })
}

/// `schema` with OpenAPI's `nullable`, which newer models refuse, said in JSON Schema's own words.
pub fn without_nullable(schema: &Json) -> Json {
    rewrite(schema, &|node| match node["nullable"].as_bool() {
        Some(true) => {
            let kinds = [node.without(&["nullable"]), Json::NULL.with("type", "null")];
            Json::NULL.with("anyOf", Json::array(kinds))
        }
        Some(false) => node.without(&["nullable"]),
        None => node,
    })
}

/// Closed, an object and its alternatives would forbid each other's properties. So each alternative
/// gets the object's.
fn share_properties(node: Json) -> Json {
    let Some(alternatives) = node["anyOf"].as_array().filter(|_| is_object(&node)) else {
        return node;
    };
    if !alternatives.iter().all(is_object) {
        return node;
    }
    let join = |alternative: &Json| {
        let both = [&node, alternative];
        let properties = both.iter().flat_map(|it| it["properties"].fields());
        let required = both.iter().flat_map(|it| it["required"].as_array().unwrap_or_default());
        alternative
            .with("properties", Json::object(properties.map(|(name, it)| (name, it.clone()))))
            .with("required", Json::array(required.cloned()))
    };
    node.without(&["type", "properties", "required"])
        .with("anyOf", Json::array(alternatives.iter().map(join)))
}

/// Why the service would refuse to enforce `schema`, if that is known.
pub fn unenforceable(schema: &Json) -> Option<String> {
    if is_object(schema) && schema["additionalProperties"].as_bool() != Some(false) {
        return Some(
            "each object needs `additionalProperties: false`, so there can be no map".into(),
        );
    }
    // Only what is sure to be refused counts here.
    let is_refused = |(key, value): &(&str, &Json)| {
        *key == "oneOf"
            || (is_unenforceable(key, value) && !["format", "minLength", "maxLength"].contains(key))
    };
    match schema.fields().find(is_refused) {
        Some((key, _)) => Some(format!("the service cannot enforce `{key}`")),
        None => children(schema).find_map(unenforceable),
    }
}

/// Whether `schema` has an object whose keys are free, so that [`tighten`] could not keep its meaning.
pub fn has_map(schema: &Json) -> bool {
    let is_free = match schema.get("additionalProperties") {
        Some(others) => others.as_bool() != Some(false),
        None => schema.get("properties").is_none() && alternatives(schema).is_none(),
    };
    (is_object(schema) && is_free) || children(schema).any(has_map)
}

/// Applies `change` to every schema within `schema`, and then to that itself.
pub(crate) fn rewrite(schema: &Json, change: &impl Fn(Json) -> Json) -> Json {
    if let Some(list) = schema.as_array() {
        return list.iter().map(|item| rewrite(item, change)).collect();
    }
    if !schema.is_object() {
        return schema.clone();
    }
    change(Json::object(schema.fields().map(|(key, value)| match key {
        _ if NESTING.contains(&key) => (key, rewrite(value, change)),
        _ if NAMING.contains(&key) => {
            (key, Json::object(value.fields().map(|(name, it)| (name, rewrite(it, change)))))
        }
        _ => (key, value.clone()),
    })))
}

fn children(schema: &Json) -> impl Iterator<Item = &Json> {
    let nested = NESTING.iter().filter_map(|key| schema.get(key));
    let nested = nested.flat_map(|it| it.as_array().unwrap_or(std::slice::from_ref(it)));
    nested.chain(NAMING.iter().flat_map(|key| schema[*key].fields().map(|(_, it)| it)))
}

fn alternatives(node: &Json) -> Option<Json> {
    node.get("anyOf").or(node.get("oneOf")).cloned()
}

fn is_object(schema: &Json) -> bool {
    let kinds = schema["type"].as_array().unwrap_or(std::slice::from_ref(&schema["type"]));
    kinds.iter().any(|kind| kind.as_str() == Some("object"))
}

fn is_unenforceable(key: &str, value: &Json) -> bool {
    match key {
        "format" => !value.as_str().is_some_and(|format| FORMATS.contains(&format)),
        "minItems" => value.as_u64() > Some(1),
        _ => UNENFORCEABLE.contains(&key),
    }
}
