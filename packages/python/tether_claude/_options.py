"""tether's options as keywords."""

from os import PathLike
from typing import Literal, TypedDict


class Options(TypedDict, total=False):
    """Each is the program's flag of that name, and outranks its `TETHER_*` variable.

    A time is text with a unit, such as `"90s"` or `"10m"`.
    """

    # Generated from the program's flags, up to the next comment.
    backend: Literal["print", "sdk", "tui"]
    home: str | PathLike[str]
    claude: str | PathLike[str]
    agent_sdk: str | PathLike[str]
    strict_version: bool
    account: str
    pass_env: list[str]
    allow_overage: bool
    stop_at_utilization: float | str
    wait_for_reset: bool
    cache_lifetime: Literal["5m", "default", "1h"]
    cache_policy: Literal["auto", "uncut", "off"]
    label: str
    no_ledger: bool
    working_dir: str | PathLike[str]
    trust_working_dir: bool
    claude_settings: str | PathLike[str]
    claude_notes: bool
    thinking_display: Literal["summarized", "omitted", "updates", "titles"]
    max_parked: int
    keep_alive: str
    idle_timeout: str
    handoff_wait: str
    warm: Literal["off", "idle", "tools", "both"]
    warm_interval: str
    # The end of what is generated.


def as_variables(options: Options) -> dict[str, str]:
    """The program checks the values. As variables, none can be taken for a flag."""
    if unknown := options.keys() - Options.__optional_keys__:
        known = ", ".join(Options.__annotations__)
        raise TypeError(f"tether has no option {min(unknown)!r}; it has: {known}")
    return {
        f"TETHER_{name.upper()}": ",".join(value) if isinstance(value, list | tuple) else str(value)
        for name, value in options.items()
        if value is not None
    }
