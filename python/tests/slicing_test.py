"""Models with tensors that are larger than the chip run in slices, and give their peers' values."""

import copy

import numpy as np
import onnx
import pytest
import torch
from onnx_models import by_onnxruntime, floats, parse, relative_error, with_weights
from small_chips import small_chip

import tilewright as tw
from benchmarks import large_tensors, zoo


def assert_sliced(report):
    assert any(" or more " in words for words in report["decisions"]), report["decisions"]


def check(model, feeds, tolerance=1e-5, **options):
    session = tw.InferenceSession(model, checked=True, **{"target": small_chip()} | options)
    for ours, theirs in zip(session.run(None, feeds), by_onnxruntime(model, feeds), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max())
    assert_sliced(session.report())
    return session.report()


def check_training(example, ours=None, theirs=None, tolerance=1e-4, **options):
    model, inputs = example
    session = tw.TrainingSession(
        zoo.export_for_training(model, inputs),
        tw.CrossEntropy("y"),
        ours or tw.SGD(lr=0.1),
        checked=True,
        **{"target": small_chip()} | options,
    )
    repeats = options.get("accumulation", 1) * options.get("batches_per_step", 1)
    repeats *= options.get("replicas", 1)
    labels = torch.arange(len(inputs["x"])) % 10
    feeds = {
        "x": torch.cat([inputs["x"]] * repeats).numpy(),
        "labels": labels.repeat(repeats).numpy(),
    }
    peer = copy.deepcopy(model).train()
    optimizer = (theirs or (lambda weights: torch.optim.SGD(weights, lr=0.1)))(peer.parameters())
    for _ in range(2):
        session.step(feeds)
    assert session.updates >= 2
    for _ in range(session.updates):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(peer(inputs["x"]), labels).backward()
        optimizer.step()

    def changes(weights):
        return np.concatenate(
            [
                (weights[name] - start.detach().numpy()).ravel()
                for name, start in model.named_parameters()
            ]
        )

    wanted = {name: weight.detach().numpy() for name, weight in peer.named_parameters()}
    assert relative_error(changes(session.weights()), changes(wanted)) < tolerance
    assert_sliced(session.report())
    return session.report()


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


EXAMPLES = {
    "attention": lambda: large_tensors.attention(300, 16, 2),
    "windowed attention": lambda: large_tensors.attention(301, 16, 2, window=40),
    "attention over keys that don't fit": lambda: large_tensors.attention(1100, 32, 1, window=1100),
    "cnn": lambda: large_tensors.cnn(90, 8),
    "cnn with batch norm": lambda: large_tensors.cnn(83, 8, batch_norm=True),
    "embedding": lambda: large_tensors.embedding(3001, 16),
}


@pytest.mark.parametrize("name", list(EXAMPLES)[:-1])
def test_inference_matches_onnxruntime(name):
    model, inputs = EXAMPLES[name]()
    check(onnx.load_from_string(zoo.export_bytes(model, inputs)), {"x": inputs["x"].numpy()})


@pytest.mark.parametrize("name", EXAMPLES)
def test_training_matches_pytorch(name):
    check_training(EXAMPLES[name]())


@pytest.mark.parametrize("name", ["attention", "cnn", "embedding"])
@pytest.mark.parametrize(
    "options",
    [
        {"accumulation": 2, "batches_per_step": 2},
        {"replicas": 2, "chips": 2},
        {"chips": 2},
        {"io_tiles": 2, "target": small_chip(tiles=6, has_dma=False, io_tile_group=2)},
        {"precision": "fp16", "loss_scale": 64, "tolerance": 3e-2, "target": small_chip(16)},
    ],
    ids=lambda options: next(iter(options)),
)
def test_training_with_other_options(name, options):
    check_training(EXAMPLES[name](), **options)


def test_an_update_with_state_is_sliced():
    check_training(
        EXAMPLES["embedding"](),
        tw.SGD(lr=0.1, momentum=0.9, weight_decay=0.01),
        lambda weights: torch.optim.SGD(weights, lr=0.1, momentum=0.9, weight_decay=0.01),
    )


@pytest.mark.parametrize("options", [{}, {"clip_norm": 0.1}])
def test_sgd_on_an_embedding_touches_only_its_rows(options):
    def cycles(rows):
        model = zoo.export_for_training(*large_tensors.embedding(rows, 16))
        report = tw.estimate(
            model, tw.CrossEntropy("y"), tw.SGD(lr=0.1, **options), target=small_chip()
        )
        assert report["fits"]
        return report["cycles"]["total"]

    assert cycles(300_000) == cycles(3_000)


