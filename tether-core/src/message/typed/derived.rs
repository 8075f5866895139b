//! Schemas from types.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;

use crate::message::schema;
use crate::{Json, Request, Result, Tether, Tool};

impl Tool {
    /// The tool whose arguments are a `T`, for [`ToolCall::parse`](crate::ToolCall::parse). It has the
    /// type's name in snake case, and its doc comments as descriptions.
    ///
    /// ```
    /// use tether_core::Tool;
    ///
    /// /// Reads a file.
    /// #[derive(schemars::JsonSchema)]
    /// struct ReadFile {
    ///     path: String,
    /// }
    ///
    /// let tool = Tool::of::<ReadFile>();
    /// assert_eq!((&*tool.name, &*tool.description), ("read_file", "Reads a file."));
    /// ```
    pub fn of<T: JsonSchema>() -> Self {
        let description = generate::<T>().str("description").unwrap_or_default().to_owned();
        let schema = object_schema::<T>().with("description", Json::NULL);
        Self::new(snake_case(&T::schema_name()), description, schema)
    }
}

impl Request {
    /// Has the reply be a `T` in JSON, for [`Reply::parse`](crate::Reply::parse). The service takes
    /// neither maps nor recursive types.
    pub fn output<T: JsonSchema>(self) -> Self {
        self.output_format(schema::tighten(&object_schema::<T>()))
    }
}

impl Tether {
    /// Makes a call whose reply is a `T`. For its usage and notices too, make the call with
    /// [`Request::output`] and parse the reply yourself.
    ///
    /// ```
    /// use tether_core::{Message, Request, Tether};
    /// use tether_testkit::{Answer, MemoryBackend};
    ///
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Knot {
    ///     name: String,
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> tether_core::Result<()> {
    /// # let backend = MemoryBackend::new();
    /// # backend.script([Answer::text(r#"{"name": "bowline"}"#)]);
    /// # let tether = Tether::new(backend);
    /// let knot: Knot = tether.extract(Request::new("sonnet", [Message::user("Name a knot.")])).await?;
    /// assert_eq!(knot.name, "bowline");
    /// # Ok(())
    /// # }
    /// ```
    pub async fn extract<T: JsonSchema + DeserializeOwned>(&self, request: Request) -> Result<T> {
        self.complete(request.output::<T>()).await?.parse()
    }
}

#[derive(JsonSchema)]
struct Wrapped<T> {
    _value: T,
}

fn object_schema<T: JsonSchema>() -> Json {
    let schema = generate::<T>();
    let has_variants = ["anyOf", "oneOf", "allOf"].iter().any(|word| schema.get(word).is_some());
    match schema.str("type") {
        Some("object") if !has_variants => schema,
        Some("null") => schema.with("type", "object").with("properties", Json::object::<&str>([])),
        _ => generate::<Wrapped<T>>().with("required", Json::from_iter([super::WRAPPED])),
    }
}

fn generate<T: JsonSchema>() -> Json {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        (settings.inline_subschemas, settings.meta_schema) = (true, None);
    });
    let schema = Json::from(settings.into_generator().into_root_schema_for::<T>().to_value());
    schema::rewrite(&schema, &in_declared_order).with("title", Json::NULL)
}

/// The model writes fields in the order of the schema, so that one can reason before the next. A
/// `Value` may have sorted them, but `required` has the type's order.
fn in_declared_order(schema: Json) -> Json {
    let Some(required) = schema["required"].as_array().filter(|_| schema["properties"].is_object())
    else {
        return schema;
    };
    let place = |name| required.iter().position(|it| it.as_str() == Some(name));
    let mut fields: Vec<_> =
        schema["properties"].fields().map(|(name, it)| (name, it.clone())).collect();
    fields.sort_by_key(|(name, _)| place(*name).unwrap_or(usize::MAX));
    schema.with("properties", Json::object(fields))
}

fn snake_case(name: &str) -> String {
    let letters: Vec<_> = name.chars().collect();
    let mut snake = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let before = at.checked_sub(1).map(|at| letters[at]).filter(|it| it.is_alphanumeric());
        let starts_a_word = before.is_some_and(|before| {
            !before.is_uppercase() || letters.get(at + 1).is_some_and(|next| next.is_lowercase())
        });
        snake.extend((letter.is_uppercase() && starts_a_word).then_some('_'));
        snake.extend(letter.to_lowercase());
    }
    snake
}
