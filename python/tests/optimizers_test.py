"""Each optimizer follows PyTorch's for 20 steps, with a new learning rate midway."""

import numpy as np
import pytest
import torch
from torch import nn, optim

import tilewright as tw
from benchmarks import zoo

STEPS = 20

CASES = [
    (tw.SGD, optim.SGD, {}),
    (tw.SGD, optim.SGD, {"momentum": 0.9, "dampening": 0.2, "weight_decay": 0.01}),
    (tw.SGD, optim.SGD, {"momentum": 0.9, "nesterov": True}),
    (tw.Adam, optim.Adam, {}),
    (tw.Adam, optim.Adam, {"betas": (0.8, 0.9), "weight_decay": 0.1, "amsgrad": True}),
    (tw.AdamW, optim.AdamW, {}),
    (tw.AdaMax, optim.Adamax, {"weight_decay": 0.1}),
    (tw.AdaGrad, optim.Adagrad, {"lr_decay": 0.1, "initial_accumulator_value": 0.5}),
    (tw.RMSProp, optim.RMSprop, {}),
    (tw.RMSProp, optim.RMSprop, {"centered": True, "momentum": 0.5, "alpha": 0.9}),
    (tw.AdaDelta, optim.Adadelta, {"rho": 0.8, "weight_decay": 0.01}),
]


class Lamb(optim.Optimizer):
    """From the paper's algorithm, with the weight's norm capped."""

    def __init__(self, params, lr, weight_decay, max_weight_norm):
        super().__init__(params, {"lr": lr})
        self.decay, self.cap = weight_decay, max_weight_norm

    @torch.no_grad()
    def step(self):
        (group,) = self.param_groups
        for w in group["params"]:
            t, m, v = self.state[w].get("moments", (0, 0, 0))
            t, m, v = t + 1, 0.9 * m + 0.1 * w.grad, 0.999 * v + 0.001 * w.grad**2
            self.state[w]["moments"] = t, m, v
            x = m / (1 - 0.9**t) / ((v / (1 - 0.999**t)).sqrt() + 1e-6) + self.decay * w
            ratio = min(w.norm(), self.cap) / x.norm() if w.norm() > 0 and x.norm() > 0 else 1
            w.sub_(group["lr"] * ratio * x)


def follow(ours, make_theirs, clip=lambda model: None, **options):
    """`ours` and `make_theirs` take a learning rate."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(6, 9), nn.Tanh(), nn.Linear(9, 3))
    nn.init.zeros_(model[2].bias)
    session = tw.TrainingSession(
        zoo.export_for_training(model, {"x": torch.zeros(8, 6)}),
        loss=tw.MeanSquaredError("y", targets="t"),
        optimizer=ours(0.02),
        checked=True,
        **options,
    )
    start = {name: p.detach().numpy().copy() for name, p in model.named_parameters()}
    theirs = make_theirs(model, 0.02)
    for step in range(STEPS):
        if step == STEPS // 2:
            session.set_optimizer(ours(0.005))
            theirs.param_groups[0]["lr"] = 0.005
        x, t = torch.randn(8, 6), torch.randn(8, 3)
        model.zero_grad()
        loss = nn.functional.mse_loss(model(x), t)
        loss.backward()
        clip(model)
        theirs.step()
        assert session.step({"x": x, "t": t})["loss"] == pytest.approx(loss.item(), rel=1e-5)
    assert (session.compilations, session.updates) == (1, STEPS)
    for name, p in model.named_parameters():
        moved = p.detach().numpy() - start[name]
        # To a thousandth of the way that it went, which may be far less than its size.
        atol = 1e-3 * np.abs(moved).max()
        np.testing.assert_allclose(session.weights()[name] - start[name], moved, rtol=0, atol=atol)


@pytest.mark.parametrize(("ours", "theirs", "settings"), CASES)
def test_it_follows_pytorch(ours, theirs, settings):
    follow(
        lambda lr: ours(lr=lr, **settings),
        lambda model, lr: theirs(model.parameters(), lr, **settings),
    )


def test_lamb_follows_its_formula():
    settings = {"weight_decay": 0.05, "max_weight_norm": 1.2}
    follow(
        lambda lr: tw.Lamb(lr=lr, eps=1e-6, **settings),
        lambda model, lr: Lamb(model.parameters(), lr, **settings),
    )


def test_overrides_clip_groups_and_frozen_weights():
    def theirs(model, lr):
        groups = [
            {"params": [model[0].weight, model[2].weight]},
            {"params": [model[2].bias], "lr": 0.2},
        ]
        return optim.SGD(groups, lr, momentum=0.5)

    def clip(model):
        nn.utils.clip_grad_norm_(model[2].parameters(), 0.3)
        nn.utils.clip_grad_norm_([model[0].weight], 0.1)

    follow(
        lambda lr: tw.SGD(
            lr=lr,
            momentum=tw.Const(0.5),
            per_tensor={"2.bias": {"lr": 0.2}},
            clip_norm=[tw.ClipNorm(0.3, ["2.*"]), tw.ClipNorm(0.1, ["0.weight"])],
        ),
        theirs,
        clip,
        frozen="0.b*",
    )
