"""A chip so small that small models have to be streamed and sliced."""

import tilewright as tw


def small_chip(kib=32, **fields):
    """Four tiles, with little room for code."""
    code = {"resident_code_bytes": 0, "vertex_code_bytes": 8, "copy_code_bytes": 2}
    return tw.target("tiny", **{"tiles": 4, "tile_bytes": kib << 10} | code | fields)
