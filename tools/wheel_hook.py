"""Hatchling's hook: builds the extension and the command, and bundles their libraries.

PyPI's onnx, onnxruntime and torch bring their own protobuf, Abseil and ONNX, and use the system's
libstdc++. So that neither side binds to the other's, in any order of import, each bundled library
and each symbol that one defines gets a name of its own.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parent.parent
PREFIX = "tilewright_"
# A process must have only one unwinder.
FROM_THE_SYSTEM = {"libgcc_s.so.1"}


def _output(*command: str | Path, folder: Path = ROOT) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def _environment(name: str) -> Path:
    script = f"source tools/environment.sh && tilewright_environment {name}"
    return Path(_output("bash", "-c", script).strip())


def _copy_workspace(copy: Path) -> None:
    """Bazel fails in a folder whose path is not ASCII, so it builds a copy."""
    for folder in ROOT.iterdir():
        has_packages = (folder / "BUILD.bazel").exists() or any(folder.glob("*/BUILD.bazel"))
        if (has_packages or folder.name == "third_party") and not folder.is_symlink():
            shutil.copytree(folder, copy / folder.name)
    for name in ("WORKSPACE", "BUILD.bazel", ".bazelrc", ".bazelignore", "bazelw"):
        shutil.copy(ROOT / name, copy)


class _Bundler:
    def __init__(self) -> None:
        self._libraries = _environment("libraries")
        self.packaging = _environment("packaging")

    def _patchelf(self, *arguments: str | Path) -> str:
        return _output(self.packaging / "bin/patchelf", *arguments)

    def _binutil(self, name: str, *arguments: str | Path) -> str:
        return _output(self._libraries / f"bin/x86_64-conda-linux-gnu-{name}", *arguments)

    def _needed(self, file: Path) -> list[str]:
        names = set(self._patchelf("--print-needed", file).split()) - FROM_THE_SYSTEM
        return sorted(name for name in names if (self._libraries / "lib" / name).exists())

    def _copy_licences(self, names: set[str], folder: Path) -> None:
        for record in (self._libraries / "conda-meta").glob("*.json"):
            package = json.loads(record.read_text())
            if any(f"lib/{name}" in package["files"] for name in names):
                own = folder / package["name"]
                texts = Path(package["extracted_package_dir"], "info/licenses")
                own.mkdir(parents=True)
                (own / "NOTICE").write_text(f"{package['version']}: {package['license']}\n")
                if texts.exists():
                    shutil.copytree(texts, own, dirs_exist_ok=True)
                else:
                    warnings.warn(
                        f"{texts} is absent, so the wheel only names that licence", stacklevel=1
                    )

    def bundle(self, programs: list[Path], folder: Path) -> str:
        """Copies all that they need into `folder`, and gives the least glibc that all run on."""
        bundled: dict[str, Path] = {}
        files = list(programs)
        for file in files:
            for name in self._needed(file):
                if name not in bundled:
                    bundled[name] = folder / f"lib{PREFIX}{name.removeprefix('lib')}"
                    shutil.copyfile(self._libraries / "lib" / name, bundled[name])
                    files.append(bundled[name])
        self._copy_licences(set(bundled), folder / "licences")
        self._binutil("strip", "--strip-unneeded", *files)
        listing = self._binutil("nm", "-D", "--defined-only", *bundled.values())
        symbols = set(re.findall(r"^\w+ [^A] ([^@\s]+)", listing, re.MULTILINE))
        versions = re.findall(r"@GLIBC_2\.(\d+)", self._binutil("nm", "-D", *files))
        with tempfile.NamedTemporaryFile("w") as renames:
            renames.writelines(f"{symbol} {PREFIX}{symbol}\n" for symbol in symbols)
            renames.flush()
            for file in files:
                self._patchelf("--rename-dynamic-symbols", renames.name, file)
                for name in self._needed(file):
                    self._patchelf("--replace-needed", name, bundled[name].name, file)
                if file not in programs:
                    self._patchelf("--set-soname", file.name, file)
                path = folder.relative_to(file.parent)
                self._patchelf("--force-rpath", "--set-rpath", f"$ORIGIN/{path}", file)
        return f"2_{max(map(int, versions))}"


class WheelHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("there is no editable install. Use ./bazelw run //python")
        os.environ.setdefault("TILEWRIGHT_PYTHON", sys.executable)
        self._scratch = tempfile.TemporaryDirectory()
        scratch = Path(self._scratch.name)
        bundler = _Bundler()
        is_stable = sys.version_info >= (3, 12)
        headers = bundler.packaging / "include/python3.12" if is_stable else ""
        _copy_workspace(scratch / "source")
        _output(
            *("./bazelw", "--batch", f"--output_base={scratch}/bazel", "build"),
            *(f"--symlink_prefix={scratch}/out-", f"--repo_env=STABLE_ABI_HEADERS={headers}"),
            *("//python:tilewright/_core.so", "//cli:tilewright"),
            folder=scratch / "source",
        )
        package = scratch / "package"
        (package / "_native").mkdir(parents=True)
        programs = {
            "python/tilewright/_core.so": package / "_core.so",
            "cli/tilewright": package / "_native/tilewright",
        }
        for built, copy in programs.items():
            shutil.copyfile(scratch / "out-bin" / built, copy)
            copy.chmod(0o755)
        glibc = bundler.bundle(list(programs.values()), package / "_native")
        python = "cp312-abi3" if is_stable else "cp311-cp311"
        build_data.update(pure_python=False, tag=f"{python}-manylinux_{glibc}_x86_64")
        build_data["force_include"][str(package)] = "tilewright"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
