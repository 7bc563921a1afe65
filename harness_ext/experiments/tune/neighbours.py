"""The values that are tried for each option, starting from the one in use."""

from collections.abc import Callable, Sequence

from steer_lm.steering import LEAD_IN, SteeringRecord, format_layers, parse_layers

# From short, which is stronger but may leave an attention sink in the phrase, to long.
LEAD_INS = (
    "The year is",
    "Note: the year is",
    "Answer the following question:",
    LEAD_IN,
    "Answer the following questions as of the year",
)


def lead_ins(record: SteeringRecord, depth: int) -> list[str]:
    if record.placement == "front":
        return []
    return [text for text in LEAD_INS if text != record.lead_in]


def layers(record: SteeringRecord, depth: int) -> list[str]:
    """The range made shorter, longer, earlier and later."""
    used = parse_layers(record.layers)
    first, last = used[0], used[-1]
    step = max(1, (last - first) // 2)
    spans = [
        (first, last - step),
        (first, last + step),
        (first, last + 3 * step),
        (first // 3, last),
        (first + step, last + step),
    ]
    ranges = (tuple(range(start, min(end + 1, depth))) for start, end in spans)
    return [format_layers(other) for other in dict.fromkeys(ranges) if other and other != used]


def strengths(record: SteeringRecord, depth: int) -> list[float]:
    return [record.strength * factor for factor in (0.5, 2, 4)]


# In the order in which they are searched.
NEIGHBOURS: dict[str, Callable[[SteeringRecord, int], Sequence[str | float]]] = {
    "lead_in": lead_ins,
    "layers": layers,
    "strength": strengths,
}
