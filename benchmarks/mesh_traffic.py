"""Turns Tenstorrent's tables of network, DRAM and Ethernet tests into messages, and times them.

A table names a pattern, and this file says which messages we take that to mean. The clock's own
model of the network then times them.
"""

import itertools
import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import tilewright as tw
from tilewright import _core

Row = dict[str, str]
Place = tuple[int, int]
Message = tuple[str, list[int]]

TARGETS = {"wormhole": "n150", "blackhole": "p150"}
# The tests ran on fewer tiles than the presets have.
TESTED_COLUMNS = {"wormhole": 8, "blackhole": 11}
TESTED_ROWS = {"wormhole": 7, "blackhole": 10}
# The sizes that constants were fitted to. Latencies show in the small, and rates in the large.
FITTED_BYTES = (64, 4096)
RANDOM_PLACEMENTS = 16
# The presets' links are routed, as a model's messages must be. A bare link takes less for a
# packet. These two figures are fitted, and no estimate of a model uses them.
RAW_PACKET_SECONDS = {"wormhole": 80e-9, "blackhole": 140e-9}


@dataclass
class Measurement:
    family: str
    name: str
    target: str
    seconds: Callable[[tw.Target], float]  # Ours.
    measured: float  # In seconds too.
    is_fitted: bool


def _message(kind: str, sender: Place, to: Place, size: float, count: int, plane: int) -> Message:
    return kind, [*sender, *to, *to, 1, round(size), count, plane]


def _seconds(target: tw.Target, messages: Sequence[Message]) -> float:
    return _core.time_messages(target, messages) / target.clock_hz


def _block(target: tw.Target, columns: int, rows: int) -> list[Place]:
    """The tiles at the grid's top left."""
    tiles = _core.places(target)[0]
    xs, ys = (sorted({place[axis] for place in tiles}) for axis in (0, 1))
    return [(x, y) for y in ys[:rows] for x in xs[:columns]]


def _group(target: tw.Target, row: Row) -> list[Place]:
    """The tiles that a test of many spans."""
    peers = int(row["peers"] or 0)
    side = math.isqrt(peers)
    if "row" in row["pattern"]:
        return _block(target, peers, 1)
    if "column" in row["pattern"]:
        return _block(target, 1, peers)
    if peers > 1 and side * side == peers:
        return _block(target, side, side)
    return _block(target, TESTED_COLUMNS[row["chip"]], TESTED_ROWS[row["chip"]])


def _pairs(target: tw.Target, row: Row) -> list[tuple[Place, Place]]:
    """Each issuer, with each of its peers."""
    tiles, channels = _group(target, row), _core.places(target)[1]
    issuers = tiles[:1] if row["pattern"].startswith("one") else tiles
    if row["memory"] == "dram_one_bank":
        return list(zip(issuers, itertools.cycle(channels)))
    if row["memory"] == "dram_interleaved":
        return list(itertools.product(issuers, channels))
    if row["peers"] == "1":
        square = _block(target, 2, 2)
        return [(square[0], square[2 if row["same_axis"] == "1" else 3])]
    return list(itertools.product(issuers, tiles[1:] if len(issuers) == 1 else tiles))


def _messages(target: tw.Target, row: Row) -> list[Message]:
    size, count = int(row["transaction_bytes"]), int(row["transactions_per_issuer"])
    plane = int(row["noc"])
    if row["mechanism"] != "unicast":
        tiles = _group(target, row)
        # The last multicast of a linked series is not linked.
        kind = row["mechanism"] if count > 1 else "multicast"
        return [(kind, [*tiles[0], *tiles[0], *tiles[-1], len(tiles), size, count, plane])]
    pairs = _pairs(target, row)
    each = count * len({issuer for issuer, _ in pairs}) / len(pairs)
    kind = ("" if row["memory"] == "l1" else "dram ") + row["direction"]
    # Transactions are dealt out in turn, so some peers get one more.
    counts = [math.floor((i + 1) * each) - math.floor(i * each) for i in range(len(pairs))]
    return [
        _message(kind, *(pair[::-1] if row["direction"] == "read" else pair), size, times, plane)
        for pair, times in zip(pairs, counts, strict=True)
    ]


def network(rows: list[Row]) -> Iterator[Measurement]:
    def one(row: Row) -> Measurement:
        if row["mechanism"] != "unicast":
            family = "multicast"
        else:
            family = "one issuer" if row["pattern"].startswith("one") else "many issuers"
        name = TARGETS[row["chip"]]
        return Measurement(
            f"{name}, {family}",
            " ".join(value for value in list(row.values())[:11] if value),
            name,
            lambda target: _seconds(target, _messages(target, row)),
            float(row["cycles"]) / tw.target(name).clock_hz,
            int(row["transaction_bytes"]) in FITTED_BYTES,
        )

    return map(one, rows)


