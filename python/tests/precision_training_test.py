"""Loss scaling, narrow state and stochastic rounding."""

import ml_dtypes
import numpy as np
import pytest
import torch
from onnx_models import floats, parse, relative_error, with_weights

import tilewright as tw


def linear(w):
    """Its loss is the sum of x * w, so x is the gradient."""
    kind = "float16" if w.dtype == np.float16 else "float"
    model = parse(f"""g ({kind}[n, {w.shape[1]}] x) => ({kind} loss) {{
        terms = Mul(x, w)
        loss = ReduceSum <keepdims = 0> (terms)
    }}""")
    return with_weights(model, w=w)


def network():
    model = parse("""g (float[batch, 2, 6, 6] x) => (float[batch, 4] logits)
        <float ratio = {0.2}, bool training = {1}> {
        a = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, w1)
        b, new_mean, new_var = BatchNormalization <training_mode = 1> (a, gain, shift, mean, var)
        c = Tanh(b)
        d = Flatten(c)
        e = Dropout(d, ratio, training)
        logits = Gemm(e, w2, bias)
    }""")
    ones, zeros = np.ones(8, np.float32), np.zeros(8, np.float32)
    norm = {"gain": ones, "shift": zeros, "mean": zeros, "var": ones}
    return with_weights(model, w1=floats(8, 2, 3, 3), w2=floats(72, 4) / 8, bias=floats(4), **norm)


def session(model=None, **options):
    defaults = {"loss": tw.CrossEntropy("logits"), "optimizer": tw.Adam(lr=0.01), "checked": True}
    return tw.TrainingSession(model or network(), **defaults | {"target": "tiny"} | options)


def data(samples=16):
    return {"x": floats(samples, 2, 6, 6), "labels": np.arange(samples) % 4}


