"""Ops of the user's own, as formulas or as ONNX functions.

A formula is called once, with stand-ins for its tensors, which write out an ONNX function.
"""

import inspect
import json
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilewright import _core
from tilewright._errors import Error

OPSET = 21
# numpy's names for ONNX's ops.
_UFUNCS = {
    "absolute": "Abs",
    "add": "Add",
    "arctan": "Atan",
    "ceil": "Ceil",
    "cos": "Cos",
    "cosh": "Cosh",
    "divide": "Div",
    "equal": "Equal",
    "exp": "Exp",
    "floor": "Floor",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "log": "Log",
    "matmul": "MatMul",
    "maximum": "Max",
    "minimum": "Min",
    "multiply": "Mul",
    "negative": "Neg",
    "power": "Pow",
    "reciprocal": "Reciprocal",
    "rint": "Round",
    "sign": "Sign",
    "sin": "Sin",
    "sinh": "Sinh",
    "sqrt": "Sqrt",
    "subtract": "Sub",
    "tan": "Tan",
    "tanh": "Tanh",
}
_ARITHMETIC = {"Add", "Sub", "Mul", "Div"}
_BOOL_RESULTS = {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "And", "Or", "Not"}


def _literal(value: Any) -> tuple[str, str]:
    """An attribute's type and text, in ONNX's syntax."""
    if isinstance(value, str):
        return "string", json.dumps(value, ensure_ascii=False)
    if isinstance(value, numbers.Integral):
        return "int", str(int(value))
    if isinstance(value, numbers.Real):
        return "float", f"{float(value):.9e}"
    if isinstance(value, list | tuple) and value:
        is_whole = all(isinstance(x, numbers.Integral) for x in value)
        parts = [_literal(x if is_whole or isinstance(x, str) else float(x)) for x in value]
        return f"{parts[0][0]}s", f"[{', '.join(text for _, text in parts)}]"
    raise Error(f"{value!r} is no number, text or list of them")


class Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    """A tensor or an attribute in a formula. It has Python's operators and numpy's functions."""

    def __init__(self, lines: list[str], name: str, attribute_type: str = "") -> None:
        self._lines, self._name, self._attribute_type = lines, name, attribute_type
        self._is_bool = False
        self._is_number = bool(attribute_type)  # It takes the type of the tensors that it meets.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        kwargs.pop("out", None)  # As in `x += 1`, which then names the new value.
        if ufunc is np.square and method == "__call__":
            return self * self
        if method != "__call__" or kwargs or ufunc.__name__ not in _UFUNCS:
            raise Error(f"a formula can't use numpy's {ufunc.__name__} so. Use an op of tw.op")
        return _apply(_UFUNCS[ufunc.__name__], inputs, {})

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if kwargs or function not in (np.where, np.clip):
            raise Error(f"a formula can't use numpy's {function.__name__} so. Use an op of tw.op")
        return _apply(function.__name__.title(), args, {})

    def __bool__(self) -> bool:
        raise Error("a formula can't branch on a tensor or an attribute. Use tw.op.Where")


