"""Tensors in dicts, lists, tuples and dataclasses, and the dotted names that they go by."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from tilewright._errors import Error

# Makes the nested value again, from a leaf for each name.
Rebuild = Callable[[Mapping[str, Any]], Any]


def _items(value: Any) -> list[tuple[Any, Any]] | None:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(one.name, getattr(value, one.name)) for one in dataclasses.fields(value)]
    return None


def _make(kind: Any, items: dict[Any, Any]) -> Any:
    if dataclasses.is_dataclass(kind) and isinstance(kind, type):
        later = {one.name for one in dataclasses.fields(kind) if not one.init}
        made = kind(**{name: item for name, item in items.items() if name not in later})
        for name in later & items.keys():
            object.__setattr__(made, name, items[name])  # It may be frozen.
        return made
    if hasattr(kind, "_fields"):
        return kind(**items)
    return items if issubclass(kind, Mapping) else kind(list(items.values()))


def add_leaves(leaves: dict[str, Any], more: Mapping[str, Any]) -> None:
    for name, leaf in more.items():
        if name in leaves:
            raise Error(f"two tensors have the name {name!r}. Rename a key that has a dot")
        leaves[name] = leaf


def flatten(
    value: Any,
    name: str,
    is_leaf: Callable[[Any], bool],
    other: Callable[[str, Any], Any] = lambda _name, value: value,
) -> tuple[dict[str, Any], Rebuild]:
    """Gives the leaves by name. In {"ids": [a, b]} named "x", they are "x.ids.0" and "x.ids.1".

    Whatever is neither a leaf nor a container is put back as `other` gives it.
    """
    if is_leaf(value):
        return {name: value}, lambda leaves: leaves[name]
    items = _items(value)
    if items is None:
        kept = other(name, value)
        return {}, lambda _: kept
    found: dict[str, Any] = {}
    parts = {}
    for key, item in items:
        own, parts[key] = flatten(item, f"{name}.{key}" if name else str(key), is_leaf, other)
        add_leaves(found, own)
    kind = type(value)
    return found, lambda leaves: _make(kind, {key: part(leaves) for key, part in parts.items()})
