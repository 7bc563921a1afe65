"""How far steering carries in a model whose layers see only a window of earlier tokens."""

import sys
from typing import Any

from steer_lm.blocks import text_config
from steer_lm.vectors import Vectors


def longest_steered_text(config: Any, vectors: Vectors) -> int:
    """What follows a text of more tokens is predicted as if unsteered."""
    config = text_config(config)
    # A checkpoint may name a window that its architecture ignores.
    window = hasattr(type(config), "sliding_window") and config.sliding_window
    kinds = getattr(config, "layer_types", None) or ["sliding_attention"] * config.num_hidden_layers
    if not window or set(kinds[vectors.layers[0] :]) != {"sliding_attention"}:
        return sys.maxsize
    lengths = (
        int(position) + 1 + (len(kinds) - layer) * (window - 1)
        for layer, rows in vectors.rows.items()
        for position in rows.any(dim=1).nonzero()
    )
    return max(lengths, default=sys.maxsize)