def test_a_clipped_update_of_rows_is_that_of_the_whole_table():
    model, inputs = EXAMPLES["embedding"]()
    ids = inputs["x"].numpy().copy()
    ids[4] -= 3001  # The same row as the first.

    def table(target):
        exported = zoo.export_for_training(model, inputs)
        session = tw.TrainingSession(
            exported,
            tw.CrossEntropy("y"),
            tw.SGD(lr=1, clip_norm=0.01),
            target=target,
            checked=True,
        )
        session.step({"x": ids, "labels": np.arange(64) % 10})
        return session.weights()["0.weight"]

    np.testing.assert_allclose(table(small_chip()), table(small_chip(1024)), rtol=0, atol=3e-7)


N = 100_003
OPS = {
    "a long softmax": (f"float[2,{N}] x", "y = Softmax(x)"),
    "a long log-softmax": (f"float[{N}] x", "y = LogSoftmax(x)"),
    "a long layer norm": (f"float[1,{N}] x, float[{N}] g", "y = LayerNormalization(x, g)"),
    "an instance norm": ("float[1,2,230,231] x, float[2] g", "y = InstanceNormalization(x, g, g)"),
    "a reduction": ("float[301,3,302] x", "y = ReduceL2(x)"),
    "an argmax": (f"float[2,{N}] x", "y = ArgMax<axis=1>(x)"),
    "a matmul": ("float[211,401] x, float[401,307] w", "y = MatMul(x, w)"),
    "a long dot": (f"float[1,{N}] x, float[{N},1] w", "y = MatMul(x, w)"),
    "a transpose": ("float[301,302] x", "y = Transpose(x)"),
    "a concat": ("float[201,302] x", "a = Neg(x) y = Concat<axis=0>(x, a, x)"),
    "a pool": (
        "float[1,2,230,231] x",
        "y = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)",
    ),
    "a pool that leaves out its padding": (
        "float[1,1,6,5000] x",
        "y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)",
    ),
    "a long pool": ("float[1,1,50000] x", "y = AveragePool<kernel_shape=[3], pads=[1,1]>(x)"),
    "a loop of several ops": (
        "float[2,6,5003] x",
        "n = Constant<value_int=2>() y = Loop(n, , x) <body = "
        "b (int64 i, bool c, float[2,6,5003] s) => (bool d, float[2,6,5003] t) "
        "{ d = Identity(c) r = Softmax(s) a = Add(r, x) t = Tanh(a) }>",
    ),
    "a transposed conv": (
        "float[1,4,90,91] x, float[4,3,3,3] w",
        "y = ConvTranspose<strides=[2,2]>(x, w)",
    ),
    "a depthwise conv": (
        "float[1,8,130,131] x, float[8,1,5,5] w",
        "y = Conv<group=8, dilations=[2,1], pads=[4,2,4,2]>(x, w)",
    ),
    "a resize": (
        "float[1,2,130,131] x",
        's = Constant<value_floats=[1.,1.,2.,2.]>() y = Resize<mode="linear">(x, , s)',
    ),
    "a gather": ("float[5000,20] x, int64[3001] i", "y = Gather(x, i)"),
    "a gather of columns": ("float[20,5000] x, int64[31] i", "y = Gather<axis=1>(x, i)"),
    "a scatter": (
        "float[5000,20] x, int64[3001,1] i, float[3001,20] u",
        'y = ScatterND<reduction="add">(x, i, u)',
    ),
    "a loss": (f"float[3,{N}] x, int64[3] i", "y = SoftmaxCrossEntropyLoss(x, i)"),
    "a top-k": ("float[400,300] x", "k = Constant<value_ints=[3]>() y, at = TopK(x, k)"),
    "a branch": (
        "float[301,302] x, float c",
        "yes = Cast<to=9>(c) y = If(yes) <then_branch = t () => (a) { a = Tanh(x) }, "
        "else_branch = e () => (b) { b = Neg(x) }>",
    ),
    "a loop": (
        "float[301,302] x",
        "n = Constant<value_int=3>() y = Loop(n, , x) <body = "
        "b (int64 i, bool c, float[301,302] s) => (bool d, float[301,302] t) "
        "{ d = Identity(c) r = Softmax<axis=0>(s) t = Add(r, x) }>",
    ),
}


@pytest.mark.parametrize("name", OPS)
def test_any_op_runs_in_slices(name):
    inputs, body = OPS[name]
    model = parse(f"g ({inputs}) => (y) {{ {body} }}")
    feeds = {}
    for seed, value in enumerate(model.graph.input):
        shape = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        feeds[value.name] = floats(*shape, seed=seed)
        if value.name == "i":
            feeds["i"] = np.random.default_rng(0).integers(5000, size=shape)
    check(model, feeds, tolerance=1e-4)


def test_an_output_that_no_op_computes():
    weight = with_weights(parse("g () => (y) { y = Identity(w) }"), w=floats(301, 302))
    check(weight, {})
    passed_on = tw.InferenceSession(
        parse("g (float[301,302] x) => (y) { y = Identity(x) }"), target=small_chip(), checked=True
    )
    np.testing.assert_array_equal(passed_on.run(None, {"x": floats(301, 302)})[0], floats(301, 302))


