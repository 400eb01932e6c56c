"""Fine-tunes pretrained DistilBERT with LoRA on the simulator, beside the same run in PyTorch."""

import argparse
import copy
import itertools
from typing import Any

import torch
import transformers
from torch import nn
from torch.utils.data import DataLoader

import tilewright as tw

THINGS = ["film", "meal", "hotel", "concert", "book"]
# Label 0 is for a complaint, and 1 for praise.
TRAINING_WORDS = [["awful", "dull", "terrible", "bad"], ["wonderful", "great", "superb", "good"]]
HELD_OUT_WORDS = [["horrible", "boring"], ["excellent", "lovely"]]


class LoRA(nn.Module):  # type: ignore[misc]
    """A frozen linear layer, plus a product of two thin matrices that trains."""

    def __init__(self, frozen: nn.Linear, rank: int) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = nn.Linear(frozen.in_features, rank, bias=False)
        self.up = nn.Linear(rank, frozen.out_features, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.frozen(x) + self.up(self.down(x))


def adapted_model(name: str, rank: int) -> nn.Module:
    # With no dropout, both runs can be compared step by step.
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        name, dropout=0.0, attention_dropout=0.0, seq_classif_dropout=0.0
    )
    model.distilbert.requires_grad_(False)
    for layer in model.distilbert.transformer.layer:
        layer.attention.q_lin = LoRA(layer.attention.q_lin, rank)
        layer.attention.v_lin = LoRA(layer.attention.v_lin, rank)
    return model.train()


def loader(tokenizer: Any, words: list[list[str]], batch: int) -> DataLoader:
    def collate(samples: list[tuple[str, int]]) -> dict[str, torch.Tensor]:
        texts, labels = zip(*samples, strict=True)
        tokens = tokenizer(list(texts), padding="max_length", max_length=10, return_tensors="pt")
        return {
            "input_ids": tokens["input_ids"],
            "attention_mask": tokens["attention_mask"],
            "labels": torch.tensor(labels),
        }

    samples = [
        (f"The {thing} was {word}.", label)
        for label, own in enumerate(words)
        for thing, word in itertools.product(THINGS, own)
    ]
    return DataLoader(samples, batch_size=batch, shuffle=True, collate_fn=collate)


def optimizer_for(model: nn.Module, steps: int) -> tuple[Any, Any]:
    adapters = [x for x in model.distilbert.parameters() if x.requires_grad]
    head = [*model.pre_classifier.parameters(), *model.classifier.parameters()]
    optimizer = torch.optim.AdamW([{"params": adapters, "lr": 2e-3}, {"params": head}], lr=5e-4)
    return optimizer, transformers.get_linear_schedule_with_warmup(optimizer, 2, steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", default="distilbert/distilbert-base-uncased", help="a hub's name, or a folder"
    )
    parser.add_argument("--target", default="mk2")
    parser.add_argument("--epochs", type=int, default=4)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
    model = adapted_model(arguments.model, rank=8)
    twin = copy.deepcopy(model)
    data = loader(tokenizer, TRAINING_WORDS, batch=16)  # Each epoch ends with a batch of 8.
    steps = arguments.epochs * len(data)

    optimizer, scheduler = optimizer_for(model, steps)
    session = tw.TrainingSession(
        model,
        example=next(iter(data)),
        loss="loss",
        optimizer=optimizer,
        scheduler=scheduler,
        target=arguments.target,
    )
    twin_optimizer, twin_scheduler = optimizer_for(twin, steps)
    print("Step  Tilewright   PyTorch")
    for step, batch in enumerate(batch for _ in range(arguments.epochs) for batch in data):
        loss = twin(**batch).loss
        twin_optimizer.zero_grad()
        loss.backward()
        twin_optimizer.step()
        twin_scheduler.step()
        print(f"{step + 1:4}  {session.step(batch)['loss']:10.6f}  {loss.item():8.6f}", flush=True)

    held_out = next(iter(loader(tokenizer, HELD_OUT_WORDS, batch=20)))
    guesses = session.evaluate(held_out)["logits"].argmax(1)
    print(f"Right on {(guesses == held_out['labels'].numpy()).sum()} of 20 with unseen words")
    session.copy_to(model)
    ours, theirs = model.state_dict(), twin.state_dict()
    worst = max((ours[name] - theirs[name]).abs().max().item() for name in ours)
    print(f"The weights are within {worst:.1e} of PyTorch's")
    print(f"The last step took {session.report()['seconds'] * 1e3:.2f} ms on {arguments.target}")


if __name__ == "__main__":
    main()
