"""Turns Tenstorrent's tables of matmuls and whole models into estimates to compare with them."""

import functools
from collections.abc import Iterator
from typing import Any, Literal

import tilewright as tw
from benchmarks import llamas, whole_models
from benchmarks.mesh_traffic import Measurement, Row

PRECISIONS: dict[str, Literal["bf16", "bfp8", "bfp4"]] = {
    "bf16": "bf16",
    "bfp8_b": "bfp8",
    "bfp4_b": "bfp4",
}
PASSES = {"LoFi": 1, "HiFi2": 2, "HiFi3": 3, "HiFi4": 4}
# The smallest shows the launch, and the other the rates.
FITTED_SHAPES = ((512, 512, 512), (2048, 2048, 2048))
FITTED_LLAMAS = ("1B", "8B")


def matmuls(rows: list[Row]) -> Iterator[Measurement]:
    """Only those that the vendor tuned, since the planner is free to tune too."""

    def one(row: Row) -> Measurement:
        m, k, n = int(row["m"]), int(row["k"]), int(row["n"])
        remote: Literal["all", "weights"] = "all" if row["in0_memory"] == "dram" else "weights"

        def seconds(target: tw.Target) -> float:
            report = tw.plan_matmul(
                m,
                k,
                n,
                precision=PRECISIONS[row["dtype"]],
                passes=PASSES[row["math_fidelity"]],
                remote=remote,
                target=target,
            )
            return float(report["seconds"]) if report["fits"] else 0

        return Measurement(
            f"{row['dtype']} {row['math_fidelity']}",
            f"{m}x{k}x{n} {row['dtype']} {row['math_fidelity']}, {remote} in DRAM",
            row["board"],
            seconds,
            float(row["time_ns"]) * 1e-9,
            (m, k, n) in FITTED_SHAPES,
        )

    return (one(row) for row in rows if row["preferred"] == "1" and row["config"] == "tuned")


def model_estimate(row: Row, target: tw.Target) -> dict[str, Any]:
    batch = int(row["batch"])
    if row["task"] == "vision":
        model = whole_models.resnet50(training=False)
    else:
        model = whole_models.bert("large", "inference", int(row["context_tokens"]))
    dtype, _, fidelity = row["mode"].partition(" ")
    return tw.estimate(
        model,
        dims={"batch": batch},
        precision=PRECISIONS[dtype],
        passes=PASSES.get(fidelity),
        target=target,
    )


def models(rows: list[Row]) -> Iterator[Measurement]:
    def one(row: Row) -> Measurement:
        return Measurement(
            row["model"],
            f"{row['model']}, batch {row['batch']}",
            row["system"],
            lambda target: 1 / model_estimate(row, target)["runs_per_second"],
            int(row["batch"]) / float(row["items_per_s"]),
            False,
        )

    return (
        one(row)
        for row in rows
        if row["preferred"] == "1"
        and row["system"] == "n150"
        and row["model"].startswith(("ResNet-50", "BERT-Large"))
    )


def llama_rows(rows: list[Row]) -> Iterator[tuple[Row, str]]:
    """The rows that we compare with, each with its key in `llamas.SIZES`."""
    for row in rows:
        size = row["model"].rpartition("-")[2]
        if row["preferred"] == "1" and row["model"].startswith("Llama") and size in llamas.SIZES:
            yield row, size


def _llama_times(rows: list[Row], column: str) -> Iterator[Measurement]:
    def one(row: Row, size: str) -> Measurement:
        def seconds(target: tw.Target) -> float:
            inner = PRECISIONS[row["ff1_ff3_dtype_derived"]]
            report = llamas.estimate(
                size,
                int(row["context_tokens"]),
                target=target,
                chips=int(row["chips"]),
                parallel="tensor",
                weights={"*": "bfp8", "*gate_proj*": inner, "*up_proj*": inner},
                kv_cache=PRECISIONS[row["kv_cache_dtype_derived"]],
            )
            return float(report["first_token_seconds" if column == "ttft_ms" else "seconds"])

        figure = float(row[column])
        return Measurement(
            row["model"],
            f"{row['model']} on {row['system']}, {row['mode']}",
            "n150" if row["chips"] == "1" else "n300",
            seconds,
            figure / 1000 if column == "ttft_ms" else 1 / figure,
            size in FITTED_LLAMAS,
        )

    return (one(row, size) for row, size in llama_rows(rows))


tokens = functools.partial(_llama_times, column="tokens_per_s_per_user")
first_tokens = functools.partial(_llama_times, column="ttft_ms")