def attention_op(tokens, attributes="is_causal=1", mask=""):
    shape = f"float[1,2,{tokens},16]"
    return parse(
        f"g ({shape} q, {shape} k, {shape} v{mask and f', {mask} m'}) => (y) "
        f"{{ y = Attention<{attributes}>(q, k, v{mask and ', m'}) }}",
        opset=23,
    )


@pytest.mark.parametrize("mask", ["", "bool[1200,1200]"])
def test_the_attention_op_takes_one_pass_over_its_keys(mask):
    feeds = {name: 2 * floats(1, 2, 1200, 16, seed=i) for i, name in enumerate("qkv")}
    if mask:
        feeds["m"] = floats(1200, 1200) > 0
        feeds["m"][:600, :600] = False  # So some rows begin hidden, and some stay so.
    model = attention_op(1200, mask=mask)
    session = tw.InferenceSession(model, target=small_chip(), checked=True)
    wanted = tw.InferenceSession(model, backend="host").run(None, feeds)[0]
    np.testing.assert_allclose(session.run(None, feeds)[0], wanted, rtol=0, atol=1e-4)
    assert session.report()["macs"] < 1.15 * 2 * (2 * 1200 * 1200 * 16)


def test_a_row_that_is_all_hidden_gives_nan_as_the_model_does():
    model = parse("""g (float[4,8] q, float[8,9000] k, float[9000,8] v, float[4,1] m) => (y) {
        s = MatMul(q, k) t = Add(s, m) p = Softmax(t) y = MatMul(p, v) }""")
    feeds = {"q": floats(4, 8), "k": floats(8, 9000), "v": floats(9000, 8)}
    feeds["m"] = np.array([[0], [-np.inf], [0], [0]], np.float32)
    ours = tw.InferenceSession(model, target=small_chip(), checked=True).run(None, feeds)[0]
    assert np.isnan(ours[1]).all()
    np.testing.assert_allclose(ours, by_onnxruntime(model, feeds)[0], rtol=0, atol=1e-5)


@pytest.mark.parametrize("trains", [False, True])
def test_attentions_memory_grows_with_the_tokens_and_its_program_does_not(trains):
    def estimate(tokens):
        model = with_weights(
            parse(
                f"""g (float[1,2,{tokens},16] x) => (y) {{ q = MatMul(x, w) k = Tanh(q)
                a = Attention<is_causal=1>(q, k, x) y = ReduceMean(a) }}""",
                opset=23,
            ),
            w=floats(16, 16),
        )
        training = (tw.MeanSquaredError("y"), tw.SGD(lr=0.1)) if trains else ()
        report = tw.estimate(model, *training, target=small_chip(64))
        assert report["fits"]
        return report

    short, long = estimate(8192), estimate(81920)
    # The scores alone would take a hundred times as much.
    assert long["memory"]["remote_bytes"] <= 20 * short["memory"]["remote_bytes"]
    assert long["memory"]["remote_bytes"] < 0.01 * (2 * 81920**2 * 4)
    assert len(long["plans"]) <= 1.5 * len(short["plans"])


def test_dropout_draws_the_same_masks_in_slices():
    model = parse("""g (float[301,302] x) => (y) <float ratio = {0.5}, bool training = {1}> {
        y = Dropout(x, ratio, training) }""")
    ours, whole = (
        tw.InferenceSession(model, target=target, checked=True).run(None, {"x": floats(301, 302)})
        for target in (small_chip(), small_chip(1024))
    )
    np.testing.assert_array_equal(ours, whole)


def test_slices_arrive_while_the_last_ones_compute():
    model = with_weights(
        parse("g (float[20000,64] x) => (y) { y = MatMul(x, w) }"), w=floats(64, 64)
    )
    target = small_chip(128, host_bytes_per_second=3e9)
    overlapped, waiting = (
        tw.estimate(model, target=target, io_tiles=n)["cycles"] for n in (None, 0)
    )
    assert overlapped["total"] < 0.7 * waiting["total"]


def test_too_little_remote_memory_is_named():
    model = parse(
        "g (float[301,302] x) => (y) { a = Softmax(x) t = Transpose(a) y = MatMul(a, t) }"
    )
    with pytest.raises(tw.DoesNotFit, match=r"of remote memory, and the target has 64\.0 KiB"):
        tw.InferenceSession(model, target=small_chip(remote_bytes=64 << 10)).run(
            None, {"x": floats(301, 302)}
        )


def test_code_that_does_not_fit_is_loaded_in_parts():
    target = small_chip(24, vertex_code_bytes=400, copy_code_bytes=40)
    report = check_training(EXAMPLES["cnn with batch norm"](), target=target, batches_per_step=2)
    assert any(words.startswith("Loaded the code in") for words in report["decisions"])
