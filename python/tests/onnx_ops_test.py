"""Forms of ops that the standard's own cases leave out, against onnxruntime."""

import numpy as np
import pytest
from onnx_models import by_reference, check, check_node, floats, ints, one_node, parse, run

import tilewright as tw

X = floats(2, 3, 4, 5)
POSITIVE = np.abs(floats(3)) + 0.5
BYTES = np.random.default_rng(0).integers(0, 256, (2, 4, 5, 5), np.uint8)
F32 = np.float32


@pytest.mark.parametrize(
    ("op", "opset", "inputs", "attributes"),
    [
        ("BatchNormalization", 7, [X, floats(3), -floats(3), floats(3), POSITIVE], {}),
        ("BatchNormalization", 7, [X, *[np.abs(floats(3, 4, 5))] * 4], {"spatial": 0}),
        ("Clip", 7, [X], {"min": -0.5}),
        ("Clip", 11, [X, None, F32(0.5)], {}),
        ("DepthToSpace", 7, [floats(1, 8, 2, 3)], {"blocksize": 2}),
        ("Dropout", 7, [X], {"ratio": 0.3}),
        ("Gemm", 7, [floats(3, 2), floats(4, 3), floats(4)], {"transA": 1, "transB": 1}),
        ("GlobalLpPool", 7, [X], {"p": 3}),
        ("GroupNormalization", 21, [floats(2, 6, 4), floats(6), -floats(6)], {"num_groups": 3}),
        ("LRN", 7, [X], {"size": 3, "alpha": 0.5}),
        ("Pad", 7, [X], {"pads": [0, 0, 1, -1, 0, 1, -2, 2], "value": 2.0}),
        ("Pad", 7, [X], {"pads": [0, 0, 3, 1, 0, 0, 0, 2], "mode": "reflect"}),
        ("Pad", 11, [X, ints(0, 0, 6, -1, 0, 0, 1, 2)], {"mode": "edge"}),
        ("PRelu", 7, [X, floats(3, 1, 1)], {}),
        ("Scatter", 9, [floats(3, 4), ints(2, 0).reshape(1, 2), floats(1, 2)], {}),
        ("Slice", 9, [X], {"starts": [1, -3], "ends": [9, -1], "axes": [1, 3]}),
        ("Tile", 7, [X, ints(2, 1, 0, 3)], {}),
        ("Upsample", 7, [X], {"scales": [1.0, 1.0, 2.0, 1.5]}),
        ("Upsample", 9, [X, F32([1, 1, 2, 1.5])], {"mode": "linear"}),
    ],
)
def test_old_forms(op, opset, inputs, attributes):
    check_node(op, opset, inputs, **attributes)


def test_ops_with_several_outputs():
    check_node("TopK", 9, [X], 2, k=2, axis=1)
    check_node("Split", 7, [X], 2, axis=3, split=[1, 4])
    check_node("DynamicQuantizeLinear", 11, [np.zeros(3, F32)], 3)
    for order in (0, 1):
        window = {"kernel_shape": [2, 3], "pads": [1, 0, 0, 1], "dilations": [2, 1]}
        check_node("MaxPool", 12, [np.round(X)], 2, storage_order=order, **window)


@pytest.mark.parametrize("size", [1, 2, 5, 11])
@pytest.mark.parametrize("stride", [1, 3])
@pytest.mark.parametrize("include", [0, 1])
def test_average_pool_divisors_at_the_edges(size, stride, include):
    window = {"kernel_shape": [4], "pads": [3, 2], "strides": [stride], "ceil_mode": 1}
    check_node("AveragePool", 22, [floats(1, 2, size)], count_include_pad=include, **window)


def test_estimating_a_pool_does_not_cost_by_the_element():
    model = parse("""g (float[1, 1, 4294967296] x) => (float[1, 1, N] y) {
        y = AveragePool<kernel_shape = [3], pads = [1, 1]>(x) }""")
    assert tw.estimate(model)["fits"]  # In slices.
    assert not tw.estimate(model, memory="on_chip")["fits"]


