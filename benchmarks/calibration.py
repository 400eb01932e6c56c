"""Compares our cycles with published tables, and prints the signed error by family.

The tables are other people's, so they are not in this repository. docs/timing.md says where they
come from and what their columns are.
"""

import argparse
import csv
import re
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

import tilewright as tw

Row = dict[str, str]
Planner = Callable[..., dict[str, Any]]

PRECISIONS: dict[str, Literal["fp16", "fp32"]] = {"half": "fp16", "float": "fp32"}


@dataclass
class Case:
    family: str
    name: str
    target: str
    plan: Planner
    cycles: float  # As published.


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

    return Case("one tile", f"{rows} rows", "bow", plan, float(row["cycles_per_tile_derived"]))


def hardware_case(row: Row) -> Case:
    m, k, n = int(row["m"]), int(row["k"]), int(row["n"])
    precision = PRECISIONS[row["data_type"]]
    seconds = 2 * m * k * n / (float(row["tflops_read_from_figure"]) * 1e12)
    plan = partial(tw.plan_matmul, m, k, n, precision=precision, partials=precision)
    return Case(precision, f"{m}x{k}x{n}", "bow", plan, seconds * tw.target("bow").clock_hz)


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
    return Case(family, row["name"], row["target"], plan, float(row["cycles"]))


# Each table is known by a column that only it has.
TABLES = [
    ("cycles_per_tile_derived", "Matrix kernel, hardware", kernel_case),
    ("tflops_read_from_figure", "Matmuls, hardware", hardware_case),
    ("tflops_read_from_figure", "The same, larger one held", held_case),
    ("fraction_of_peak", "Layers, PopLibs' model", poplibs_case),
]


def read_tables(paths: list[Path]) -> Iterator[tuple[str, list[Case]]]:
    for path in (file for one in paths for file in (sorted(one.glob("*.csv")) or [one])):
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.DictReader(file)
            rows = list(reader)
        known = [table for table in TABLES if table[0] in (reader.fieldnames or [])]
        if not known:
            raise ValueError(f"{path} is none of the tables that docs/timing.md describes")
        for _, title, to_case in known:
            try:
                yield title, [to_case(row) for row in rows]
            except (KeyError, TypeError, ValueError) as error:
                raise ValueError(f"{path} has a row that can't be read: {error}") from None


def describe(name: str, errors: list[float]) -> str:
    sizes = np.abs(errors)
    return (
        f"  {name:<20}{len(errors):>5}{statistics.median(errors):>+9.1%}"
        f"{np.median(sizes):>9.1%}{np.percentile(sizes, 90):>9.1%}{sizes.max():>9.1%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path, help="CSV files, or folders of them")
    parser.add_argument("--set", action="append", default=[], metavar="FIELD=N", help="of targets")
    parser.add_argument("--rows", action="store_true", help="print every row too")
    arguments = parser.parse_args()
    fields = {name: int(value) for name, value in (text.split("=") for text in arguments.set)}

    planner_errors = []
    for title, cases in read_tables(arguments.tables):
        print(f"{title:<30}{'Signed':>8}{'Absolute':>9}{'90th':>8}{'Worst':>9}")
        families = defaultdict(list)
        for case in cases:
            report = case.plan(target=tw.target(case.target, **fields))
            error = report["cycles"]["total"] / case.cycles - 1
            families[case.family].append(error)
            planner_errors += [p["estimated_cycles"] / p["cycles"] - 1 for p in report["plans"]]
            if arguments.rows:
                print(f"    {case.name} on {case.target}: {error:+.1%} of {case.cycles:.0f}")
                for p in report["plans"]:
                    print(f"      {p['cycles']} (planned {p['estimated_cycles']}): {p['plan']}")
        for family, errors in families.items():
            print(describe(family, errors))
        print(describe("all", [error for errors in families.values() for error in errors]))
    print("The planner's estimates against the counted cycles")
    print(describe("all", planner_errors))


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, tw.Error) as error:
        sys.exit(f"error: {error}")
