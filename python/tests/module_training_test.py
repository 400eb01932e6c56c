"""Training a torch.nn.Module leaves the state_dict that PyTorch's own training does."""

import numpy as np
import onnxruntime
import pytest
import torch
import transformers
from modules import Small, assert_close, images, train_both
from torch import nn, optim

import tilewright as tw


def batches(*sizes):
    return [
        {"images": images(size, seed), "labels": torch.arange(size) % 3}
        for seed, size in enumerate(sizes)
    ]


def sgd(module):
    return optim.SGD(module.parameters(), lr=0.1, momentum=0.9, weight_decay=0.1)


def test_groups_a_scheduler_and_a_short_last_batch(tmp_path):
    def groups(module):
        features = {"params": module.features.parameters(), "weight_decay": 0}
        return optim.AdamW([features, {"params": module.head.parameters(), "eps": 1e-3}])

    def one_cycle(optimizer):
        return optim.lr_scheduler.OneCycleLR(optimizer, [0.01, 0.05], total_steps=8)

    module = Small()
    session, twin = train_both(module, batches(4, 4, 3, 4, 3), groups, one_cycle, clip_norm=0.5)
    assert session.compilations == 2
    assert module.features[1].num_batches_tracked == 5

    [batch] = batches(7)
    result = session.evaluate(batch)
    expected = twin.eval()(batch["images"])
    assert_close(torch.from_numpy(result["output"]), expected, 1e-4)
    loss = nn.functional.cross_entropy(expected, batch["labels"])
    assert result["loss"] == pytest.approx(loss.item(), 1e-4)
    session.export_onnx(tmp_path / "trained.onnx")
    runtime = onnxruntime.InferenceSession(tmp_path / "trained.onnx")
    [output] = runtime.run(None, {"images": batch["images"].numpy()})
    assert_close(torch.from_numpy(output), expected, 1e-4)

    session.save_checkpoint(tmp_path / "run.ckpt")
    session.step(batches(4)[0])
    assert session.evaluate(batch)["loss"] != result["loss"]
    session.load_checkpoint(tmp_path / "run.ckpt")
    assert session.evaluate(batch)["loss"] == result["loss"]
    assert session.weights()["features.1.num_batches_tracked"] == 5