def test_the_indices_of_a_large_max_pool_fit():
    model = parse("""g (float[8, 64, 224, 224] x) => (float[] y, int64[] i) {
        y, i = MaxPool<kernel_shape = [8, 8], strides = [8, 8]>(x) }""")
    assert tw.estimate(model)["fits"]


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (1, 5, 4, 2)]),
        ("i,j->ji", [(3,), (4,)]),
        ("iji->j", [(3, 2, 3)]),
        ("ba", [(2, 3)]),
        ("ij,ij->", [(2, 3), (1, 3)]),
    ],
)
def test_einsum(equation, shapes):
    check_node("Einsum", 12, [floats(*shape) for shape in shapes], equation=equation)


def test_determinants_pivot():
    singular = np.ones((1, 5, 5), F32)
    check_node("Det", 11, [np.concatenate([floats(3, 5, 5), singular])])


@pytest.mark.parametrize("indices", [[1, 3], [4, 3, 2], [2, 2, 2], [0, 0, 1, 1], [3, 0, 1], []])
def test_gather_of_constant_indices(indices):
    check_node("Gather", 13, [X, ints(*indices)], axis=3)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("align", [0, 1])
def test_grid_sample(padding, mode, align):
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": align}
    check_node("GridSample", 20, [X, 2 * floats(2, 6, 7, 2)], **attributes)


@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align(opset, ratio, mode):
    regions = F32([[0, 0, 9, 7], [2, 1, 3, 2.5], [-4, 3, 14, 12]])
    size = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    check_node(
        "RoiAlign", opset, [X, regions, ints(1, 0, 1)], sampling_ratio=ratio, mode=mode, **size
    )


def test_deformable_convolution_in_groups():
    inputs = [floats(2, 4, 6, 5), floats(6, 2, 2, 3), floats(2, 24, 3, 4), floats(6)]
    window = {"strides": [2, 1], "pads": [1, 0, 0, 1], "group": 2, "offset_group": 2}
    check_node("DeformConv", 19, [*inputs, floats(2, 12, 3, 4)], **window)


def test_quantised_products_per_channel():
    scales = F32([0.01, 0.02, 0.03, 0.04])
    x = [BYTES, F32(0.02), np.uint8(120)]
    y = [F32(0.5), np.uint8(128)]
    weight = [BYTES.reshape(4, 2, 5, 5)[..., :3, :3], scales, np.uint8([130] * 4)]
    bias = np.int32([100, -2000, 0, 5])
    check_node("QLinearConv", 10, [*x, *weight, *y, bias], group=2, pads=[1, 1, 1, 1])
    matrix, zeros = BYTES[0, :, 0].T, np.uint8([1, 100, 130, 255])
    check_node("QLinearMatMul", 10, [*x, matrix, scales, zeros, *y])
    check_node("MatMulInteger", 10, [BYTES, matrix, np.uint8(7), zeros])


@pytest.mark.parametrize(
    ("op", "gates", "attributes"),
    [
        ("RNN", 1, {}),
        ("RNN", 1, {"activations": ["LeakyRelu"], "activation_alpha": [0.3]}),
        ("GRU", 3, {"clip": 0.7}),
        ("GRU", 3, {"linear_before_reset": 1}),
        ("LSTM", 4, {"clip": 0.7}),
        ("LSTM", 4, {"input_forget": 1}),
    ],
)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("lengths", [None, np.int32([5, 1, 3])])
def test_recurrent_layers(op, gates, attributes, direction, lengths):
    ways = 2 if direction == "bidirectional" else 1
    weights = [floats(ways, gates * 4, 2), floats(ways, gates * 4, 4), floats(ways, gates * 8)]
    inputs = [floats(5, 3, 2), *weights, lengths, floats(ways, 3, 4)]
    if op == "LSTM":
        inputs += [floats(ways, 3, 4, seed=1), floats(ways, 12)]
    attributes = {k: v * ways if isinstance(v, list) else v for k, v in attributes.items()}
    outputs = 3 if op == "LSTM" else 2
    check_node(op, 14, inputs, outputs, hidden_size=4, direction=direction, **attributes)


