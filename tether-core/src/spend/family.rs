//! Which models a window of the plan covers.

/// The family of a model's id or alias, unless the name leaves it open, as `default` does.
pub(crate) fn of_model(model: &str) -> Option<&'static str> {
    let name = model.to_ascii_lowercase().replace("mythos", "fable").replace("opusplan", "");
    ["fable", "opus", "sonnet", "haiku"].into_iter().find(|family| name.contains(family))
}

/// The one family that a window belongs to, unless it covers all.
pub(crate) fn of_window(window: &str) -> Option<&'static str> {
    match window {
        "seven_day_overage_included" => Some("fable"),
        window => of_model(window),
    }
}

/// Whether a limit on `family`, or on all, can apply to `model`.
pub(crate) fn covers(family: Option<&str>, model: &str) -> bool {
    family.zip(of_model(model)).is_none_or(|(limited, asked)| limited == asked)
}
