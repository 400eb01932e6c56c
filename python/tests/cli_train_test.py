"""The train command, and estimate --train."""

import json
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from command import COMMAND
from onnx import numpy_helper
from onnx_models import floats, parse

import tilewright as tw

TRAIN = [COMMAND, "train", "model.onnx", "--data", "data", "--batch", "8", "--target", "tiny"]
ADAM = [*TRAIN, "--optimizer", "adam", "--lr", "0.01"]


def write_model(width):
    model = parse("""g (float[batch, 5] x) => (float[batch, 2] y) <float p = {0.2}, bool on = {1}> {
        a = MatMul(x, w1) b = Dropout(a, p, on) y = MatMul(b, w2) }""")
    for name, shape in (("w1", (5, width)), ("w2", (width, 2))):
        model.graph.initializer.append(numpy_helper.from_array(floats(*shape) / width, name))
    onnx.save(model, "model.onnx")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_model(16)
    Path("data").mkdir()
    np.save("data/x.npy", floats(100, 5))
    np.save("data/labels.npy", (floats(100, 5)[:, 0] > 0).astype(np.uint8))


def run(*arguments, code=0):
    result = subprocess.run(arguments, capture_output=True, text=True, check=False)
    assert result.returncode == code, result.stderr
    return result


def test_it_learns_and_exports():
    result = run(*ADAM, "--loss", "cross-entropy", "--epochs", "8", "--export", "out.onnx")
    losses = [
        float(line.split()[-1]) for line in result.stdout.splitlines() if line.startswith("epoch")
    ]
    assert len(losses) == 8
    assert losses[-1] < losses[0] / 3
    assert result.stderr == ""  # No bar, since it is no terminal.
    run(COMMAND, "run", "out.onnx", "--input", "data/x.npy", "--output", "out")
    assert np.mean(np.load("out/y.npy").argmax(1) == np.load("data/labels.npy")) > 0.9


SCHEDULERS = torch.optim.lr_scheduler


@pytest.mark.parametrize(
    ("schedule", "decay"),
    [
        ("cosine:0.25", lambda optimizer: SCHEDULERS.CosineAnnealingLR(optimizer, 5, 0.25)),
        ("linear", lambda optimizer: SCHEDULERS.LinearLR(optimizer, 1, 0, 5)),
        ("step:2:0.5", lambda optimizer: SCHEDULERS.StepLR(optimizer, 2, 0.5)),
    ],
)
def test_single_tensors_clip_groups_and_schedules_are_as_in_python(schedule, decay):
    # All samples are alike, so that shuffling them changes nothing.
    feeds = {"x": np.tile(floats(1, 5), (8, 1)), "labels": np.ones(8, np.int64)}
    np.savez("same.npz", **feeds)
    flags = "--lr 0.1 --set lr@w2=0.4 --set momentum=const:0.5 --set weight_decay@w1=const:0.1"
    flags += " --clip-norm w1=0.01 --clip-norm *2=const:0.02 --epochs 8 --warmup 3"
    train = [word if word != "data" else "same.npz" for word in TRAIN]
    run(*train, *flags.split(), "--lr-schedule", schedule, "--export", "out.onnx")

    def optimizer(share):
        return tw.SGD(
            lr=0.1 * share,
            momentum=tw.Const(0.5),
            per_tensor={"w2": {"lr": 0.4 * share}, "w1": {"weight_decay": tw.Const(0.1)}},
            clip_norm=[tw.ClipNorm(0.01, "w1"), tw.ClipNorm(tw.Const(0.02), "*2")],
        )

    session = tw.TrainingSession("model.onnx", tw.CrossEntropy("y"), optimizer(1), target="tiny")
    shares = torch.optim.SGD([torch.zeros(1)], lr=1)
    warm_up = SCHEDULERS.LinearLR(shares, 1 / 3, 1, 2)
    scheduler = SCHEDULERS.SequentialLR(shares, [warm_up, decay(shares)], [3])
    for _ in range(8):
        session.set_optimizer(optimizer(scheduler.get_last_lr()[0]))
        session.step(feeds)
        shares.step()
        scheduler.step()
    exported = {x.name: numpy_helper.to_array(x) for x in onnx.load("out.onnx").graph.initializer}
    for name, weight in session.weights().items():
        np.testing.assert_allclose(exported[name], weight, rtol=0, atol=1e-7)


