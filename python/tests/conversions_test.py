"""Conversions between f32 and the narrow floats, against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from onnx_models import one_node

import tilewright as tw

TYPES = [
    np.float16,
    ml_dtypes.bfloat16,
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
]

pytestmark = [
    pytest.mark.parametrize("backend", ["simulator", "host"]),
    pytest.mark.parametrize("dtype", TYPES),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def every_code(dtype):
    size = np.dtype(dtype).itemsize
    return np.arange(256**size).astype(f"u{size}").view(dtype)


def assert_casts_alike(x, dtype, backend):
    to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    model, feeds = one_node("Cast", 21, [x], to=to, saturate=0)
    (found,) = tw.InferenceSession(model, target="tiny", backend=backend).run(None, feeds)
    wanted = x.astype(dtype)
    is_nan = np.isnan(wanted.astype(np.float32))
    np.testing.assert_array_equal(np.isnan(found.astype(np.float32)), is_nan)
    bits = f"u{wanted.itemsize}"
    np.testing.assert_array_equal(found.view(bits)[~is_nan], wanted.view(bits)[~is_nan])


def test_every_code_widens(dtype, backend):
    assert_casts_alike(every_code(dtype), np.float32, backend)


def test_every_code_goes_to_every_other_type(dtype, backend):
    for other in TYPES:
        assert_casts_alike(every_code(dtype), other, backend)


def test_every_value_and_every_tie_and_their_neighbours_round(dtype, backend):
    values = every_code(dtype).astype(np.float64)
    values = np.unique(np.abs(values[np.isfinite(values)]))
    values = np.append(values, 2 * values[-1] - values[-2])  # Where overflow begins.
    points = np.concatenate([values, (values[1:] + values[:-1]) / 2, [np.inf, np.nan, 3e38]])
    points = points.astype(np.float32)
    near = [np.nextafter(points, np.float32(side)) for side in (0, np.inf)]
    positive = np.concatenate([points, *near])
    assert_casts_alike(np.concatenate([positive, -positive]), dtype, backend)