class Knowing(nn.Module):
    """All that an ONNX file would forget."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embedding = nn.Embedding(5, 4, padding_idx=0)
        self.decoder = nn.Linear(4, 5, bias=False)
        self.decoder.weight = self.embedding.weight
        self.temperature = nn.Parameter(torch.tensor(1.5))
        self.frozen = nn.Linear(4, 4).requires_grad_(False)
        self.detached, self.teacher, self.unused = (nn.Linear(4, 4) for _ in range(3))
        self.ones, self.equal_ones = nn.Parameter(torch.ones(4)), nn.Parameter(torch.ones(4))
        self.fixed_norm = nn.BatchNorm1d(4).eval()
        self.cumulative = nn.BatchNorm1d(4, momentum=None, affine=False)
        self.instance = nn.InstanceNorm1d(3, track_running_stats=True)
        self.register_buffer("offset", torch.randn(4))
        self.register_buffer("average", torch.zeros(4))
        self.register_buffer("replaced", torch.zeros(4))
        self.register_buffer("last", torch.zeros(4))
        self.register_buffer("calls", torch.tensor(0))

    def forward(self, ids):
        rows = self.embedding(ids)
        x = (rows + self.instance(rows + self.offset))[:, 1:].sum(1) * self.ones + self.equal_ones
        with torch.no_grad():
            taught = self.teacher(x)
            self.average.lerp_(x.mean(0), 0.5)
        self.replaced = self.replaced + x.detach().amax(0)
        self.calls += 1
        self.last.copy_(x[0].detach())
        x = self.frozen(x) + self.detached(x).detach() * x + taught + self.average + x.data.sin()
        x = x + (x.round() - x).detach() + self.fixed_norm(x) + self.cumulative(x)
        return self.decoder(x.tanh()) / self.temperature


def test_training_keeps_what_pytorch_knows():
    module = Knowing()
    ids = torch.randint(5, (3, 6, 3), generator=torch.Generator().manual_seed(1))
    train_both(module, [{"ids": one, "labels": one[:, 0]} for one in ids], sgd)
    assert module.decoder.weight is module.embedding.weight
    assert module.training
    assert not module.fixed_norm.training


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (optim.Adam, {"amsgrad": True, "lr": torch.tensor(0.01), "eps": 1e-4}),
        (optim.RMSprop, {"centered": True, "momentum": 0.5, "eps": 1e-4}),
        (optim.Adagrad, {"lr_decay": 0.1, "eps": 1e-4}),
    ],
)
def test_only_the_optimizers_parameters_train(kind, settings):
    train_both(Small(), batches(4, 4, 4), lambda module: kind(module.head.parameters(), **settings))


def test_adagrad_starts_every_group_as_its_constructor_says():
    def optimizer(module):
        group = {"params": module.head.parameters(), "initial_accumulator_value": 3.0}
        return optim.Adagrad([group], initial_accumulator_value=0.1)

    train_both(Small(), batches(4, 4), optimizer)


def test_replicas_and_accumulation_count_batches_as_pytorch_would():
    session = tw.TrainingSession(
        module := Small(),
        tw.CrossEntropy("logits"),
        tw.SGD(lr=0.1),
        example=images(2),
        target="tiny",
        replicas=2,
        accumulation=3,
        precision="bf16",
    )
    session.step(batches(12)[0])
    session.copy_to(module)
    assert module.features[1].num_batches_tracked == 3


def test_a_transformer_computes_its_own_loss_and_drops_out_only_in_training():
    def session(**rates):
        torch.manual_seed(0)
        sizes = {"vocab_size": 50, "dim": 16, "n_layers": 1, "n_heads": 2, "hidden_dim": 8}
        config = transformers.DistilBertConfig(**sizes, dropout=0, seq_classif_dropout=0, **rates)
        module = transformers.DistilBertForSequenceClassification(config).train()
        for weight in module.parameters():
            nn.init.normal_(weight, std=0.5)
        return module, tw.TrainingSession(module, "loss", tw.SGD(lr=0.0), example=feeds)

    feeds = {"input_ids": torch.arange(12).view(2, 6), "labels": torch.tensor([0, 1])}
    module, dropping = session(attention_dropout=0.5)
    expected = module.eval()(**feeds).loss.item()
    assert dropping.evaluate(feeds)["loss"] == pytest.approx(expected, 1e-5)
    unlabelled = dropping.evaluate({"input_ids": feeds["input_ids"]})
    assert_close(torch.from_numpy(unlabelled["logits"]), module(feeds["input_ids"]).logits)
    assert len({dropping.step(feeds)["loss"] for _ in range(3)}) == 3
    assert session(attention_dropout=0)[1].step(feeds)["loss"] == pytest.approx(expected, 1e-5)


class Rounds(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.round()

    @staticmethod
    def backward(_, gradient):
        return gradient


class Joins(Rounds):
    @staticmethod
    def forward(_, x):
        return torch.cat([x])


class Formula(nn.Module):
    def __init__(self, formula):
        super().__init__()
        self.weight, self.formula = nn.Parameter(torch.ones(3)), formula

    def forward(self, x):
        return self.formula(x, self.weight)


def edited_without_gradient(x, w):
    y = x * w
    with torch.no_grad():
        target = y.clone()
        target[:, 0].mul_(3)
        torch.add(nn.functional.relu(target, inplace=True), 1, out=target)
        y += 0.5
    z = y + target
    z.data.clamp_(-1, 2)
    signs = z + 0.1
    signs.data = signs.data.sign()
    return signs * z * torch.tensor(y)


def losses(x, w):
    functional, y = nn.functional, x * w
    labels, weight = torch.tensor([2, -100, 0, 1]), torch.tensor([1.0, 2, 3])
    pooled = functional.avg_pool2d(y[None], (2,), padding=1, divisor_override=3)
    return y + (
        functional.cross_entropy(y, labels, weight, label_smoothing=0.2)
        + functional.cross_entropy(y, x.softmax(1), weight, label_smoothing=0.1, reduction="sum")
        + functional.binary_cross_entropy_with_logits(y * 200, (x > 0).float(), pos_weight=weight)
        + functional.logsigmoid(y * 200).mean() / 100
        + pooled.mean()
    )


@pytest.mark.filterwarnings("ignore:To copy construct")
@pytest.mark.parametrize("formula", [edited_without_gradient, losses])
def test_what_the_exporter_gets_wrong_is_as_in_pytorch(formula):
    x = torch.randn(4, 3, generator=torch.Generator().manual_seed(0))
    module = Formula(formula)
    assert_close(tw.InferenceSession(module, example=x)(x), formula(x, module.weight))
    train_both(module, [{"x": x, "labels": torch.tensor([0, 1, 2, 0])}] * 2, sgd)


def test_a_resumed_session_brings_its_scheduler_along(tmp_path):
    def session():
        optimizer = sgd(module := Small())
        scheduler = optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
        how = {"example": images(4), "scheduler": scheduler, "target": "tiny"}
        return tw.TrainingSession(module, nn.CrossEntropyLoss(), optimizer, **how)

    first, resumed = session(), session()
    for batch in batches(4, 4):
        first.step(batch)
    first.save_checkpoint(tmp_path / "run.ckpt")
    resumed.load_checkpoint(tmp_path / "run.ckpt")
    for one in (first, resumed):
        one.step(batches(4)[0])
    np.testing.assert_equal(first.weights(), resumed.weights())


def test_what_would_train_differently_is_refused():
    def create(module, loss=None, optimizer=None, **options):
        loss, optimizer = loss or nn.MSELoss(), optimizer or sgd(module)
        return tw.TrainingSession(module, loss, optimizer, example=torch.ones(2, 3), **options)

    plain, hooked = Formula(torch.mul), Formula(torch.mul)
    hooked.weight.register_hook(torch.zeros_like)
    watched = Formula(torch.mul)
    watched.register_backward_hook(lambda *_: None)

    def bag(x, w):
        return x + nn.functional.embedding_bag(x.long(), w[:, None], scale_grad_by_freq=True)

    for cause, arguments in {
        "autograd.Function": [Formula(lambda x, w: Rounds.apply(x * w))],
        "whose backward": [Formula(lambda x, w: Joins.apply(x * w))],
        "a backward hook": [watched],
        "scale_grad_by_freq": [Formula(bag)],
        'changes the parameter "weight"': [Formula(lambda x, w: x * w.data.clamp_(0, 1) * w)],
        "a hook on its gradient": [hooked],
        "Compute it in the module": [plain, nn.CrossEntropyLoss(label_smoothing=0.1)],
        "LBFGS is none of": [plain, None, optim.LBFGS(plain.parameters())],
        "none of this module's": [plain, None, sgd(Small())],
    }.items():
        with pytest.raises(tw.Error, match=cause):
            create(*arguments)
    session = create(frozen_later := Formula(torch.mul))
    frozen_later.requires_grad_(False)
    with pytest.raises(tw.Error, match="requires_grad of 'weight' has changed"):
        session.step({"x": torch.ones(2, 3), "targets": torch.ones(2, 3)})
    other = nn.Linear(3, 2)
    before = other.weight.clone()
    with pytest.raises(tw.Error, match=r"is \[2, 3\], not \[3\]"):
        create(plain).copy_to(other)
    np.testing.assert_array_equal(other.weight.detach(), before.detach())