def _apply(op_type: str, inputs: Sequence[Any], attributes: dict[str, Any]) -> Symbol:
    symbols = [x for x in (*inputs, *attributes.values()) if isinstance(x, Symbol)]
    if not symbols:
        raise Error(f"tw.op.{op_type} needs one of a formula's tensors")
    lines = symbols[0]._lines

    def add(call: str) -> str:
        lines.append(f"v{len(lines)} = {call}")
        return f"v{len(lines) - 1}"

    def text_of(value: Any) -> tuple[str, str]:
        if not isinstance(value, Symbol):
            return _literal(value.tolist() if isinstance(value, np.ndarray) else value)
        if not value._attribute_type:
            raise Error(f"an attribute of tw.op.{op_type} can't be a tensor")
        return value._attribute_type, f"@{value._name}"

    def operand(value: Any) -> str:
        if value is None:
            return '""'
        if isinstance(value, Symbol) and not value._attribute_type:
            name = value._name
            takes_type = value._is_number or (value._is_bool and op_type in _ARITHMETIC)
        else:
            kind, text = text_of(value)
            # A list of integers is a shape or axes.
            name, takes_type = add(f"Constant<value_{kind}: {kind} = {text}>()"), kind != "ints"
        return add(f"CastLike({name}, {like})") if takes_type else name

    # Numbers take the type of the first tensor that is no condition.
    data = inputs[1:] if op_type == "Where" else inputs
    typed = [x for x in data if isinstance(x, Symbol) and not (x._is_number or x._is_bool)]
    # Arithmetic on attributes alone is in floats, as Python's division is.
    like = typed[0]._name if typed else add("Constant<value_float: float = 0.0>()")
    settings = ", ".join("{}: {} = {}".format(key, *text_of(x)) for key, x in attributes.items())
    operands = ", ".join(map(operand, inputs))
    result = Symbol(lines, add(f"{op_type}{f'<{settings}>' if settings else ''}({operands})"))
    result._is_bool = op_type in _BOOL_RESULTS
    result._is_number = not typed and not result._is_bool
    return result


class _Ops:
    """ONNX's ops of one output, for formulas, as in `tw.op.Softmax(x, axis=-1)`."""

    def __getattr__(self, op_type: str) -> Callable[..., Symbol]:
        if not op_type[:1].isupper():
            raise AttributeError(f"ONNX's ops start with a capital, and {op_type!r} doesn't")
        return lambda *inputs, **attributes: _apply(op_type, inputs, attributes)


op = _Ops()


def _trace(formula: Callable[..., Any]) -> str:
    lines: list[str] = []
    inputs: list[Symbol] = []
    attributes: dict[str, Symbol] = {}
    defaults = []
    for name, one in inspect.signature(formula).parameters.items():
        if one.default is not one.empty:
            kind, text = _literal(one.default)
            attributes[name] = Symbol(lines, name, kind)
            defaults.append(f"{name}: {kind} = {text}")
        elif one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD):
            inputs.append(Symbol(lines, f"input{len(inputs)}"))
        else:
            raise Error(f"the formula's {name} must be a tensor, or an attribute with a default")
    try:
        result = formula(*inputs, **attributes)
    except (AttributeError, TypeError) as error:
        raise Error(
            f"a formula's tensors have only operators, numpy's functions and tw.op: {error}"
        ) from error
    outputs = result if isinstance(result, tuple | list) else [result]
    if not all(isinstance(x, Symbol) and not x._attribute_type for x in outputs):
        raise Error(f"the formula must return tensors that it has computed, not {result!r}")
    lines += [f"output{i} = Identity({x._name})" for i, x in enumerate(outputs)]
    return '<opset_import: ["": {}]> formula {} ({}) => ({}) {{\n{}\n}}'.format(
        OPSET,
        f"<{', '.join(defaults)}>" if defaults else "",
        ", ".join(x._name for x in inputs),
        ", ".join(f"output{i}" for i in range(len(outputs))),
        "\n".join(lines),
    )


def register_op(domain: str, op_type: str, definition: Any) -> None:
    """Defines an op for all models that are loaded from now on, or replaces its definition.

    `definition` is a formula, or an ONNX function: a FunctionProto, its text or an onnxscript
    function. A formula's arguments with defaults are the op's attributes, and the others are its
    inputs, as in `lambda x, beta=1.0: x * tw.op.Sigmoid(beta * x)`.
    """
    if not isinstance(domain, str) or not isinstance(op_type, str):
        raise Error(f"an op's domain and type must be texts, not {domain!r} and {op_type!r}")
    if hasattr(definition, "to_function_proto"):
        definition = definition.to_function_proto()
    elif callable(definition):
        definition = _trace(definition)
    if isinstance(definition, str):
        _core.register_function(domain, op_type, definition.encode(), True)
    elif type(definition).__name__ == "FunctionProto":
        _core.register_function(domain, op_type, definition.SerializeToString(), False)
    else:
        kind = type(definition).__name__
        raise Error(f"an op is defined by a formula or an ONNX function, not by {kind}")
