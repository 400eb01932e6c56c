"""Compares our cycles with published tables, and prints the signed error by family.

The tables are other people's, so they are not in this repository. docs/timing.md says where they
come from and what their columns are.
"""

import argparse
import contextlib
import csv
import json
import re
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

import tilewright as tw
from benchmarks import mesh_layers, mesh_traffic, whole_models
from benchmarks.validation_page import Point, to_page

Row = dict[str, str]
Table = tuple[Path, list[str], list[Row]]
Planner = Callable[..., dict[str, Any]]

PRECISIONS: dict[str, Literal["fp16", "fp32"]] = {"half": "fp16", "float": "fp32"}
FITTED_LAYERS = {"resnet50 on mk2", "mobilenet on mk2", "fc on mk2"}


@dataclass
class Case:
    family: str
    name: str
    target: str
    plan: Planner
    cycles: float  # As published.
    is_fitted: bool  # Whether a figure of the targets was fitted to it.


@dataclass
class Study:
    """How to compare, and the rows so far that were measured on hardware."""

    fields: dict[str, Any]  # Of the targets, to change.
    verbose: bool
    points: list[Point] = field(default_factory=list)

    def target(self, name: str) -> tw.Target:
        return tw.target(name, **self.fields)


def kernel_case(row: Row) -> Case:
    rows, k, n = int(row["rows"]), int(row["k"]), int(row["n"])

    def plan(target: tw.Target) -> dict[str, Any]:
        return tw.plan_matmul(
            rows,
            k,
            n,
            precision=PRECISIONS[row["data_type"]],
            partials=PRECISIONS[row["partials_type"]],
            plans={"forward": "matrix"},
            target=target,
        )

    return Case(
        "one tile", f"{rows} rows", "bow", plan, float(row["cycles_per_tile_derived"]), True
    )


def hardware_case(row: Row) -> Case:
    m, k, n = int(row["m"]), int(row["k"]), int(row["n"])
    precision = PRECISIONS[row["data_type"]]
    seconds = 2 * m * k * n / (float(row["tflops_read_from_figure"]) * 1e12)
    plan = partial(tw.plan_matmul, m, k, n, precision=precision, partials=precision)
    return Case(
        precision,
        f"{m}x{k}x{n}",
        "bow",
        plan,
        seconds * tw.target("bow").clock_hz,
        precision == "fp16",
    )


def held_case(row: Row) -> Case:
    """The same, but with the matrix unit holding the [m,k] operand, as the hardware's did."""
    case = hardware_case(row)
    if int(row["n"]) < int(row["m"]):
        case.plan = partial(case.plan, plans={"forward": "matrix swap auto"})
    return case


def poplibs_case(row: Row) -> Case:
    def sizes(*columns: str) -> list[int]:
        return [int(row[column]) for column in columns]

    groups = int(row["groups"])
    plan: Planner
    if row["kind"] == "matmul":
        m, k, n = sizes("m", "k", "n")
        plan = partial(tw.plan_matmul, m, k, n)
    else:
        plan = partial(
            tw.plan_conv,
            batch=int(row["batch"]),
            in_channels=int(row["in_channels_per_group"]) * groups,
            out_channels=int(row["out_channels_per_group"]) * groups,
            field=sizes("field_h", "field_w"),
            kernel=sizes("kernel_h", "kernel_w"),
            stride=sizes("stride_h", "stride_w"),
            pads=sizes("pad_top", "pad_left", "pad_bottom", "pad_right"),
        )
    plan = partial(
        plan,
        groups=groups,
        training=row["phase"] == "all",
        precision=PRECISIONS[row["data_type"]],
        partials=PRECISIONS[row["partials_type"]],
    )
    family = f"{re.split('_', row['name'])[0]} on {row['target']}"
    return Case(
        family, row["name"], row["target"], plan, float(row["cycles"]), family in FITTED_LAYERS
    )


# Each table is known by a column that only it has.
TABLES = [
    ("cycles_per_tile_derived", "Matrix kernel, hardware", kernel_case),
    ("tflops_read_from_figure", "Matmuls, hardware", hardware_case),
    ("tflops_read_from_figure", "The same, larger one held", held_case),
    ("fraction_of_peak", "Layers, PopLibs' model", poplibs_case),
]


