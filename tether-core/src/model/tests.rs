use super::*;

#[test]
fn every_spelling_of_a_model_finds_its_record() {
    for (id, model) in Model::all() {
        let spellings = [
            format!("{id}[1m]"),
            format!("{id}-20260101"),
            format!("{id}@20260101"),
            format!("us.anthropic.{id}-20260101-v1:0"),
            id.to_uppercase(),
            id.replace("fable", "mythos"),
        ];
        for name in spellings {
            assert_eq!(Model::of(&name), model, "{name}");
        }
    }
    assert!(!Model::of("claude-mythos-preview").is_guess);
}

#[test]
fn an_unknown_model_is_a_guess_from_its_predecessor() {
    for (name, thinks) in [("claude-sonnet-9", true), ("claude-novel-9", true), ("gpt", false)] {
        let model = Model::of(name);
        assert_eq!((model.is_guess, model.thinks_by_default), (true, thinks), "{name}");
    }
    assert!(Model::of("claude-haiku-4-9").is_guess);
}

#[test]
fn a_family_is_known_unless_the_name_leaves_it_open() {
    for name in ["Fable", "fable[1m]", "claude-mythos-5-1", "claude-mythos-preview"] {
        assert_eq!(Family::of(name), Some(Family::Fable), "{name}");
    }
    for name in ["default", "best", "OpusPlan[1m]"] {
        assert!(is_alias(name) && Family::Fable.may_include(name), "{name}");
    }
    assert!(!Family::Fable.may_include("opus"));
}

#[test]
fn only_another_model_is_a_substitute() {
    for (named, answered, is_meant) in [
        ("claude-haiku-4-5", "claude-haiku-4-5-20251001", true),
        ("claude-sonnet-4-0", "claude-sonnet-4-20250514", true),
        ("claude-3-5-haiku-latest", "claude-3-5-haiku-20241022", true),
        ("Sonnet[1m]", "claude-sonnet-5-5", true),
        ("default", "claude-opus-5-5", true),
        ("claude-sonnet-5", "claude-sonnet-5-5", false),
        ("claude-opus-4-0", "claude-opus-4-1-20250805", false),
        ("opus", "claude-sonnet-5-5", false),
    ] {
        assert_eq!(can_mean(named, answered), is_meant, "{named}");
    }
}