@pytest.mark.parametrize("other", ["Neg(x)", "Concat<axis = 0>(x, x)"])
@pytest.mark.parametrize("sign", [1, -1])
def test_if_on_the_data(other, sign):
    model = parse(f"""g (float[3] x) => (float[N] y) {{
        total = ReduceSum<keepdims = 0>(x)
        zero = Constant<value_float = 0.0>()
        positive = Greater(total, zero)
        y = If(positive) <then_branch = a () => (float[N] r) {{ r = Mul(x, total) }},
                          else_branch = b () => (float[N] r) {{ r = {other} }}>
    }}""")
    check(model, {"x": sign * POSITIVE})


def nested_ifs(last):
    """Each level's branches differ in shape. Importing one twice a level would take hours."""
    nodes = "v0 = Abs(x) " + " ".join(f"v{i + 1} = Neg(v{i})" for i in range(2000)) + last
    for level in range(15):
        nodes = f"""r{level + 1} = If(c) <
            then_branch = a () => (float[N] r{level}) {{ {nodes} }},
            else_branch = b () => (float[N] e) {{ e = Concat<axis = 0>(x, x) }}>"""
    return parse(f"g (float[3] x, bool c) => (float[N] r15) <int64[1] bad = {{7}}> {{ {nodes} }}")


def test_nested_ifs_import_each_branch_once():
    feeds = {"x": POSITIVE, "c": np.array(True)}
    session = tw.InferenceSession(nested_ifs(" r0 = Neg(v2000)"), target="tiny")
    np.testing.assert_array_equal(session.run(None, feeds)[0], -POSITIVE)
    broken = tw.InferenceSession(nested_ifs(" r0 = Reshape(v2000, bad)"), target="tiny")
    with pytest.raises(tw.Error, match=r'node "r0" \(Reshape'):
        broken.run(None, feeds)
    assert broken.run(None, feeds | {"c": np.array(False)})[0].shape == (6,)


def test_constant_if_leaves_the_other_branch_alone():
    model = parse("""g (float[3] x) => (float[3] y) <bool yes = {1}, int64[1] bad = {7}> {
        y = If(yes) <then_branch = a () => (float[3] r) { r = Neg(x) },
                     else_branch = b () => (float[N] r) { r = Reshape(x, bad) }>
    }""")
    check(model, {"x": POSITIVE}, [by_reference])


LOOP_BODIES = {
    "counted": "go2 = Identity(go) next = Add(v, x) out = Neg(v)",
    "stops on the data": """next = Add(v, v) total = ReduceL1<keepdims = 0>(next)
        limit = Constant<value_float = 12.0>() go2 = Less(total, limit) out = Neg(v)""",
    "grows": """go2 = Identity(go) next = Concat<axis = 0>(v, x)
        out = ReduceSum(v)""",
    "slices by the iteration": """go2 = Identity(go) one = Constant<value_ints = [1]>()
        start = Mul(i, one) end = Add(start, one) out = Slice(x, start, end) next = Add(v, out)""",
    "nests": """go2 = Identity(go) out = Abs(v)
        next = Loop(i, go, v) <body = inner (int64 j, bool c, float[N] w) => (bool d, float[N] z) {
            d = Identity(c) z = Mul(w, x) }>""",
}


@pytest.mark.parametrize("body", LOOP_BODIES)
@pytest.mark.parametrize("stacks", [False, True])
@pytest.mark.parametrize("trips", [1, 3])
def test_loops(body, stacks, trips):
    def stack(text):
        return text if stacks else ""

    model = parse(f"""g (float[3] x, int64 n, bool start_go)
            => (float[A] y {stack(", float[B, C] all")}) {{
        y {stack(", all")} = Loop(n, start_go, x) <body = b (int64 i, bool go, float[N] v)
            => (bool go2, float[M] next {stack(", float[K] out")}) {{ {LOOP_BODIES[body]} }}>
    }}""")
    check(model, {"x": POSITIVE, "n": np.array(trips), "start_go": np.array(True)})


