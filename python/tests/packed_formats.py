"""What each packed format does to a matrix, worked from its definition with numpy and ml_dtypes."""

import ml_dtypes
import numpy as np

FORMATS = ["int8", "int4", "fp8", "bfp8", "bfp4", "mxfp8", "mxfp4"]


def by_group(x, axis, size, round_group):
    """`round_group` takes the groups along the last axis."""
    lines = np.moveaxis(np.asarray(x, np.float32), axis, -1)
    starts = range(0, lines.shape[-1], size)
    parts = [round_group(lines[..., start : start + size]) for start in starts]
    return np.moveaxis(np.concatenate(parts, -1), -1, axis).astype(np.float32)


def largest(group):
    return np.maximum(np.abs(group).max(-1, keepdims=True), np.float32(2**-100))


def integers(top):
    def round_group(group):
        scale = largest(group) / np.float32(top)
        return np.rint(group / scale) * scale

    return round_group


def block_floats(bits):
    def round_group(group):
        power = np.exp2(np.floor(np.log2(largest(group).astype(np.float64))))
        # Bits that the shift to the shared exponent pushes out of the significand are dropped.
        kept = np.trunc(group / power * 2**23) / 2**23
        steps = np.clip(np.rint(kept * 2 ** (bits - 1)), 1 - 2**bits, 2**bits - 1)
        return steps / 2 ** (bits - 1) * power

    return round_group


def microscaled(dtype):
    top = float(ml_dtypes.finfo(dtype).max)

    def round_group(group):
        scale = np.exp2(np.floor(np.log2(largest(group).astype(float))) - np.floor(np.log2(top)))
        return np.clip(group / scale, -top, top).astype(dtype).astype(float) * scale

    return round_group


def fp8(group):
    scale = np.exp2(np.ceil(np.log2(largest(group).astype(float) / 240)))
    return (group / scale).astype(ml_dtypes.float8_e4m3fnuz).astype(float) * scale


def rounded(weight, name, summed=0, other=1, group_size=32):
    """`summed` is the weight's axis that a matmul sums over, and `other` that of its results."""
    axis, size, round_group = {
        "int8": (summed, group_size, integers(127)),
        "int4": (summed, group_size, integers(7)),
        "fp8": (summed, weight.shape[summed], fp8),
        "bfp8": (other, 16, block_floats(7)),
        "bfp4": (other, 16, block_floats(3)),
        "mxfp8": (summed, 32, microscaled(ml_dtypes.float8_e4m3fn)),
        "mxfp4": (summed, 32, microscaled(ml_dtypes.float4_e2m1fn)),
    }[name]
    return by_group(weight, axis, size, round_group)
