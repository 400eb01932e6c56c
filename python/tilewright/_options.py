"""Targets, and the options that every entry point takes."""

import json
import numbers
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypedDict

from numpy.typing import ArrayLike

from tilewright import _core
from tilewright._errors import Error
from tilewright._ports import pack_feeds

TargetLike = _core.Target | str | os.PathLike[str]
FloatType = Literal["fp32", "fp16", "bf16"]
Precision = Literal["fp32", "fp16", "bf16", "fp8", "bfp8", "bfp4"]
WeightFormat = Literal["int8", "int4", "fp8", "bfp8", "bfp4", "mxfp8", "mxfp4", "none"]


class Options(TypedDict, total=False):
    """For type checkers: the target, and the rows of compiler/option_table.cc."""

    target: TargetLike
    chips: int | None
    parallel: Literal["auto", "pipeline", "tensor"] | None
    shards: int | None
    stages: Sequence[str] | None
    precision: Precision | Mapping[str, Precision] | None
    weights: WeightFormat | Mapping[str, WeightFormat | None] | None
    group_size: int | None
    calibration: Iterable[Mapping[str, ArrayLike]] | None
    fixed_scales: bool
    fp8_format: Literal["hybrid", "e4m3", "e5m2"]
    partials: FloatType | Mapping[str, FloatType] | None
    inter_tile_partials: FloatType | Mapping[str, FloatType] | None
    inter_chip_partials: FloatType | Mapping[str, FloatType] | None
    passes: int | None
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
    weight_inputs: Sequence[str] | None
    io_tiles: int | None
    what_if: bool


_Kind = _core.OptionKind
_CHOICES: dict[str, tuple[object, ...]] = {
    **{row.name: (None, *row.choices) for row in _core.option_table() if row.choices},
    **{row.name: (True, False, None) for row in _core.option_table() if row.kind == _Kind.SWITCH},
    "optimizer_state": (None, "fp32", "fp16", "bf16"),
    "shard_optimizer": (True, False, None),
    "master_weights": (True, False),
    "stochastic_rounding": (True, False),
}
_BY_GLOB = {row.name for row in _core.option_table() if row.kind == _Kind.CHOICES}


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


def _folder(what: str, value: object) -> str:
    """An absolute path, since a session may compile after the working folder changes."""
    if not isinstance(value, str | os.PathLike):
        raise Error(f"{what} must be a folder's path, not {value!r}")
    return os.fspath(value) and os.path.join(os.getcwd(), value)


def check_options(options: Mapping[str, object], known: Collection[str]) -> None:
    for name, value in options.items():
        if name not in known:
            raise Error(f"there is no option {name!r}. There are: {', '.join(known)}")
        by_glob = name in _BY_GLOB and isinstance(value, Mapping)
        for one in value.values() if isinstance(value, Mapping) and by_glob else [value]:
            if name in _CHOICES and one not in _CHOICES[name]:
                supported = ", ".join(repr(x) for x in _CHOICES[name] if x is not None)
                raise Error(f"{name}={one!r} is not supported. Supported: {supported}")


def _entry_text(row: _core.OptionRow, key: str, value: Any) -> str:
    what = f"{row.name}[{key!r}]"
    if row.kind == _Kind.CHOICES:
        return "none" if value is None else str(value)
    if row.kind == _Kind.SIZES:
        return str(count(what, value))
    if row.kind == _Kind.SHAPES and isinstance(value, Iterable):
        return ",".join(str(count(f"each size in {what}", size)) for size in value)
    if row.kind == _Kind.TEXTS and isinstance(value, str):
        return value
    form = "a shape, as in (1, 3)" if row.kind == _Kind.SHAPES else "a text"
    raise Error(f"{what} must be {form}, not {value!r}")


def _entries(row: _core.OptionRow, value: Any) -> Iterator[tuple[str, str]]:
    """A value as the keys and texts that its row takes."""
    if row.kind == _Kind.SWITCH:
        yield "", "1" if value else "0"
    elif row.kind in (_Kind.CHOICE, _Kind.CHOICES) and not isinstance(value, Mapping):
        yield "", value
    elif row.kind in (_Kind.COUNT, _Kind.BYTES):
        yield "", str(count(row.name, value, row.least, bits=64))
    elif row.kind == _Kind.FOLDER:
        yield "", _folder(row.name, value)
    elif row.kind == _Kind.NAMES:
        names = value or []
        is_list = isinstance(names, Sequence) and not isinstance(names, str)
        if not is_list or not all(isinstance(name, str) for name in names):
            raise Error(f"{row.name} must be a list of names, not {value!r}")
        yield from (("", name) for name in names)
    else:
        by_name = value or {}
        if not isinstance(by_name, Mapping) or not all(isinstance(key, str) for key in by_name):
            raise Error(f"{row.name} must be a dict by name, not {value!r}")
        yield from ((key, _entry_text(row, key, one)) for key, one in by_name.items())


def _add_calibration(core: _core.Options, samples: Any, model: _core.Model | None) -> None:
    if model is None:
        raise Error("calibration needs an ONNX model to run")
    if not isinstance(samples, Iterable) or isinstance(samples, Mapping | str):
        raise Error("calibration must be a list of feeds, each a dict from input names to arrays")
    packed = [pack_feeds(model, feeds) for feeds in samples]
    if not packed:
        raise Error("calibration has no samples")
    for feeds in packed:
        core.add_calibration(feeds)


def to_core(options: Options, model: _core.Model | None = None) -> _core.Options:
    rows = {row.name: row for row in _core.option_table()}
    check_options(options, ["target", "calibration", *rows])
    core = _core.Options(target(options.get("target", "mk2")))
    for name, value in options.items():
        if name == "target" or value is None:
            continue
        if name == "calibration":
            _add_calibration(core, value, model)
            continue
        encode = os.fsencode if rows[name].kind == _Kind.FOLDER else str.encode
        for key, text in _entries(rows[name], value):
            rows[name].set(core, key, encode(text))
    return core
