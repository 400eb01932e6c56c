"""More bytes, tiles or bandwidth never stop a model from fitting, and are at most 3% slower.

SEEDS=200 runs a larger sample, and FIRST_SEED starts it elsewhere.
"""

import itertools
import os

import numpy as np
import pytest
from random_models import classifier

import tilewright as tw

FIRST_SEED = int(os.environ.get("FIRST_SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("SEEDS", "16")))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_better_chip_is_no_slower(seed):
    rng = np.random.default_rng(seed)
    model = classifier(rng)
    training = (
        (tw.CrossEntropy("logits"), tw.SGD(lr=0.1, momentum=0.9)) if rng.random() < 0.3 else ()
    )
    preset, tiles = rng.choice(["mk2", "tiny"]), int(rng.integers(4, 40))
    roomy = tw.estimate(model, *training, target=tw.target(preset, tiles=tiles, tile_bytes=1 << 22))
    # From a third of what the model would take, to a third more.
    size = max(32 << 10, int(roomy["memory"]["peak_tile_bytes"] * rng.uniform(0.3, 1.3)) // 64 * 64)
    memory = rng.choice(["auto", "auto", "auto", "on_chip"])

    def estimate(**fields):
        target = tw.target(preset, **{"tiles": tiles, "tile_bytes": size} | fields)
        return tw.estimate(model, *training, target=target, memory=memory)

    base = estimate()
    assert base["fits"] or memory == "on_chip"
    slower = {}
    for field, value in {
        "tile_bytes": int(size * rng.uniform(1.01, 1.3)) // 64 * 64,
        "tiles": tiles + int(rng.integers(1, 5)),
        "exchange_bytes_per_cycle": 8,
        "remote_bytes_per_second": 2e10 * rng.uniform(1.1, 2),
    }.items():
        better = estimate(**{field: value})
        if base["fits"]:
            ratio = (
                base["runs_per_second"] / better["runs_per_second"] if better["fits"] else np.inf
            )
            slower |= {field: round(ratio, 3)} if ratio > 1.03 else {}
    assert not slower


def test_tiles_stand_idle_if_fewer_divide_the_work_better():
    model = classifier(np.random.default_rng(9))
    reports = [tw.estimate(model, target=tw.target("tiny", tiles=tiles)) for tiles in range(16, 24)]
    assert any(report["idle_tiles"] > 0 for report in reports)
    for fewer, more in itertools.pairwise(reports):
        assert more["runs_per_second"] * 1.03 >= fewer["runs_per_second"]
        assert more["tiles"] == fewer["tiles"] + 1