def test_loops_that_never_run():
    model = parse("""g (float[3] x, int64 n, bool start_go) => (float[3] y, float[N, 3] all) {
        y, all = Loop(n, start_go, x) <body = b (int64 i, bool go, float[3] v)
            => (bool go2, float[3] next, float[3] out) {
            go2 = Identity(go) next = Add(v, x) out = Neg(v) }>
    }""")
    for trips, go in [(0, True), (4, False)]:
        check(model, {"x": POSITIVE, "n": np.array(trips), "start_go": np.array(go)})


def test_scan_along_other_axes_and_backwards():
    model = parse("""g (float[2] s, float[2, 5] a, float[5, 2] b) => (float[2] y, float[2, 5] z) {
        y, z = Scan(s, a, b) <num_scan_inputs = 2, scan_input_axes = [-1, 0],
            scan_input_directions = [0, 1], scan_output_axes = [1], scan_output_directions = [1],
            body = step (float[2] v, float[2] p, float[2] q) => (float[2] next, float[2] out) {
                scaled = Mul(v, p) next = Add(scaled, q) out = Sub(next, s) }>
    }""")
    check(model, {"s": floats(2), "a": floats(2, 5), "b": floats(5, 2)})


def test_functions_of_the_model():
    functions = """
        <domain: "local", opset_import: ["": 18]>
        Leak <slope: float = 0.25> (x, top) => (y) {
            t = LeakyRelu<alpha: float = @slope>(x) y = Clip(t, , top) }
        <domain: "local", opset_import: ["": 18, "local": 1]>
        Twice <first> (x, top) => (t, y) {
            t = local.Leak<slope: float = @first>(x, top) y = local.Leak(t) }"""
    graph = """g (float[4, 5] x) => (float[4, 5] t, float[4, 5] y) <float top = {0.5}> {
        t, y = local.Twice<first = 0.5>(x, top) }"""
    x = floats(4, 5)
    t, y = run(parse(graph, functions=functions), {"x": x})
    np.testing.assert_array_equal(t, np.minimum(np.where(x < 0, x / 2, x), 0.5))
    np.testing.assert_array_equal(y, np.where(t < 0, t / 4, t))


@pytest.mark.parametrize("x", [floats(4, 5), -np.ones((4, 5), F32)])
def test_sizes_that_depend_on_the_data(x):
    model = parse("""g (float[4, 5] x) => (float[N] y, int64[N] counts, float[4, 5] kept) {
        kept = Relu(x)
        columns = NonZero(kept)
        rows = Transpose(columns)
        values = GatherND(x, rows)
        whole = Ceil(values)
        distinct, , , counts = Unique(whole)
        total = ReduceSum<keepdims = 0>(kept)
        y = Add(distinct, total)
    }""")
    check(model, {"x": x})


def test_nonzero_of_a_shape_is_folded():
    model = parse("""g (float[N] x) => (int64[1, N] y) {
        shape = Shape(x)
        ones = ConstantOfShape<value = int64[1] {1}>(shape)
        y = NonZero(ones)
    }""")
    check(model, {"x": floats(4)})


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Add", [X, floats(7)], {}, "do not broadcast"),
        ("Conv", [X, floats(4, 32, 1, 1)], {}, "the weight has 32 input channels, but .* 3"),
        ("Conv", [X, floats(4, 3, 1, 1)], {"strides": [0, 1]}, r"strides is \[0,1\]"),
        ("Einsum", [X], {"equation": "ij->i"}, "does not fit"),
        ("GatherND", [X, ints(0, 3)], {}, "out of range"),
        ("MaxPool", [X], {"kernel_shape": [2]}, "differ in rank"),
        ("MaxPool", [X], {}, '"kernel_shape" is missing'),
        ("Reshape", [X, ints(7, -1)], {}, "cannot reshape"),
        ("Resize", [X, None, F32([2])], {}, "a scale or a size for each of 4 axes"),
        ("Resize", [floats(2), None, None, ints(2**24 + 1)], {}, "the limit .* is 16777216"),
        ("Softmax", [X], {"axis": 1.5}, "is of type float, not int"),
    ],
)
def test_errors_name_the_node(op, inputs, attributes, message):
    with pytest.raises(tw.Error, match=rf'node "the node" \({op}\): .*{message}'):
        run(*one_node(op, 18, inputs, **attributes))
