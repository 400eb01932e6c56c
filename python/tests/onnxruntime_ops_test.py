"""onnxruntime's own ops, against onnxruntime. Those that it runs only on GPUs, against PyTorch."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch
from onnx_models import assert_same, by_onnxruntime, floats, ints, one_node, run
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema
from torch.nn import functional

import tilewright as tw

F32, I32, U8, I8 = np.float32, np.int32, np.uint8, np.int8
SCHEMAS = {
    f"{schema.domain}.{schema.name}".lstrip("."): schema for schema in get_all_operator_schema()
}


def octets(*shape, dtype=U8, seed=0):
    # onnxruntime's u8 x i8 kernels saturate on some processors, unless i8 keeps to seven bits.
    low, high = (0, 256) if dtype == U8 else (-64, 64)
    return np.random.default_rng([seed, *shape]).integers(low, high, shape).astype(dtype)


def scales(*shape):
    return np.abs(floats(*shape)) / 50 + F32(0.01)


def case(op, inputs, outputs=1, **attributes):
    name = op.removeprefix(".") if op.startswith(".") else f"com.microsoft.{op}"
    return pytest.param(name, inputs, outputs, attributes, id=op.lstrip("."))


def model_of(op, inputs, outputs, attributes):
    model, feeds = one_node(op, 1 if "." in op else 9, inputs, outputs, **attributes)
    if feeds["x0"].dtype == ml_dtypes.int4:  # onnxruntime can't be fed those.
        model.graph.initializer.append(onnx.numpy_helper.from_array(feeds.pop("x0"), "x0"))
        model.graph.input.pop()
    return model, feeds


IMAGE, KERNEL = floats(2, 4, 6, 5), floats(6, 4, 3, 3)
X, ROW = floats(2, 5, 8), floats(8)
FUSED = [
    case(".Affine", [X], alpha=2.0, beta=-1.0),
    case(".Crop", [IMAGE], border=[1, 2, 0, 1]),
    case(".Crop", [IMAGE], border=[1, 2, 0, 0], scale=[3, 2]),
    case(".ImageScaler", [IMAGE], scale=0.5, bias=[1.0, 2.0, 3.0, 4.0]),
    case(".ParametricSoftplus", [X], alpha=2.0, beta=0.5),
    case(".Scale", [X], scale=3.0),
    case(".ScaledTanh", [X], alpha=2.0, beta=0.5),
    case(".ThresholdedRelu", [X], alpha=0.5),
    case(".LayerNormalization", [X, ROW, -ROW], epsilon=1e-3),
    case(".SimplifiedLayerNormalization", [X, ROW]),
    case(".SimplifiedLayerNormalization", [X, floats(5, 8)], 2, axis=1, epsilon=0.1),
    case("BiasGelu", [X, ROW]),
    case("FastGelu", [X]),
    case("FastGelu", [X, ROW]),
    case("Gelu", [X]),
    case("QuickGelu", [X]),
    case("QuickGelu", [X], alpha=1.0),
    *(
        case("FusedConv", [IMAGE, KERNEL, floats(6)], activation=name, pads=[1, 0, 1, 2], **more)
        for name, more in [
            ("Relu", {}),
            ("Tanh", {}),
            ("Sigmoid", {}),
            ("LeakyRelu", {"activation_params": [0.3]}),
            ("Clip", {"activation_params": [-1.0, 6.0]}),
            ("HardSigmoid", {"activation_params": [0.1, 0.4]}),
        ]
    ),
    case(
        "FusedConv",
        [IMAGE, floats(6, 2, 3, 3), None, floats(2, 6, 4, 3)],
        activation="Relu",
        group=2,
    ),
    *(
        case(
            "FusedGemm",
            [floats(3, 4), floats(5, 4), floats(5)],
            transB=1,
            alpha=0.5,
            activation=name,
            **more,
        )
        for name, more in [
            ("Relu", {}),
            ("Softplus", {}),
            ("Elu", {"activation_alpha": 0.5}),
            ("HardSigmoid", {"activation_alpha": 0.1, "activation_beta": 0.4}),
            ("Selu", {"activation_alpha": 1.5, "activation_gamma": 1.25}),
        ]
    ),
    case("FusedMatMul", [floats(2, 4, 3), floats(5, 4)], transA=1, transB=1, alpha=0.25),
    case("FusedMatMul", [floats(3, 2, 6, 4), floats(4, 2, 6, 5)], transBatchA=1, transBatchB=1),
    case(
        "FusedMatMul",
        [floats(4, 2, 3), floats(5, 2, 4)],
        transBatchA=1,
        transA=1,
        transBatchB=1,
        transB=1,
    ),
    case("TransposeMatMul", [floats(4, 3), floats(4, 5)], transA=1),
    case("SkipLayerNormalization", [X, floats(2, 5, 8, seed=1), ROW]),
    case("SkipLayerNormalization", [X, floats(5, 8), ROW, -ROW, ROW * 2], epsilon=0.01),
    case("SkipSimplifiedLayerNormalization", [X, floats(1, 5, 8), ROW, ROW * 2]),
]

IDS = I32([[1, 6, 3, 0, 0], [2, 2, 5, 4, 1]])
KEPT = I32([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])
TABLES = [floats(7, 8), floats(6, 8), floats(2, 8), ROW, -ROW]
PACKED = [X, floats(8, 24) / 2, floats(24)]
COS, SIN = np.cos(floats(12, 8)), np.sin(floats(12, 8))
KV = [floats(2, 3, 8, seed=1), floats(2, 3, 8, seed=2)]
HEADS = [floats(2, 2, 3, 4, seed=1), floats(2, 2, 3, 4, seed=2)]


def grouped(tokens, held, lengths, *more, packed=False, outputs=3, **attributes):
    q, k, v = (floats(2, tokens, width, seed=i) for i, width in enumerate((64, 32, 32)))
    first = [np.concatenate([q, k, v], 2), None, None] if packed else [q, k, v]
    past = [None if held is None else floats(2, 2, held, 16, seed=i) for i in (3, 4)]
    inputs = [*first, *past, I32(lengths) - 1, I32(max(lengths)), *more]
    return case("GroupQueryAttention", inputs, outputs, num_heads=4, kv_num_heads=2, **attributes)


def experts(width, *more, **attributes):
    inputs = [
        X,
        floats(10, 4),
        floats(4, width, 8),
        floats(4, width),
        floats(4, 8, 6),
        floats(4, 8),
    ]
    return case("MoE", [*inputs, *more], **{"k": 2} | attributes)


ATTENTION = [
    case("EmbedLayerNormalization", [IDS, IDS % 2, *TABLES, KEPT], 3),
    case("EmbedLayerNormalization", [IDS, None, *TABLES[:2], None, ROW, -ROW, None, IDS % 6], 2),
    case("Attention", PACKED, num_heads=2),
    case("Attention", PACKED, num_heads=2, unidirectional=1, scale=0.3),
    case("Attention", [*PACKED, I32([3, 5])], num_heads=2),
    case("Attention", [*PACKED, I32([4, 5, 1, 2])], num_heads=2),
    case("Attention", [*PACKED, KEPT], num_heads=4, mask_filter_value=-2.0),
    case(
        "Attention",
        [*PACKED, KEPT[:, ::-1]],
        num_heads=2,
        unidirectional=1,
        mask_filter_value=-50.0,
    ),
    case("Attention", [*PACKED, I32(floats(2, 5, 5) > -1), None, floats(1, 2, 5, 5)], num_heads=2),
    case("Attention", [*PACKED, None, floats(2, 2, 2, 3, 4)], 2, num_heads=2, unidirectional=1),
    case("Attention", [X, floats(8, 20), floats(20)], num_heads=2, qkv_hidden_sizes=[4, 4, 12]),
    case("MultiHeadAttention", [X, *KV], num_heads=2),
    case("MultiHeadAttention", [X, *KV, floats(24), KEPT[:, 1:4]], 3, num_heads=2),
    case("MultiHeadAttention", [X, *KV, None, I32([2, 3]), floats(2, 1, 5, 3)], num_heads=2),
    case("MultiHeadAttention", [X, *HEADS], num_heads=2, scale=0.1),
    case(
        "MultiHeadAttention",
        [X, X / 2, -X, None, None, None, *HEADS],
        3,
        num_heads=2,
        unidirectional=1,
    ),
    case("RotaryEmbedding", [floats(2, 5, 32), ints(3), COS, SIN]),
    case("RotaryEmbedding", [floats(2, 3, 5, 16), np.int64(IDS), COS, SIN], interleaved=1),
    case(
        "RotaryEmbedding",
        [floats(2, 5, 40), np.int64(IDS), COS, SIN],
        num_heads=2,
        rotary_embedding_dim=16,
    ),
    grouped(5, None, [5, 5]),
    grouped(5, 8, [5, 5], COS, SIN, do_rotary=1, packed=True),
    grouped(5, 0, [5, 5], local_window_size=2, softcap=1.5, scale=0.5),
    grouped(1, 6, [7, 4], COS, SIN, do_rotary=1, rotary_interleaved=1),
    grouped(1, 9, [3, 6], local_window_size=3, smooth_softmax=1),
    grouped(
        1, 6, [7, 7], COS, SIN, ints(2, 9).reshape(2, 1), floats(2, 1, 1, 7), floats(4), do_rotary=1
    ),
    grouped(5, None, [5, 5], outputs=4, qk_output=2),
    experts(6),
    experts(6, activation_type="gelu", normalize_routing_weights=1),
    experts(6, activation_type="silu", k=1),
    experts(
        12,
        activation_type="swiglu",
        swiglu_fusion=1,
        swiglu_limit=2.0,
        activation_alpha=1.7,
        activation_beta=1.0,
    ),
]


def nbits(bits, depth, *more, **attributes):
    blocks = -(-depth // 16)
    inputs = [floats(2, 3, depth), octets(5, blocks, 2 * bits), scales(5, blocks), *more]
    return case("MatMulNBits", inputs, K=depth, N=5, bits=bits, block_size=16, **attributes)


def lstm(ways, weight_scales, **attributes):
    zeros = np.full_like(weight_scales, 128, U8)
    weights = [octets(ways, 6, 16), octets(ways, 4, 16), floats(ways, 32)]
    inputs = [
        floats(3, 1, 6),
        *weights,
        *[None] * 4,
        weight_scales / 4,
        zeros,
        weight_scales / 4,
        zeros,
    ]
    return case("DynamicQuantizeLSTM", inputs, 3, hidden_size=4, **attributes)


S, T, Z = F32(0.043), F32(0.071), U8(121)
QA, QB = [octets(3, 4, 8), S, Z], [octets(4, 8), T, U8(9)]
SIGNED = [octets(3, 4, 8, dtype=I8), S, I8(-3)]
QIMAGE = [octets(2, 4, 6, 5), S, Z]
INT4 = (octets(6, 40) % 16 - I8(8)).astype(ml_dtypes.int4)
ROWS = ints(4, -1, 0, 2).reshape(2, 2)
GIVING_FLOATS = [
    nbits(4, 32),
    nbits(4, 40, octets(5, 2), None, floats(5)),
    nbits(4, 48, floats(5, 3) + 8),
    nbits(4, 32, None, I32(np.arange(32) % 2)),
    nbits(8, 32, octets(5, 2)),
    nbits(2, 32),
    *(
        case(
            "MatMulBnb4",
            [floats(3, 32), octets(80), scales(10)],
            K=32,
            N=5,
            block_size=16,
            quant_type=kind,
        )
        for kind in (0, 1)
    ),
    case("GatherBlockQuantized", [INT4, ROWS, scales(6, 3)], block_size=16),
    case("GatherBlockQuantized", [INT4, ROWS, scales(6, 3), INT4[:, :3]], block_size=16),
    case("GatherBlockQuantized", [INT4, ROWS, scales(6, 3)], block_size=16, gather_axis=1),
    case("GatherBlockQuantized", [octets(6, 32), ROWS, scales(6, 4), octets(6, 2)], block_size=16),
    # With an odd number of blocks, onnxruntime finds the zero points of the first row alone.
    case(
        "GatherBlockQuantized", [octets(6, 24), ints(0), scales(6, 3), octets(6, 2)], block_size=16
    ),
    case("GatherBlockQuantized", [octets(6, 32), ROWS, scales(6, 2)], block_size=16, bits=8),
    case("DequantizeLinear", [octets(3, 4), scales(4), octets(4)], axis=1),
    case("DynamicQuantizeMatMul", [X, octets(8, 3), S, Z]),
    case("DynamicQuantizeMatMul", [X, octets(8, 3, dtype=I8), scales(3), None, floats(3)]),
    case(
        "MatMulIntegerToFloat", [octets(2, 8), octets(8, 3), S, scales(3), Z, octets(3), floats(3)]
    ),
    case(
        "QGemm",
        [*QB, octets(3, 8, dtype=I8), scales(3), np.zeros(3, I8), I32([5, -900, 77])],
        transB=1,
    ),
    case(
        "QAttention",
        [octets(2, 5, 8), octets(8, 24), floats(24), S / 9, scales(24) / 2, KEPT, Z, Z],
        num_heads=2,
    ),
    case(
        "QEmbedLayerNormalization",
        [
            IDS,
            IDS % 2,
            *(octets(*t.shape, seed=i) for i, t in enumerate(TABLES)),
            KEPT,
            *[S] * 5,
            *[Z] * 5,
        ],
        2,
    ),
    case(
        "QMoE",
        [
            floats(3, 32),
            floats(3, 4),
            octets(4, 64, 32),
            scales(4, 64) / 9,
            None,
            octets(4, 32, 32),
            scales(4, 32),
            floats(4, 32),
        ],
        k=2,
        expert_weight_bits=8,
        activation_type="swiglu",
        swiglu_fusion=1,
        normalize_routing_weights=1,
    ),
    case(
        "QMoE",
        [
            floats(3, 24),
            floats(3, 4),
            octets(4, 48, 24),
            scales(4, 48, 2) / 9,
            None,
            octets(4, 24, 24),
            scales(4, 24, 2),
        ],
        k=2,
        expert_weight_bits=8,
        block_size=16,
        activation_type="swiglu",
        swiglu_fusion=1,
        normalize_routing_weights=1,
    ),
    lstm(1, scales(1)),
    lstm(2, scales(2, 16), direction="bidirectional"),
]

GIVING_BYTES = [
    case("QuantizeLinear", [X, S, Z]),
    case("QLinearAdd", [*QA, *QB, F32(0.13), U8(40)]),
    case("QLinearAdd", [*SIGNED, *SIGNED, T]),
    case("QLinearMul", [*QA, *QB, F32(0.7), U8(100)]),
    case("QLinearLeakyRelu", [*QA, T, U8(30)], alpha=0.2),
    case("QLinearSigmoid", [*SIGNED, F32(1 / 256), I8(-128)]),
    case("QLinearSoftmax", [*QA, F32(1 / 256), U8(0)], opset=13, axis=1),
    case("QLinearSoftmax", [*QA, F32(1 / 256), U8(0)], opset=12, axis=1),
    case("QLinearConcat", [T, Z, *QA, octets(3, 2, 8), T, Z], axis=1),
    case("QLinearWhere", [floats(3, 1, 8) > 0, *QA, *QB, T, Z]),
    case(
        "QLinearAveragePool",
        [*QIMAGE, S * 0.77, Z],
        kernel_shape=[3, 3],
        pads=[1, 1, 1, 1],
        strides=[2, 2],
    ),
    case(
        "QLinearAveragePool",
        [*QIMAGE, T, Z],
        kernel_shape=[2, 3],
        channels_last=1,
        count_include_pad=1,
    ),
    case("QLinearGlobalAveragePool", [*QIMAGE, S / 3, Z]),
    case("QLinearGlobalAveragePool", [*QIMAGE, S / 3, Z], channels_last=1),
    case(
        "QLinearConv",
        [*QIMAGE, octets(3, 5, 2, 2), scales(3), Z, F32(0.3), Z, I32([1, 2000, 3])],
        channels_last=1,
    ),
    case("NhwcMaxPool", [QIMAGE[0]], kernel_shape=[2, 3], pads=[1, 0, 0, 1], strides=[1, 2]),
    case("QGemm", [*QB, octets(4, 3), S, Z, I32([5, -900, 77]), F32(0.9), Z], transA=1, alpha=0.5),
]


@pytest.mark.parametrize(
    ("op", "inputs", "outputs", "attributes"), FUSED + ATTENTION + GIVING_FLOATS
)
def test_an_op_agrees_with_onnxruntime(op, inputs, outputs, attributes):
    model, feeds = model_of(op, inputs, outputs, attributes)
    assert_same(run(model, feeds), by_onnxruntime(model, feeds))


@pytest.mark.parametrize(("op", "inputs", "outputs", "attributes"), GIVING_BYTES)
def test_a_quantised_op_gives_onnxruntimes_bytes(op, inputs, outputs, attributes):
    model, feeds = model_of(op, inputs, outputs, attributes)
    np.testing.assert_array_equal(
        run(model, feeds)[0], by_onnxruntime(model, feeds)[0], strict=True
    )


def group_norm(x, scale, bias):
    return functional.group_norm(x.movedim(-1, 1), 2, scale, bias).movedim(1, -1)


def t5_bias(table, queries, keys):
    from transformers.models.t5.modeling_t5 import T5Attention

    ahead = torch.arange(keys)[None] - torch.arange(queries)[:, None]
    return table.reshape(3, 8)[None, :, T5Attention._relative_position_bucket(ahead, True, 8, 20)]


NHWC = floats(2, 3, 5, 8)
GPU_ONLY = [
    (case("BiasAdd", [X, ROW, -X / 2]), lambda x, b, skip: x + b + skip),
    (
        case("BiasSplitGelu", [X, ROW]),
        lambda x, b: (x + b)[..., :4] * functional.gelu((x + b)[..., 4:]),
    ),
    (
        case("BiasSoftmax", [X, floats(2, 1, 8)], axis=2, is_inner_broadcast=1),
        lambda x, b: (x + b).softmax(2),
    ),
    (
        case("BiasSoftmax", [X, floats(5, 8)], axis=2, is_inner_broadcast=0),
        lambda x, b: (x + b).softmax(2),
    ),
    (
        case("GemmFastGelu", [X, floats(8, 8), ROW]),
        lambda x, w, b: functional.gelu(x @ w + b, approximate="tanh"),
    ),
    (
        case("GroupNorm", [NHWC, ROW, -ROW], groups=2, activation=1),
        lambda *x: functional.silu(group_norm(*x)),
    ),
    (
        case("SkipGroupNorm", [NHWC, ROW, -ROW, floats(2, 8), ROW / 3], groups=2, activation=0),
        lambda x, s, b, skip, shift: group_norm(x + skip[:, None, None] + shift, s, b),
    ),
    (
        case("NhwcConv", [NHWC, floats(4, 2, 3, 8), floats(4)]),
        lambda x, w, b: functional.conv2d(x.movedim(3, 1), w.movedim(3, 1), b).movedim(1, 3),
    ),
    (
        case(
            "RelativePositionBias",
            [floats(8, 3), np.int64(30), np.int64(30)],
            max_distance=20,
            is_bidirectional=1,
        ),
        t5_bias,
    ),
    (
        case("QLinearReduceMean", [*QA, S / 3, Z], axes=[1], keepdims=0),
        lambda x, *_: ((x.float() - 121).mean(1) * 3 + 121).clamp(0, 255).to(torch.uint8),
    ),
]


@pytest.mark.parametrize(("one", "formula"), GPU_ONLY, ids=[one.id for one, _ in GPU_ONLY])
def test_an_op_with_no_cpu_kernel_agrees_with_pytorch(one, formula):
    expected = formula(*map(torch.tensor, one.values[1])).numpy()
    (result,) = run(*model_of(*one.values))
    # The mean of bytes is cut off above, and rounded here.
    np.testing.assert_allclose(
        result, expected, 1e-4, 1 if result.dtype == U8 else 1e-5, strict=True
    )


CASES = [
    one.values
    for one in FUSED + ATTENTION + GIVING_FLOATS + GIVING_BYTES + [o for o, _ in GPU_ONLY]
]


def test_every_op_that_the_page_lists_is_tested_in_a_form_of_its_schema():
    listed = set(
        re.findall(r"^\| (com\.microsoft\.\w+) \| 1 \|", Path("docs/ops.md").read_text(), re.M)
    )
    assert listed == {op for op, *_ in CASES if op.startswith("com.")}
    for op, inputs, outputs, attributes in CASES:
        schema = SCHEMAS[op]
        assert set(attributes) <= set(schema.attributes), op
        assert schema.min_input <= len(inputs) <= schema.max_input, op
        assert outputs <= schema.max_output, op


@pytest.mark.parametrize("values", CASES, ids=[op for op, *_ in CASES])
def test_a_broken_node_is_an_error_and_no_crash(values):
    op, inputs, outputs, attributes = values
    forms = [(inputs[:count], attributes) for count in range(1, len(inputs))]
    for i, x in enumerate(inputs):
        shapes = [] if x is None else [(), (0,), (3, 0, 1), (1, 2, 3, 1, 2)]
        forms += [
            ([*inputs[:i], np.ones(s, x.dtype), *inputs[i + 1 :]], attributes) for s in shapes
        ]
    for name, value in attributes.items():
        if isinstance(value, int):
            forms += [(inputs, attributes | {name: bad}) for bad in (0, -3, 2**62)]
    refused = 0
    for broken, changed in forms:
        try:
            tw.estimate(model_of(op, broken, outputs, changed)[0], backend="host")
        except tw.Error:
            refused += 1
    assert refused > 0 or len(inputs) == 1


def test_a_sum_before_a_norm_is_an_output_too():
    model, feeds = one_node(
        "com.microsoft.SkipLayerNormalization", 1, [X, -X / 2, ROW, ROW, ROW], 4
    )
    model.graph.node[0].output[1:3] = ["", ""]
    del model.graph.output[1:3]
    assert_same(run(model, feeds), by_onnxruntime(model, feeds))


@pytest.mark.parametrize(
    ("one", "message"),
    [
        (case("nchwc.Conv", [IMAGE, KERNEL]), "ORT_ENABLE_EXTENDED"),
        (case("BeamSearch", [IDS]), "run the decoder that it wraps"),
        (case("Gelu", [X], newer=1), 'the attribute "newer" is not supported'),
        (case("QuickGelu", [X, X]), 'input 1, "x1", is not supported'),
        (case("Attention", PACKED, num_heads=2, do_rotary=1), "do_rotary is not supported"),
        (grouped(5, None, [5, 5], k_quant_type="PER_TENSOR"), "k_quant_type"),
    ],
)
def test_what_would_change_the_result_is_refused_by_name(one, message):
    with pytest.raises(tw.Error, match=message):
        run(*model_of(*one.values))


def test_a_negative_position_does_not_count_from_the_end():
    with pytest.raises(tw.Error, match="out of range"):
        run(*one_node("com.microsoft.RotaryEmbedding", 1, [floats(2, 5, 32), ints(-1), COS, SIN]))
