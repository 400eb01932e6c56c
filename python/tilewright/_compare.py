"""What a precision does to each layer."""

import warnings
from collections.abc import Mapping
from typing import Unpack

from numpy.typing import ArrayLike

from tilewright import _core
from tilewright._arrays import pack_feeds
from tilewright._errors import Report, parse_report
from tilewright._model import ModelLike, load
from tilewright._options import Options, count, number, to_core


def compare(
    model: ModelLike,
    feeds: Mapping[str, ArrayLike] | None = None,
    *,
    tolerance: float | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Report:
    """Each layer's error against fp32, in `precision`, which is fp16 by default.

    Inputs that are not fed get random values from `seed`. docs/precision.md has the keys.
    """
    options.setdefault("precision", "fp16")
    comparison, random = _core.compare(
        load(model),
        to_core(options),
        pack_feeds(feeds or {}),
        None if tolerance is None else number("the tolerance", tolerance),
        count("seed", seed, bits=64),
    )
    if random:
        warnings.warn(f"using random values, from seed {seed}, for {random}", stacklevel=2)
    return parse_report(comparison)
