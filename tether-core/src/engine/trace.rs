//! A call's span, under OpenTelemetry's names for generative AI. It never holds text of a conversation.

use tracing::Span;
use tracing::field::Empty;

use crate::{Reply, Result};

pub(crate) fn call_span(messages: usize) -> Span {
    tracing::info_span!(
        "call",
        messages,
        otel.name = Empty,
        otel.kind = "client",
        otel.status_code = Empty,
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = "anthropic",
        gen_ai.request.model = Empty,
        gen_ai.response.model = Empty,
        gen_ai.response.id = Empty,
        gen_ai.response.finish_reasons = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.cache_creation.input_tokens = Empty,
        "error.type" = Empty,
        tether.route = Empty,
        tether.cache_share = Empty,
    )
}

/// Call it only with a name that has been checked, since any text could stand in its place.
pub(crate) fn record_model(span: &Span, model: &str) {
    span.record("otel.name", format_args!("chat {model}")).record("gen_ai.request.model", model);
}

pub(crate) fn record_outcome(span: &Span, outcome: &Result<Reply>) {
    match outcome {
        Ok(reply) => {
            let usage = reply.billed_usage();
            span.record("gen_ai.response.model", &*reply.model)
                .record("gen_ai.response.id", &*reply.id)
                .record("gen_ai.response.finish_reasons", reply.stop.as_str())
                .record("gen_ai.usage.input_tokens", usage.total_input())
                .record("gen_ai.usage.output_tokens", usage.output)
                .record("gen_ai.usage.cache_read.input_tokens", usage.cache_read)
                .record("gen_ai.usage.cache_creation.input_tokens", usage.cache_write)
                .record("tether.route", reply.route.as_str())
                .record("tether.cache_share", usage.cache_share())
        }
        Err(error) => {
            span.record("otel.status_code", "ERROR").record("error.type", error.kind().as_str())
        }
    };
}