MODELS_COLUMN = "host_io"

# Likewise for mesh chips. The traces need a second table, which lists their reads.
TRACES_COLUMN = "duration_cycles_derived"
READS_COLUMN = "issue_cycle_derived"
TRAFFIC_TABLES = {
    "transaction_bytes": ("Network", mesh_traffic.network),
    "bytes_per_worker": ("DRAM", mesh_traffic.dram),
    "hop_latency_ns": ("Ethernet", mesh_traffic.ethernet),
}
MESH_TABLES = TRAFFIC_TABLES | {
    "math_fidelity": ("Tuned matmuls", mesh_layers.matmuls),
    "data_parallel": ("Whole models", mesh_layers.models),
    "tokens_per_s_per_user": ("Language models, a token", mesh_layers.tokens),
    "ttft_ms": ("Language models, the first token", mesh_layers.first_tokens),
}


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} has a row that can't be read: {error}") from None


def read_tables(paths: list[Path]) -> Iterator[Table]:
    """Each table's columns and rows. A folder's other files are passed over."""
    columns = {
        MODELS_COLUMN,
        TRACES_COLUMN,
        READS_COLUMN,
        *MESH_TABLES,
        *(table[0] for table in TABLES),
    }
    for given in paths:
        for path in sorted(given.glob("*.csv")) or [given]:
            with path.open(encoding="utf-8-sig", newline="") as file:
                reader = csv.DictReader(file)
                rows = list(reader)
            if columns & set(reader.fieldnames or []):
                yield path, list(reader.fieldnames or []), rows
            elif path == given:
                raise ValueError(f"{path} is none of the tables that docs/timing.md describes")


def describe(name: str, errors: list[float]) -> str:
    sizes = np.abs(errors)
    return (
        f"  {name:<48}{len(errors):>5}{statistics.median(errors):>+9.1%}"
        f"{np.median(sizes):>9.1%}{np.percentile(sizes, 90):>9.1%}{sizes.max():>9.1%}"
    )


def summarise(title: str, errors: list[tuple[str, bool, float]]) -> None:
    """Takes each row's family, whether it was fitted, and its error."""
    groups = defaultdict(list)
    for family, is_fitted, error in errors:
        groups[f"{family}, fitted" if is_fitted else family].append(error)
    for name, wanted in (("all that were fitted", True), ("all that were never fitted", False)):
        groups[name] = [error for _, is_fitted, error in errors if is_fitted == wanted]
    print(f"{title:<50}{'Rows':>5}{'Signed':>9}{'Absolute':>9}{'90th':>9}{'Worst':>9}")
    for name, group in groups.items():
        if group:
            print(describe(name, group), flush=True)


def compare_layers(title: str, cases: list[Case], study: Study) -> list[float]:
    """Returns the errors of the planner's own estimates."""
    errors, planner_errors = [], []
    for case in cases:
        report = case.plan(target=study.target(case.target))
        error = report["cycles"]["total"] / case.cycles - 1
        marked = ", marked unconfirmed" if any(p["note"] for p in report["plans"]) else ""
        errors.append((case.family + marked, case.is_fitted, error))
        if title.endswith("hardware"):
            seconds = case.cycles / study.target(case.target).clock_hz
            study.points.append(
                Point(
                    case.target,
                    title.split(",")[0],
                    case.name,
                    seconds * (1 + error),
                    seconds,
                    case.is_fitted,
                )
            )
        planner_errors += [p["estimated_cycles"] / p["cycles"] - 1 for p in report["plans"]]
        if study.verbose:
            print(f"    {case.name} on {case.target}: {error:+.1%} of {case.cycles:.0f}")
            for p in report["plans"]:
                print(f"      {p['cycles']} (planned {p['estimated_cycles']}): {p['plan']}")
    summarise(f"{title}, in cycles", errors)
    return planner_errors


