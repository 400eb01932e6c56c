"""A model's inputs and outputs, and their values as onnxruntime takes and gives them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright import _core
from tilewright._arrays import Packed, pack
from tilewright._errors import Error
from tilewright._nesting import add_leaves, flatten


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. An open dimension is its symbol, or None."""

    name: str
    type: str
    shape: list[int | str | None] | None


def _type_name(port: _core.Declaration) -> str:
    name = f"tensor({'string' if port.labels is not None else port.onnx_type})"
    if port.keys is not None:
        return f"seq(map({'string' if isinstance(port.keys[0], str) else 'int64'},{name}))"
    name = f"seq({name})" if port.is_sequence else name
    return f"optional({name})" if port.is_optional else name


def describe(ports: Iterable[_core.Declaration]) -> list[NodeArg]:
    return [NodeArg(port.name, _type_name(port), port.shape) for port in ports]


def _parts(name: str, value: Any, port: _core.Declaration) -> Iterator[tuple[str, Any]]:
    """Names the tensors of a feed as importer/part_names.h does."""
    if value is None and port.is_optional:
        return
    if not port.is_sequence:
        yield name, value
        return
    if not isinstance(value, list | tuple):
        raise Error(f'the input "{name}" is a sequence, so it takes a list of arrays')
    yield f"{name}[]", []
    yield from ((f"{name}[{i}]", element) for i, element in enumerate(value))


def _is_array(value: object) -> bool:
    return hasattr(value, "__array__")


def pack_feeds(
    model: _core.Model, feeds: Mapping[str, Any] | None, dtypes: Mapping[str, str] | None = None
) -> dict[str, Packed]:
    """`dtypes` are for feeds that are no input of the model."""
    if feeds is None:
        return {}
    if not isinstance(feeds, Mapping) or not all(isinstance(name, str) for name in feeds):
        raise Error("the feeds must be a dict from input names to arrays")
    ports = {port.name: port for port in (*model.inputs(), *model.optional_inputs())}
    flat: dict[str, Any] = {}
    for name, value in feeds.items():
        # A module's nested argument has an input for each tensor, such as "batch.ids".
        is_nested = name not in ports and any(port.startswith(f"{name}.") for port in ports)
        add_leaves(flat, flatten(value, name, _is_array)[0] if is_nested else {name: value})
    packed = {}
    for name, value in flat.items():
        if name not in ports:
            packed[name] = pack(name, value, (dtypes or {}).get(name))
            continue
        for part, array in _parts(name, value, ports[name]):
            packed[part] = pack(part, array, ports[name].dtype)
    return packed


def output_of(port: _core.Declaration, arrays: Mapping[str, NDArray[Any]]) -> Any:
    """An array, a list for a sequence or a ZipMap, or None for an empty optional."""
    if f"{port.name}[]" in arrays and port.name not in arrays:
        elements: list[NDArray[Any]] = []
        while (name := f"{port.name}[{len(elements)}]") in arrays:
            elements.append(arrays[name])
        return elements
    array = arrays.get(port.name)
    if array is not None and port.labels is not None:
        return np.array(port.labels, object)[array.reshape(-1)].reshape(array.shape)
    if array is not None and port.keys is not None:
        keys = port.keys
        return [dict(zip(keys, row, strict=True)) for row in array.tolist()]
    return array