@pytest.mark.parametrize("backend", ["simulator", "host"])
def test_automatic_scaling_follows_pytorch_step_for_step(backend):
    w = floats(1, 4)
    scale = tw.AutoLossScale(initial=2.0**100, growth_interval=3)
    ours = session(linear(w), loss="loss", loss_scale=scale, backend=backend)
    theirs = torch.tensor(w, requires_grad=True)
    optimizer = torch.optim.Adam([theirs], lr=0.01)
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**100, growth_interval=3)
    sizes = [1, 1, 1e12, 1, 1, 1, 1, 1e12, 1e12, 1, 1, 1, 1, 1, 1]
    for i, size in enumerate(sizes):
        x = floats(1, 4, seed=i) * np.float32(size)
        ours.step({"x": x})
        optimizer.zero_grad()
        scaler.scale((torch.tensor(x) * theirs).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        assert ours.loss_scale == scaler.get_scale()
        np.testing.assert_allclose(ours.weights()["w"], theirs.detach(), rtol=1e-5)
    assert (ours.updates, ours.skipped_updates) == (12, 3)


def test_an_overflow_changes_nothing_but_the_scale():
    overflowing = session(precision="fp16", loss_scale=tw.AutoLossScale(2.0**40))
    before = overflowing.weights()
    assert np.isfinite(overflowing.step(data())["loss"])
    np.testing.assert_equal(overflowing.weights(), before)
    assert (overflowing.loss_scale, overflowing.updates) == (2.0**39, 0)


@pytest.mark.parametrize("size", [8, 10000])
def test_one_nan_in_a_gradient_is_found(size):
    model = parse(f"""g (float[{size}] x, bool[{size}] keep) => (float loss) <float zero = {{0}}> {{
        terms = Mul(x, w)
        kept = Where(keep, terms, zero)
        loss = ReduceSum <keepdims = 0> (kept)
    }}""")
    one = session(with_weights(model, w=floats(size)), loss="loss", loss_scale="auto")
    x = floats(size)
    x[size // 3] = np.nan
    one.step({"x": x, "keep": np.isfinite(x)})
    assert one.skipped_updates == 1


def test_scaling_saves_gradients_that_fp16_would_lose():
    model = parse("g (float[4, 4] x) => (float[4, 4] y) { a = MatMul(x, w)  y = MatMul(a, v) }")
    with_weights(model, w=floats(4, 4), v=floats(4, 4, seed=1) * np.float32(2.0**-12))
    feeds = {"x": floats(4, 4, seed=2) / 16, "targets": np.zeros((4, 4), np.float32)}

    def gradient(**options):
        anchors = {tw.grad("w"): tw.Final()}
        one = session(model, loss=tw.MeanSquaredError("y"), anchors=anchors, **options)
        return one.step(feeds)[tw.grad("w")]

    assert not gradient(precision="fp16", loss_scale=1).any()
    assert relative_error(gradient(precision="fp16", loss_scale=2**24), gradient()) < 8 * 2.0**-11


def test_gradients_that_no_scale_can_save_are_an_error():
    model = with_weights(
        parse("g (float[1] x) => (float[1] loss) { a = Mul(x, w)  loss = Sqrt(a) }"),
        w=np.float32([0]),
    )
    one = session(model, loss="loss", loss_scale="auto", batches_per_step=50)
    with pytest.raises(tw.Error, match="not finite even at a loss scale"):
        one.step({"x": np.ones(50, np.float32)})
    assert one.loss_scale == 65536


@pytest.mark.parametrize(
    ("precision", "rounding", "scale"),
    [("fp16", 2.0**-11, 65536), ("bf16", 2.0**-8, 1), ("fp8", 2.0**-4, 65536)],
)
@pytest.mark.parametrize("accumulation", [1, 2])
def test_gradients_are_those_of_fp32_but_for_rounding(precision, rounding, scale, accumulation):
    anchors = {tw.grad(name): tw.Sum() for name in ("w1", "gain", "w2", "bias")}
    wanted = session(anchors=anchors, accumulation=accumulation).step(data())
    one = session(anchors=anchors, accumulation=accumulation, precision=precision)
    assert one.loss_scale == scale
    found = one.step(data())
    for name in anchors:
        assert rounding / 16 < relative_error(found[name], wanted[name]) < 4 * rounding
    assert {w.dtype for w in one.weights().values()} == {np.dtype(np.float32)}


NARROW = {"optimizer_state": "fp16", "master_weights": False, "stochastic_rounding": True}


@pytest.mark.parametrize(
    "options",
    [
        {"precision": "fp16"},
        {"precision": "fp8"},
        {"precision": "fp16", "stochastic_rounding": True},
        {"precision": "fp16", **NARROW},
        {"precision": "bf16", **NARROW, "optimizer_state": "bf16", "accumulation": 2},
    ],
)
def test_it_learns_and_resumes_bit_for_bit(options, tmp_path):
    options = options | {"loss_scale": tw.AutoLossScale(2.0**20, 3), "batches_per_step": 2}
    feeds = {name: np.concatenate([value] * 2) for name, value in data().items()}
    steady, resumed = session(**options), session(**options)
    first = steady.step(feeds)["loss"]
    for _ in range(3):
        steady.step(feeds)
    steady.save_checkpoint(tmp_path / "middle")
    resumed.load_checkpoint(tmp_path / "middle")
    for name, one in (("steady", steady), ("resumed", resumed)):
        losses = [one.step(feeds)["loss"] for _ in range(12)]
        one.save_checkpoint(tmp_path / name)
        assert losses[-1] < first / 2
    assert (tmp_path / "steady").read_bytes() == (tmp_path / "resumed").read_bytes()


def test_fp16_state_holds_the_squares_of_small_gradients():
    w = floats(1, 64)
    ours = session(linear(w), loss="loss", optimizer_state="fp16")
    theirs = torch.tensor(w, requires_grad=True)
    optimizer = torch.optim.Adam([theirs], lr=0.01)
    for i in range(10):
        x = floats(1, 64, seed=i) * np.float32(2e-3)
        ours.step({"x": x})
        theirs.grad = torch.tensor(x)
        optimizer.step()
    assert relative_error(ours.weights()["w"] - w, theirs.detach().numpy() - w) < 10 * 2.0**-11


def test_an_fp16_model_trains_in_any_precision():
    x = np.float16([[1, 2]])
    for precision in (None, "fp32", "fp16", "bf16"):
        optimizer = tw.SGD(lr=2.0**-14)
        one = session(
            linear(np.float16([[1, 1]])),
            loss="loss",
            optimizer=optimizer,
            precision=precision,
            loss_scale=8,
            batches_per_step=16,
        )
        one.step({"x": np.repeat(x, 16, 0)})
        np.testing.assert_array_equal(one.weights()["w"], 1 - x / 1024, strict=True)


def rounded(start, change, precision="fp16", steps=1, **options):
    """Weights of 16 bits after updates that add `change` to each."""
    shape = (128, 512)
    options = NARROW | {"optimizer": tw.SGD(lr=1), "loss_scale": 1} | options
    model = linear(np.full(shape, start, np.float32))
    one = session(model, loss="loss", precision=precision, **options)
    for _ in range(steps):
        one.step({"x": np.full(shape, -change, np.float32)})
    return one.weights()["w"].astype(np.float64), one.report()


@pytest.mark.parametrize("share", [0.125, 0.5, 0.875])
@pytest.mark.parametrize(
    ("precision", "start", "gap"),
    [
        ("fp16", 1.0, float(np.finfo(np.float16).eps)),
        ("fp16", -2.0, 2.0**-10),
        ("fp16", 0.0, -(2.0**-24)),
        ("bf16", 1.0, float(ml_dtypes.finfo(ml_dtypes.bfloat16).eps)),
    ],
)
def test_stochastic_rounding_is_unbiased(precision, start, gap, share):
    # The rate carries the size, which a gradient of 16 bits couldn't.
    optimizer = tw.SGD(lr=abs(gap))
    w, _ = rounded(start, share * np.sign(gap), precision, optimizer=optimizer)
    moved = (w - start) / gap
    assert set(np.unique(moved)) == {0, 1}
    assert abs(moved.mean() - share) < 4 * np.sqrt(share * (1 - share) / moved.size)


def test_stochastic_rounding_depends_on_the_seed_and_step_but_not_the_layout():
    gap = 2.0**-10
    w, _ = rounded(1, gap / 2, steps=2)
    # Two independent draws, so half of the weights have moved just once.
    assert abs(np.mean(w == 1 + gap) - 0.5) < 4 * np.sqrt(0.25 / w.size)
    for options in ({"backend": "host"}, {"target": "mk2"}):
        np.testing.assert_array_equal(rounded(1, gap / 2, steps=2, **options)[0], w)
    assert not np.array_equal(rounded(1, gap / 2, steps=2, seed=1)[0], w)
    np.testing.assert_array_equal(rounded(1, gap / 4, stochastic_rounding=False)[0], 1)


def test_stochastic_rounding_takes_the_compute_cycles_of_a_plain_cast():
    def cycles(size, **options):
        model = linear(np.ones((size, 512), np.float32))
        options = NARROW | {"precision": "fp16", "target": "tiny", "dims": {"n": size}} | options
        return tw.estimate(model, "loss", **options)["cycles"]["compute"]

    # What is left is the making of the step's one key.
    small, large = (cycles(n) - cycles(n, stochastic_rounding=False) for n in (16, 256))
    assert small == large < 1000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss_scale": 0}, "the loss scale is 0"),
        ({"loss_scale": float("nan")}, "the loss scale is nan"),
        ({"loss_scale": "dynamic"}, "must be a number"),
        ({"loss_scale": tw.AutoLossScale(growth_interval=0)}, "growth_interval"),
        ({"optimizer_state": "fp8"}, "not supported"),
        ({"master_weights": False}, "narrower than fp32"),
        ({"stochastic_rounding": True}, "nothing to round"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(tw.Error, match=message):
        session(**options)