def compare_models(title: str, runs: list[whole_models.Run], study: Study) -> None:
    errors = []
    # For each family, the largest batch that fits the hardware, and that fits for us.
    largest: dict[str, list[int]] = defaultdict(lambda: [0, 0])
    too_large: dict[str, int] = {}
    for run in runs:
        if run.items_per_second is None and run.items >= too_large.get(run.family, sys.maxsize):
            continue
        report = run.estimate(target=study.target(run.target))
        if not report["fits"]:
            too_large[run.family] = run.items
        for i, fits in enumerate((run.items_per_second is not None, report["fits"])):
            largest[run.family][i] = max(largest[run.family][i], run.items * fits)
        if run.items_per_second is None:
            continue
        error = run.rate(report) / run.items_per_second - 1 if report["fits"] else -1
        errors.append((run.family, run.is_fitted, error))
        seconds = run.items / run.items_per_second
        ours = seconds / (1 + error) if report["fits"] else 0
        study.points.append(Point(run.target, title, run.name, ours, seconds, run.is_fitted))
        if study.verbose:
            print(f"    {run.name}: {error:+.1%} of {run.items_per_second:.0f}", flush=True)
    summarise(f"{title}, in items a second", errors)
    for family in dict.fromkeys(run.family for run in runs if run.items_per_second is None):
        theirs, ours = largest[family]
        print(f"  {family}: the largest batch that fits is {ours}, and on hardware {theirs}")


def compare_times(
    title: str, rows: list[mesh_traffic.Measurement], study: Study
) -> list[tuple[str, bool, float]]:
    errors = []
    for row in rows:
        error = row.seconds(study.target(row.target)) / row.measured - 1
        errors.append((row.family, row.is_fitted, error))
        study.points.append(
            Point(
                row.target, title, row.name, row.measured * (1 + error), row.measured, row.is_fitted
            )
        )
        if study.verbose:
            print(f"    {row.name}: {error:+.1%} of {row.measured * 1e6:.2f} us", flush=True)
    summarise(f"{title}, in time", errors)
    return errors


def compare_meshes(tables: list[Table], study: Study) -> None:
    by_column = {column: (path, rows) for path, columns, rows in tables for column in columns}
    kinds = dict(MESH_TABLES)
    if READS_COLUMN in by_column:
        reads = by_column[READS_COLUMN][1]
        kinds[TRACES_COLUMN] = "Congestion traces", partial(mesh_traffic.traces, transfers=reads)
    traffic = []
    for column, (title, to_measurements) in kinds.items():
        if column not in by_column:
            continue
        path, rows = by_column[column]
        with _reading(path):
            measurements = list(to_measurements(rows))
        errors = compare_times(title, measurements, study)
        if column in TRAFFIC_TABLES:
            traffic += [(title, is_fitted, error) for _, is_fitted, error in errors]
    if traffic:
        summarise("Network, DRAM and Ethernet together, in time", traffic)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path, help="CSV files, or folders of them")
    parser.add_argument("--set", action="append", default=[], metavar="FIELD=N", help="of targets")
    parser.add_argument("--rows", action="store_true", help="print every row too")
    parser.add_argument("--phase", choices=("inference", "training"), help="of whole models")
    parser.add_argument("--page", type=Path, help="an HTML file for plots of all rows")
    arguments = parser.parse_args()
    fields = {
        name: json.loads(value) for name, value in (text.split("=") for text in arguments.set)
    }

    study = Study(fields, arguments.rows)
    planner_errors = []
    read = list(read_tables(arguments.tables))
    for path, columns, rows in read:
        with _reading(path):
            tables = {
                title: [to_case(row) for row in rows]
                for column, title, to_case in TABLES
                if column in columns
            }
            phases = defaultdict(list)
            for row in rows if MODELS_COLUMN in columns else []:
                if arguments.phase in (None, row["phase"]) and (run := whole_models.run_of(row)):
                    phases[row["phase"].capitalize()].append(run)
        for title, cases in tables.items():
            planner_errors += compare_layers(title, cases, study)
        for title, runs in phases.items():
            compare_models(title, runs, study)
    if planner_errors:
        print("The planner's estimates against the counted cycles")
        print(describe("all", planner_errors))
    compare_meshes(read, study)
    if arguments.page:
        draft = arguments.page.with_name(f".tmp-{arguments.page.name}")
        draft.write_text(to_page(study.points), encoding="utf-8")
        draft.replace(arguments.page)


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, tw.Error) as error:
        sys.exit(f"error: {error}")
