//! The models, as Anthropic's documentation describes them. Each says how it differs from an earlier one.
//!
//! A model gets a row only once its own pages have been read: its overview, and what is new in it. A
//! successor can differ in any rule. Until then [`Model::of`] gives a guess, and flags it as one.

use super::Family::{Fable, Haiku, Opus, Sonnet};
use super::{Family, LONG_WINDOW, Model, Price, Retirement};
use crate::Effort::{High, Max, Medium};

/// Mythos Preview has no number, and came before all of its family.
pub(super) const PREVIEW: (u8, u8) = (0, 0);

/// Within a family, the newest comes first.
pub(super) const MODELS: [Model; 24] = [
    FABLE_5_2,
    FABLE_5_1,
    FABLE_5,
    MYTHOS_PREVIEW,
    OPUS_5_6,
    OPUS_5_5,
    OPUS_5,
    OPUS_4_8,
    OPUS_4_7,
    OPUS_4_6,
    OPUS_4_5,
    Model {
        version: (4, 1),
        family: Opus,
        output_cap: 32_000,
        price: Price::of(1500, 7500, 150),
        ..SONNET_4_5
    },
    Model { family: Opus, output_cap: 32_000, price: Price::of(1500, 7500, 150), ..SONNET_4 },
    SONNET_5_6,
    SONNET_5_5,
    SONNET_5,
    Model { family: Sonnet, price: SONNET_4.price, cache_minimum: 1024, ..OPUS_4_6 },
    SONNET_4_5,
    SONNET_4,
    SONNET_3_7,
    HAIKU_5_5,
    Model { family: Haiku, price: Price::of(100, 500, 10), cache_minimum: 4096, ..SONNET_4_5 },
    Model { version: (3, 5), output_cap: 8192, price: Price::of(80, 400, 8), ..HAIKU_3 },
    HAIKU_3,
];

pub(super) const RETIREMENTS: [(Family, (u8, u8), Retirement); 9] = [
    (Fable, PREVIEW, Retirement::Past),
    (Opus, (4, 5), Retirement::At("2027-01-22T00:00:00Z")),
    (Opus, (4, 1), Retirement::Past),
    (Opus, (4, 0), Retirement::Past),
    (Sonnet, (4, 5), Retirement::Past),
    (Sonnet, (4, 0), Retirement::Past),
    (Sonnet, (3, 7), Retirement::Past),
    (Haiku, (3, 5), Retirement::Past),
    (Haiku, (3, 0), Retirement::Past),
];

/// For a name that says nothing, such as a gateway's own.
pub(super) const UNNAMED: Model = Model { is_guess: true, price: None, ..SONNET_4_5 };

const HAIKU_3: Model = Model {
    family: Haiku,
    version: (3, 0),
    is_guess: false,
    window: 200_000,
    output_cap: 4096,
    price: None,
    cache_minimum: 2048,
    thinks_by_default: false,
    takes_budget: false,
    takes_adaptive: false,
    takes_between_tools: false,
    thinking_off_up_to: Some(Max),
    binds_thinking: false,
    default_effort: None,
    cli_effort: None,
    takes_effort_messages: false,
    takes_sampling: true,
    takes_temperature_with_top_p: true,
    takes_forced_tool: true,
    takes_output_format: false,
    takes_computer_tool: true,
    takes_deferred_tools: false,
    takes_region: false,
    takes_task_budget: false,
    has_fast_mode: false,
    takes_system_messages: false,
};

const SONNET_3_7: Model = Model {
    family: Sonnet,
    version: (3, 7),
    output_cap: 64_000,
    price: Price::of(300, 1500, 30),
    cache_minimum: 1024,
    takes_budget: true,
    ..HAIKU_3
};

const SONNET_4: Model = Model { version: (4, 0), takes_deferred_tools: true, ..SONNET_3_7 };

const SONNET_4_5: Model = Model {
    version: (4, 5),
    takes_temperature_with_top_p: false,
    takes_output_format: true,
    ..SONNET_4
};

const OPUS_4_5: Model = Model {
    family: Opus,
    price: Price::of(500, 2500, 50),
    cache_minimum: 4096,
    default_effort: Some(High),
    ..SONNET_4_5
};

/// Its window is 1M on the API, but on a plan that needs `[1m]`, and can need credits.
const OPUS_4_6: Model = Model {
    version: (4, 6),
    output_cap: 128_000,
    takes_adaptive: true,
    takes_region: true,
    ..OPUS_4_5
};

const OPUS_4_7: Model = Model {
    version: (4, 7),
    window: LONG_WINDOW,
    cache_minimum: 2048,
    takes_budget: false,
    takes_sampling: false,
    takes_task_budget: true,
    ..OPUS_4_6
};

const OPUS_4_8: Model = Model {
    version: (4, 8),
    cache_minimum: 1024,
    has_fast_mode: true,
    takes_system_messages: true,
    ..OPUS_4_7
};

const OPUS_5: Model = Model {
    version: (5, 0),
    cache_minimum: 512,
    thinks_by_default: true,
    thinking_off_up_to: Some(High),
    takes_effort_messages: true,
    ..OPUS_4_8
};

const OPUS_5_5: Model = Model {
    version: (5, 5),
    price: Price::of(400, 2000, 20),
    thinking_off_up_to: None,
    binds_thinking: true,
    default_effort: Some(Medium),
    takes_forced_tool: false,
    takes_computer_tool: false,
    ..OPUS_5
};

/// It takes the thinking, effort and tool choice of Opus 5.5, at the same price.
const OPUS_5_6: Model = Model { version: (5, 6), ..OPUS_5_5 };

const SONNET_5: Model = Model {
    family: Sonnet,
    version: (5, 0),
    price: Price::of(200, 1000, 20),
    cache_minimum: 1024,
    thinks_by_default: true,
    takes_task_budget: false,
    ..OPUS_4_7
};

const SONNET_5_5: Model = Model {
    family: Sonnet,
    price: Price::of(200, 1000, 10),
    takes_between_tools: true,
    default_effort: Some(High),
    cli_effort: Some(Medium),
    has_fast_mode: false,
    ..OPUS_5_5
};

const SONNET_5_6: Model = Model {
    version: (5, 6),
    takes_between_tools: false,
    default_effort: Some(Medium),
    cli_effort: None,
    ..SONNET_5_5
};

const HAIKU_5_5: Model = Model {
    family: Haiku,
    price: Price::HAIKU_5_5,
    thinking_off_up_to: Some(High),
    takes_forced_tool: true,
    takes_computer_tool: true,
    has_fast_mode: false,
    ..OPUS_5_5
};

const MYTHOS_PREVIEW: Model = Model {
    family: Fable,
    version: PREVIEW,
    price: None,
    thinks_by_default: true,
    takes_budget: true,
    thinking_off_up_to: None,
    ..OPUS_4_7
};

const FABLE_5: Model = Model {
    version: (5, 0),
    price: Price::of(1000, 5000, 100),
    cache_minimum: 512,
    takes_budget: false,
    takes_system_messages: true,
    ..MYTHOS_PREVIEW
};

const FABLE_5_1: Model = Model {
    version: (5, 1),
    price: Price::of(1000, 5000, 25),
    binds_thinking: true,
    takes_effort_messages: true,
    takes_forced_tool: false,
    ..FABLE_5
};

const FABLE_5_2: Model = Model {
    version: (5, 2),
    price: Price::of(800, 4000, 20),
    cli_effort: Some(Medium),
    takes_computer_tool: false,
    has_fast_mode: true,
    ..FABLE_5_1
};
