"""The compile cache."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import tilewright
from onnx_models import awkward_model, floats
from small_training import assert_same_state, data, session

import tilewright as tw

CACHE = Path("the cäche")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(model=None, batch=2, **options):
    """The output, and the report."""
    options = {"target": "tiny", "cache": CACHE} | options
    one = tw.InferenceSession(model or awkward_model(), **options)
    return one.run(None, {"x": floats(batch, 64)})[0], one.report()


def is_hit(**options):
    return run(**options)[1]["from_cache"]


@pytest.mark.parametrize("options", [{}, {"chips": 2}, {"precision": "fp16"}])
def test_a_hit_gives_the_same_bits_and_report(options):
    (y, first), (again, second) = run(**options), run(threads=1, checked=True, **options)
    assert (first.pop("from_cache"), second.pop("from_cache")) == (False, True)
    assert first | {"compile_seconds": 0} == second | {"compile_seconds": 0}
    np.testing.assert_array_equal(y, again)


def test_each_change_misses():
    changed = awkward_model()
    weights = changed.graph.initializer[0]
    weights.raw_data = weights.raw_data[:-1] + b"\x3f"
    target = tw.target("tiny", sync_cycles=7)
    for options in [{}, {"model": changed}, {"batch": 3}, {"target": target}, {"partials": "fp16"}]:
        assert not is_hit(**options)
        assert is_hit(**options)


@pytest.mark.parametrize("options", [{}, {"chips": 4, "replicas": 2, "accumulation": 2}])
def test_training_hits_unless_a_constant_of_the_optimizer_changes(options):
    def trained(lr, momentum):
        optimizer = tw.SGD(lr=lr, momentum=tw.Const(momentum))
        one = session(optimizer=optimizer, cache=CACHE, **options)
        one.step(data(8))
        return one

    first, second = trained(0.1, 0.9), trained(0.1, 0.9)
    assert_same_state(first, second)
    sessions = [first, second, trained(0.2, 0.9), trained(0.1, 0.8)]
    assert [one.report()["from_cache"] for one in sessions] == [False, True, True, False]


def test_a_damaged_entry_is_rebuilt():
    run(batch=3)
    [other] = CACHE.iterdir()
    y, _ = run()
    [entry] = set(CACHE.iterdir()) - {other}
    good = entry.read_bytes()
    for damage in [b"", good[:-9], good[:99] + b"?" * 9 + good[108:], other.read_bytes()]:
        entry.write_bytes(damage)
        again, report = run()
        assert not report["from_cache"]
        np.testing.assert_array_equal(y, again)
        assert entry.read_bytes() == good


def test_it_keeps_what_was_used_last_and_touches_nothing_else():
    run(batch=4)
    [entry] = CACHE.iterdir()
    bound = {"cache_bytes": entry.stat().st_size * 5 // 2}
    for name in ("notes.twcache", ".tmp-tilewright-abandoned"):
        (CACHE / name).write_bytes(b"x" * 100000)
        os.utime(CACHE / name, (0, 0))
    hits = [is_hit(batch=batch, **bound) for batch in (5, 4, 6, 4, 5)]
    assert hits == [False, True, False, True, False]
    assert len(list(CACHE.iterdir())) == 3
    run(batch=7, cache_bytes=0)
    assert list(CACHE.iterdir()) == [CACHE / "notes.twcache"]


def test_a_session_keeps_its_folder(monkeypatch):
    one = tw.InferenceSession(awkward_model(), target="tiny", cache=CACHE)
    Path("other").mkdir()
    monkeypatch.chdir("other")
    one.run(None, {"x": floats(2, 64)})
    assert len(list((".." / CACHE).iterdir())) == 1


def test_a_cache_that_cannot_be_written_is_a_warning():
    CACHE.write_text("a file")
    assert "not cached: cannot write" in run()[1]["warnings"][0]
    assert "the cache holds 10" in run(cache="small", cache_bytes=10)[1]["warnings"][0]


def test_processes_share_one_while_it_evicts():
    onnx.save(awkward_model(), "model.onnx")
    environment = os.environ | {"TILEWRIGHT_COMPILE_CACHE": str(CACHE)}

    def check(i):
        flags = ["--target", "tiny", "--dim", f"batch={1 + i % 3}", "--cache-bytes", "12KiB"]
        result = tilewright("run", "model.onnx", "--check", "--json", *flags, env=environment)
        return json.loads(result.stdout)

    with ThreadPoolExecutor(6) as pool:
        assert not any(report["warnings"] for report in pool.map(check, range(30)))
    assert 0 < sum(path.stat().st_size for path in CACHE.iterdir()) <= 12 << 10
    assert [check(0)["from_cache"] for _ in range(2)][1]