def _near(tiles: list[Place], channels: list[Place], each: int) -> list[tuple[Place, Place]]:
    """For each channel, so many of the free tiles that are nearest along its row."""
    free, pairs = list(tiles), []
    for channel in channels * each:
        tile = min(free, key=lambda at: (abs(at[1] - channel[1]), (at[0] - channel[0]) % 10))
        free.remove(tile)
        pairs.append((tile, channel))
    return pairs


def dram(rows: list[Row]) -> Iterator[Measurement]:
    def one(row: Row) -> Measurement:
        workers, size = int(row["workers"]), int(row["bytes_per_worker"])

        def seconds(target: tw.Target) -> float:
            tiles, channels = _core.places(target)
            channels = channels[: int(row["dram_channels"])]

            def time(pairs: list[tuple[Place, Place]], plane: int) -> float:
                kind, order = f"dram {row['direction']}", -1 if row["direction"] == "read" else 1
                ends = [pair[::order] for pair in pairs]
                return _seconds(target, [_message(kind, a, b, size, 1, plane) for a, b in ends])

            if row["placement"] == "matched":
                # The placement is not published. This one suits plane 0's reads, and the others'
                # are taken to be as good.
                pairs = _near(tiles, channels, workers // len(channels))
                return _seconds(target, [_message("dram read", b, a, size, 1, 0) for a, b in pairs])
            draw = random.Random(0)
            times = [
                time(
                    list(zip(draw.sample(tiles, workers), itertools.cycle(channels))),
                    int(row["noc"]),
                )
                for _ in range(RANDOM_PLACEMENTS)
            ]
            return sum(times) / len(times)

        return Measurement(
            f"{row['virtual_channel']} virtual channels",
            " ".join(list(row.values())[:6]),
            "n150",
            seconds,
            workers * size / (float(row["total_gb_per_s"]) * 1e9),
            workers == 1,
        )

    return map(one, rows)


def ethernet(rows: list[Row]) -> Iterator[Measurement]:
    def one(row: Row) -> Measurement:
        size, is_raw = int(row["packet_bytes"]), row["layer"] == "raw_link"
        packets = 1000

        def seconds(target: tw.Target) -> float:
            fields: dict[str, float] = {"links.packet_bytes": size}
            if is_raw:
                fields["links.packet_seconds"] = RAW_PACKET_SECONDS[row["chip"]]
            target = tw.target(target, **fields)
            if row["gb_per_s_per_link"]:
                # Each of a preset's two links takes this many.
                return _core.time_link(target, 2 * packets * size)[0] / target.clock_hz
            return _core.time_link(target, size)[1] / target.clock_hz

        if row["gb_per_s_per_link"]:
            measured = packets * size / (float(row["gb_per_s_per_link"]) * 1e9)
        else:
            measured = float(row["hop_latency_ns"] or row["round_trip_ns"]) * 1e-9
        kind = "rate" if row["gb_per_s_per_link"] else "latency"
        return Measurement(
            f"{TARGETS[row['chip']]}, {'raw' if is_raw else 'routed'} {kind}",
            " ".join(value for value in list(row.values())[:8] if value),
            TARGETS[row["chip"]],
            seconds,
            measured,
            size == 16 if is_raw or kind == "latency" else size == 4096 and row["links"] == "1",
        )

    return map(one, rows)


def traces(rows: list[Row], transfers: list[Row]) -> Iterator[Measurement]:
    """A trace can't end before the reads from any moment on have had their time."""
    by_trace = defaultdict(list)
    for read in transfers:
        by_trace[read["trace"]].append(read)

    def one(row: Row) -> Measurement:
        reads = sorted(by_trace[row["trace"]], key=lambda read: int(read["issue_cycle_derived"]))
        messages = [
            _message(
                "dram read" if row["kind"] == "dram_to_l1" else "read",
                (int(read["target_x"]), int(read["target_y"])),
                (int(read["issuer_x"]), int(read["issuer_y"])),
                int(read["bytes"]),
                1,
                int(read["noc"]),
            )
            for read in reads
        ]

        def seconds(target: tw.Target) -> float:
            return max(
                int(read["issue_cycle_derived"]) / target.clock_hz + _seconds(target, messages[i:])
                for i, read in enumerate(reads)
            )

        measured = float(row["duration_cycles_derived"]) * 1e-9
        return Measurement(row["kind"], row["trace"], "n150", seconds, measured, False)

    return map(one, rows)
