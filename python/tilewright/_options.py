"""Targets, and the options that every entry point takes."""

import json
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from tilewright import _core
from tilewright._errors import Error

TargetLike = _core.Target | str | os.PathLike[str]
FloatType = Literal["fp32", "fp16", "bf16"]


class Options(TypedDict, total=False):
    """docs/api.md says what each means."""

    target: TargetLike
    chips: int | None
    stages: Sequence[str] | None
    precision: Literal["fp32", "fp16", "bf16", "fp8"] | None
    fp8_format: Literal["hybrid", "e4m3", "e5m2"]
    partials: FloatType | None
    inter_tile_partials: FloatType | None
    inter_chip_partials: FloatType | None
    dims: Mapping[str, int] | None
    shapes: Mapping[str, Sequence[int]] | None
    planning: Literal["neighbours", "layers"]
    plans: Mapping[str, str] | None
    temporary_bytes: int | None
    threads: int | None
    checked: bool
    memory: Literal["auto", "on_chip"]
    backend: Literal["simulator", "host"]
    dump_ir: str | os.PathLike[str] | None
    cache: str | os.PathLike[str] | None
    cache_bytes: int | None
    seed: int


_FLOAT_TYPES = (None, "fp32", "fp16", "bf16")
_CHOICES: dict[str, tuple[object, ...]] = {
    "planning": ("neighbours", "layers"),
    "precision": (*_FLOAT_TYPES, "fp8"),
    "fp8_format": ("hybrid", "e4m3", "e5m2"),
    "partials": _FLOAT_TYPES,
    "inter_tile_partials": _FLOAT_TYPES,
    "inter_chip_partials": _FLOAT_TYPES,
    "optimizer_state": _FLOAT_TYPES,
    "checked": (True, False, None),
    "shard_optimizer": (True, False, None),
    "master_weights": (True, False),
    "stochastic_rounding": (True, False),
    "memory": ("auto", "on_chip"),
    "backend": ("simulator", "host"),
}


def _as_text_proto(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + " ".join(f"{key}: {_as_text_proto(v)}" for key, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_as_text_proto, value)) + "]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else str(value)


def target(base: TargetLike = "mk2", /, **fields: Any) -> _core.Target:
    """A preset, a target file or another target, with some fields changed."""
    if not isinstance(base, _core.Target | str | os.PathLike):
        raise Error(f"the target must be a preset's name, a path or a tw.Target, not {base!r}")
    result = base if isinstance(base, _core.Target) else _core.load_target(base)
    for field, value in fields.items():
        result = _core.with_field(result, field, _as_text_proto(value))
    return result


def count(what: str, value: object, least: int = 0, bits: int = 63) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) < 2**bits:
        raise Error(f"{what} must be a whole number from {least} to {2**bits - 1}, not {value!r}")
    return int(value)


def number(what: str, value: object) -> float:
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise Error(f"{what} must be a number, not {value!r}")
    try:
        return float(value)
    except OverflowError:
        raise Error(f"{what} is too large") from None


def _folder(what: str, value: object) -> str | None:
    """An absolute path, since a session may compile after the working folder changes."""
    if not isinstance(value, str | os.PathLike | None):
        raise Error(f"{what} must be a folder's path, not {value!r}")
    return None if value is None else os.fspath(value) and os.path.join(os.getcwd(), value)


def check_options(options: Mapping[str, object], known: Mapping[str, object]) -> None:
    for name, value in options.items():
        if name not in known:
            raise Error(f"there is no option {name!r}. There are: {', '.join(known)}")
        if name in _CHOICES and value not in _CHOICES[name]:
            supported = ", ".join(map(repr, _CHOICES[name]))
            raise Error(f"{name}={value!r} is not supported. Supported: {supported}")


def to_core(options: Options) -> _core.Options:
    check_options(options, Options.__annotations__)
    dims, shapes = options.get("dims") or {}, options.get("shapes") or {}
    for name, sizes in (("dims", dims), ("shapes", shapes)):
        if not isinstance(sizes, Mapping) or not all(isinstance(key, str) for key in sizes):
            raise Error(f"{name} must be a dict by name, not {sizes!r}")
    if not all(isinstance(shape, Iterable) for shape in shapes.values()):
        raise Error(f'shapes is written as in {{"x": (1, 3)}}, not {shapes!r}')
    threads = options.get("threads")
    core = _core.make_options(
        target(options.get("target", "mk2")),
        {name: count(f"dims[{name!r}]", size) for name, size in dims.items()},
        {
            name: [count(f"each size in shapes[{name!r}]", size) for size in shape]
            for name, shape in shapes.items()
        },
        options.get("precision") or "",
        options.get("fp8_format") or "",
        (
            options.get("partials") or "",
            options.get("inter_tile_partials") or "",
            options.get("inter_chip_partials") or "",
        ),
        options.get("backend") == "host",
        bool(options.get("checked")),
        0 if threads is None else count("threads", threads, least=1, bits=31),
        os.fsencode(_folder("dump_ir", options.get("dump_ir")) or ""),
        count("seed", options.get("seed", 0), bits=64),
    )
    plans, temporary_bytes = options.get("plans") or {}, options.get("temporary_bytes")
    if not isinstance(plans, Mapping) or not all(
        isinstance(x, str) for x in (*plans, *plans.values())
    ):
        raise Error(f"plans must be a dict of texts by name, not {plans!r}")
    _core.set_planning(
        core,
        options.get("planning") != "layers",
        None if temporary_bytes is None else count("temporary_bytes", temporary_bytes, bits=40),
        dict(plans),
    )
    chips, stages = options.get("chips"), options.get("stages") or []
    if (
        isinstance(stages, str)
        or not isinstance(stages, Sequence)
        or not all(isinstance(x, str) for x in stages)
    ):
        raise Error(f"stages must be a list of node names, not {stages!r}")
    _core.set_placement(
        core,
        options.get("memory") == "on_chip",
        0 if chips is None else count("chips", chips, least=1),
        list(stages),
    )
    cache, cache_bytes = _folder("cache", options.get("cache")), options.get("cache_bytes")
    _core.set_cache(
        core,
        None if cache is None else os.fsencode(cache),
        None if cache_bytes is None else count("cache_bytes", cache_bytes),
    )
    return core