def test_ctrl_c_saves_and_a_resumed_run_is_bit_identical():
    arguments = [*ADAM, "--checkpoint", "stopped", "--resume", "--epochs"]
    with subprocess.Popen(
        [*arguments, "1000000"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate()
    assert process.returncode == 1
    updates = int(errors.split("interrupted after update ")[1].split(",")[0])
    epochs = str(updates // 12 + 2)
    assert f"Resuming after update {updates}" in run(*arguments, epochs).stderr
    run(*ADAM, "--checkpoint", "whole", "--epochs", epochs)
    assert Path("stopped").read_bytes() == Path("whole").read_bytes()


def test_a_kill_while_saving_leaves_the_last_checkpoint_whole():
    write_model(20000)
    arguments = [*ADAM, "--checkpoint", "saves/run", "--checkpoint-every", "1", "--resume"]
    run(*arguments)
    caught = 0
    while caught < 3:
        with subprocess.Popen(
            [*arguments, "--epochs", "100000"], stdout=subprocess.DEVNULL
        ) as process:
            while len(list(Path("saves").iterdir())) < 2 + caught:
                assert process.poll() is None
                time.sleep(0.0001)
            process.kill()
        # A temporary file that is left shows that the kill came within a save.
        caught = len(list(Path("saves").iterdir())) - 1
        assert "Resuming after update" in run(*arguments).stderr


def test_resuming_with_another_batch_size_goes_on_by_the_samples_seen():
    run(*ADAM, "--checkpoint", "run", "--epochs", "2")
    larger = [argument if argument != "8" else "48" for argument in ADAM]
    lines = run(*larger, "--checkpoint", "run", "--epochs", "4", "--resume").stdout.splitlines()
    assert [line.split()[1] for line in lines if line.startswith("epoch")] == ["3/4", "4/4"]


def test_a_bad_label_is_found_before_the_first_step():
    np.save("data/labels.npy", np.where(np.arange(100) == 77, 2, 0))
    result = run(*TRAIN, "--checkpoint", "run", "--checkpoint-every", "1", code=1)
    assert "element 77 of the labels" in result.stderr
    assert not Path("run").exists()


def test_estimate_needs_no_data():
    estimate = [COMMAND, "estimate", "model.onnx", "--dim", "batch=8", "--json", "--train"]
    sgd, adam = (json.loads(run(*estimate, *more).stdout) for more in ([], ["--optimizer", "adam"]))
    assert sgd["macs"] == adam["macs"] == 8 * 16 * (2 * 5 + 3 * 2)
    assert sgd["cycles"]["total"] < adam["cycles"]["total"]
    assert "--train" in run(*estimate[:-1], "--optimizer", "adam", code=2).stderr


@pytest.mark.parametrize(
    ("more", "code", "message"),
    [
        (["--optimizer", "adan"], 1, 'Did you mean "adam"'),
        (["--set", "momentun=0.9"], 1, 'Did you mean "momentum"'),
        (["--set", "momentum"], 2, "expected NAME[@WEIGHT]=[const:]X"),
        (["--set", "lr@w3=0.1"], 1, "not a trainable tensor"),
        (["--clip-norm", "w1,=1"], 2, "expected [GLOB"),
        (["--lr-schedule", "poly"], 2, "expected constant"),
        (["--lr-schedule", "cosine", "--set", "lr=const:0.1"], 1, "that is constant"),
        (["--labels", "answers"], 1, "answers.npy"),
        (["--accumulation", "13"], 1, "a step takes 13 x 8 samples, but the data has 100"),
        (["--checkpoint", "model.onnx"], 1, "a file of its own"),
        (["--checkpoint", "notes"], 1, "exists. Give --resume"),
        (["--checkpoint", "notes", "--resume"], 1, "checkpoint"),
        (["--checkpoint", ""], 2, "the path is empty"),
        (["--accumulation", "0"], 2, "not in range [1"),
        (["--export", "data/labels.npy"], 1, "a file of its own"),
        (["--checkpoint", "run", "--export", "./run"], 1, "a file of its own"),
        (["--export", "data"], 1, "Is a directory"),
        (["--resume"], 2, "--checkpoint"),
        (["--lr", "1e30"], 1, "at step"),
    ],
)
def test_an_error_names_its_cause(more, code, message):
    Path("notes").write_text("not a checkpoint")
    assert message in run(*TRAIN, *more, code=code).stderr


def test_a_result_that_cannot_be_written_is_refused_before_training():
    result = run(*TRAIN, "--export", "model.onnx/trained.onnx", code=1)
    assert "Not a directory" in result.stderr
    assert result.stdout == ""
