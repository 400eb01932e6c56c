"""Random ops in inference."""

import numpy as np
import pytest
from onnx_models import one_node, parse

import tilewright as tw

NOISE = """g (float[4000] x) => (float[4000] a, float[4000] b) {
    a = RandomNormalLike<mean = 2.0, scale = 3.0>(x) b = RandomUniformLike<low = -1.0>(x) }"""
FEEDS = {"x": np.zeros(4000, np.float32)}


def draws(model, **options):
    session = tw.InferenceSession(model, **options)
    return np.array([session.run(None, FEEDS) for _ in range(2)])


def test_each_run_draws_new_numbers_and_a_seed_repeats_them(tmp_path):
    first = draws(parse(NOISE))
    normal, uniform = first[0]
    assert (normal.mean(), normal.std()) == pytest.approx((2, 3), abs=0.15)
    assert (uniform.min(), uniform.max()) == pytest.approx((-1, 1), abs=0.01)
    assert np.abs(np.corrcoef(first.reshape(4, -1)) - np.eye(4)).max() < 0.06
    np.testing.assert_array_equal(draws(parse(NOISE), target="tiny", threads=1), first)
    np.testing.assert_allclose(draws(parse(NOISE), backend="host"), first, atol=1e-4)
    other = draws(parse(NOISE), seed=2**63)
    assert (other != first).mean() > 0.99
    tw.compile(parse(NOISE), tmp_path / "m.twx")
    np.testing.assert_array_equal(draws(tmp_path / "m.twx", seed=2**63), other)


def test_a_nodes_own_seed_counts_too():
    one, two = (draws(parse(NOISE.replace("<low", f"<seed = {s}.0, low"))) for s in (1, 2))
    assert (one[:, 1] != two[:, 1]).mean() > 0.99


def test_numbers_are_drawn_once_for_all_segments():
    model = parse("""g (float[4000] x) => (float[N] kept, float[4000] all, float[4000] later)
        <float half = {0.5}> {
        all = RandomUniform<shape = [4000]>()
        keep = Less(all, half)
        kept = Compress(all, keep)
        most = ReduceMax(kept) zeros = Mul(x, most) later = RandomUniformLike(zeros)
    }""")
    kept, everything, later = tw.InferenceSession(model).run(None, FEEDS)
    np.testing.assert_array_equal(kept, everything[everything < 0.5])
    assert abs(np.corrcoef(everything, later)[0, 1]) < 0.06


def test_each_trip_and_branch_draws_its_own():
    model = parse("""g (bool c) => (float[3, 8] y) <int64 n = {3}, int64[1] size = {8}> {
        y = Loop(n, "") <body = b (int64 i, bool go) => (bool more, float[8] row) {
            more = Identity(go)
            row = If(c) <then_branch = t () => (float[8] r) { r = RandomUniform<shape = [8]>() },
                else_branch = e () => (float[8] s) { s = ConstantOfShape(size) }>
        }>
    }""")
    (y,) = tw.InferenceSession(model, checked=True).run(None, {"c": True})
    assert len(np.unique(y)) == 24


def test_a_narrow_uniform_stays_below_its_bound():
    model = parse("g () => (float16[N] y) { y = RandomUniform<dtype = 10, shape = [40000]>() }")
    assert 0.99 < tw.InferenceSession(model).run(None, {})[0].max() < 1


def test_multinomial_follows_the_weights():
    shares = np.float32([[0.1, 0, 0.6, 0.3, 0], [0, 0, 0, 0, 1]])
    with np.errstate(divide="ignore"):
        model, feeds = one_node("Multinomial", 22, [np.log(shares) + 90], sample_size=5000)
    (y,) = tw.InferenceSession(model).run(None, feeds)
    counts = np.array([np.bincount(row, minlength=5) for row in y]) / 5000
    assert y.dtype == np.int32
    np.testing.assert_allclose(counts, shares, atol=0.025)
    assert not counts[shares == 0].any()


def test_dropout_in_training_mode_drops():
    model, feeds = one_node("Dropout", 22, [np.ones(4000, "f"), np.float32(0.25), np.array(True)])
    (y,) = tw.InferenceSession(model).run(None, feeds)
    assert (y == 0).mean() == pytest.approx(0.25, abs=0.03)
    assert y.max() == pytest.approx(4 / 3)
