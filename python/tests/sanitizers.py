"""Marks for tests that can't run under a sanitizer."""

import os

import pytest

measures_memory = pytest.mark.skipif(
    "SANITIZER_RUNTIME" in os.environ,
    reason="a sanitizer maps terabytes, and holds on to what is freed",
)
