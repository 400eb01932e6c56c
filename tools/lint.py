"""Runs the linters. The exit status is the number of steps that failed.

.ci/lint starts this in the pinned environments. clang-tidy checks a header through the
sources that include it, and skips a source that has passed with the same inputs.
"""

import argparse
import functools
import hashlib
import os
import re
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ["TILEWRIGHT_CACHE"])
LIBRARIES = Path(os.environ["CONDA_PREFIX"])
TOOLS = Path(os.environ["TILEWRIGHT_LINTERS"], "bin")
GENERATED = Path("bazel-bin")
COMMON_HEADERS = Path("tools/common_headers.h")
TIDY_JOBS = 2

# Buildifier would have these loaded from repositories that Bazel must download.
NATIVE_RULES = [
    "cc-binary",
    "cc-common",
    "cc-info",
    "cc-library",
    "cc-test",
    "cc-toolchain",
    "sh-binary",
    "sh-test",
]
BUILDIFIER: list[str | Path] = [
    TOOLS / "buildifier",
    "-warnings=" + ",".join(f"-native-{rule}" for rule in NATIVE_RULES),
]

TARGET = "x86_64-conda-linux-gnu"
NANOBIND = Path(sysconfig.get_path("purelib"), "nanobind")
INSTALLED_HEADERS = [
    LIBRARIES / "include",
    LIBRARIES / "include/eigen3",
    Path(sysconfig.get_path("include")),
    NANOBIND / "include",
    NANOBIND / "ext/robin_map/include",
]
COMPILER_FLAGS = [
    "-std=c++20",
    "-I.",
    *(f"-isystem{folder}" for folder in [GENERATED, *INSTALLED_HEADERS]),
    "-DONNX_ML=1",
    "-DONNX_NAMESPACE=onnx",
    f"--gcc-toolchain={LIBRARIES}",
    f"--target={TARGET}",
    f"--sysroot={LIBRARIES / TARGET / 'sysroot'}",
]


def run(command: Sequence[str | Path], files: Sequence[Path]) -> bool:
    return not files or subprocess.run([*command, *files], check=False).returncode == 0


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@functools.cache
def includes_of(file: Path) -> list[Path]:
    """The project's files that `file` includes, whether written or generated."""
    found = []
    for name in re.findall(r'^\s*#\s*include "(.+?)"', file.read_text(), re.MULTILINE):
        if Path(name).exists():
            found.append(Path(name))
        elif not any((folder / name).exists() for folder in INSTALLED_HEADERS):
            build_generated_files()
            # If it is not there either, clang-tidy will say so.
            found += filter(Path.exists, [GENERATED / name])
    return found


@functools.cache
def build_generated_files() -> None:
    rules = output_of("./bazelw", "query", "--noshow_progress", "kind(genrule, //...)")
    subprocess.run(["./bazelw", "build", "--show_result=0", *rules.split()], check=False)


def headers_for(source: Path) -> str:
    """The checks walk all that is precompiled, so only tests get GoogleMock."""
    return "test" if source.name.endswith("_test.cc") else "library"


def precompile(result: Path) -> None:
    flags = ["-xc++-header", "-fpch-instantiate-templates"]
    if result.name == "test":
        flags.append("-includegmock/gmock.h")
    command = [TOOLS / "clang-22", *COMPILER_FLAGS, *flags, COMMON_HEADERS, "-o", result]
    subprocess.run(list(map(str, command)), check=True)


def tidy_stamp(source: Path) -> Path:
    """A file that exists if `source` has passed with the inputs that it has now."""
    inputs = {source, Path(".clang-tidy"), COMMON_HEADERS}
    work = [source]
    while work:
        new = set(includes_of(work.pop())) - inputs
        inputs |= new
        work += new
    # The environments are named by their contents, so the paths pin the tool and headers.
    digest = hashlib.sha256(repr([TOOLS, COMPILER_FLAGS, source]).encode())
    for file in sorted(inputs):
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return CACHE / "clang-tidy" / digest.hexdigest()


def clang_tidy(sources: Sequence[Path], fix: bool) -> bool:
    stamps = {source: tidy_stamp(source) for source in sources}
    stale = [source for source in sources if not stamps[source].exists()]
    print(f"clang-tidy: {len(stale)} of {len(sources)} sources to check", flush=True)

    def check(source: Path, folder: str) -> bool:
        options = ["--quiet", "--config-file=.clang-tidy", *(["--fix"] if fix else [])]
        result = subprocess.run(
            [
                TOOLS / "clang-tidy",
                *options,
                source,
                "--",
                *COMPILER_FLAGS,
                "-include-pch",
                Path(folder, headers_for(source)),
            ],
            check=False,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if result.returncode != 0:
            print(result.stdout, end="", flush=True)
        elif not fix:  # A fix may have changed the inputs since they were hashed.
            stamps[source].parent.mkdir(exist_ok=True)
            stamps[source].touch()
        return result.returncode == 0

    # Two fixes at once could both rewrite one header.
    with TemporaryDirectory() as folder, ThreadPoolExecutor(1 if fix else TIDY_JOBS) as pool:
        list(pool.map(precompile, {Path(folder, headers_for(source)) for source in stale}))
        return all(list(pool.map(lambda source: check(source, folder), stale)))


def is_python_test(file: Path) -> bool:
    return file.name.endswith("_test.py") or file.is_relative_to("python/tests")


def failed_steps(files: Sequence[Path], fix: bool) -> list[str]:
    def matching(*patterns: str) -> list[Path]:
        return [file for file in files if any(file.match(p) for p in patterns)]

    python = matching("*.py", "*.pyi")
    # Formatters follow the linters, whose fixes they tidy.
    passed = {
        "clang-tidy": clang_tidy(matching("*.cc"), fix),
        "clang-format": run(
            [TOOLS / "clang-format", *(["-i"] if fix else ["--dry-run", "--Werror"])],
            matching("*.cc", "*.h", "*.proto"),
        ),
        "buildifier": run(
            [*BUILDIFIER, *(["-lint=fix"] if fix else ["-mode=check", "-lint=warn"])],
            matching("BUILD", "*.BUILD", "*.bazel", "*.bzl", "WORKSPACE"),
        ),
        "ruff check": run(["ruff", "check", "--quiet", *(["--fix"] if fix else [])], python),
        "ruff format": run(["ruff", "format", *([] if fix else ["--check"])], python),
        "mypy": run(
            ["mypy", "--strict", f"--cache-dir={CACHE / 'mypy'}"],
            [file for file in python if not is_python_test(file)],
        ),
    }
    return [step for step, ok in passed.items() if not ok]


def main() -> int:
    parser = argparse.ArgumentParser(prog=".ci/lint", description=__doc__)
    parser.add_argument("--fix", action="store_true", help="apply the fixes that tools offer")
    parser.add_argument("paths", nargs="*", type=Path, help="files or folders (default: all)")
    args = parser.parse_args()
    for path in args.paths:
        if not path.exists():
            parser.error(f"there is no {path}")
    paths = [str(path.resolve()) for path in args.paths]
    os.chdir(ROOT)
    listed = output_of("git", "ls-files", "-z", "-co", "--exclude-standard", "--", *paths)
    files = sorted(filter(Path.is_file, map(Path, listed.split("\0"))))
    failed = failed_steps(files, args.fix)
    print(f"lint failed: {', '.join(failed)}" if failed else "lint passed")
    return len(failed)


if __name__ == "__main__":
    sys.exit(main())
