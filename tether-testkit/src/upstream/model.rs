//! What the API's rules need to know about a model, from its id.

const FAMILIES: [(&str, Family); 5] = [
    ("haiku", Family::Haiku),
    ("sonnet", Family::Sonnet),
    ("opus", Family::Opus),
    ("fable", Family::Fable),
    ("mythos", Family::Fable),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    Haiku,
    Sonnet,
    Opus,
    Fable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Model {
    pub(super) family: Family,
    pub(super) version: (u8, u8),
}

impl Model {
    /// An id without a family or a version is taken for Sonnet 5.5.
    pub(super) fn of(id: &str) -> Self {
        let family = FAMILIES.iter().find(|(name, _)| id.contains(name));
        // A date does not fit a byte.
        let mut numbers = id.split('-').filter_map(|word| word.parse().ok());
        Self {
            family: family.map_or(Family::Sonnet, |(_, family)| *family),
            version: numbers.next().map_or((5, 5), |major| (major, numbers.next().unwrap_or(0))),
        }
    }

    pub(super) fn binds_thinking(self) -> bool {
        self.version >= if self.family == Family::Fable { (5, 1) } else { (5, 5) }
    }

    pub(super) fn takes_effort_messages(self) -> bool {
        self.binds_thinking() || (self.family, self.version) == (Family::Opus, (5, 0))
    }

    pub(super) fn takes_computer_tool(self) -> bool {
        match self.family {
            Family::Haiku => true,
            Family::Sonnet | Family::Opus => self.version < (5, 5),
            Family::Fable => self.version < (5, 2),
        }
    }

    pub(super) fn thinks_by_default(self) -> bool {
        self.version >= (5, 0)
    }

    pub(super) fn has_long_window(self) -> bool {
        self.version >= (4, 6)
    }

    pub(super) fn window(self) -> u64 {
        if self.has_long_window() { 1_000_000 } else { 200_000 }
    }

    pub(super) fn output_cap(self) -> u64 {
        match (self.family, self.version) {
            (_, version) if version >= (4, 6) => 128_000,
            (Family::Opus, (4, 0 | 1)) => 32_000,
            (_, version) if version >= (3, 7) => 64_000,
            _ => 8192,
        }
    }
}
