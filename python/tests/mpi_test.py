"""Replicas in several processes under mpirun, on one host or in two network namespaces."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import COMMAND
from small_training import data, network, session

TESTS = Path(__file__).resolve().parent
ROOT = TESTS.parent.parent
TRAIN = [COMMAND, "train", "model.onnx", "--data", "data.npz", "--batch", "2", "--target", "tiny"]
PATIENCE = 240  # Seconds after which a job counts as hung.


@pytest.fixture(scope="module")
def mpi():
    """The prefix of an environment with Open MPI."""
    script = "source tools/environment.sh && tilewright_environment mpi"
    return Path(subprocess.check_output(["bash", "-c", script], cwd=ROOT, text=True).strip())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", f"{os.environ['PYTHONPATH']}:{TESTS}")
    onnx.save(network(0.5), "model.onnx")
    np.savez("data.npz", **data(48))


ISOLATED = ["unshare", "--map-root-user", "--net", "--uts"]
CAN_ISOLATE = shutil.which("ip") and subprocess.call([*ISOLATED, "true"]) == 0
HOSTS = pytest.mark.parametrize(
    "hosts",
    [1, pytest.param(2, marks=pytest.mark.skipif(not CAN_ISOLATE, reason="needs ip and unshare"))],
)


@contextlib.contextmanager
def job(mpi, *command, ranks=2, hosts=1):
    arguments = [mpi / "bin/mpirun", "--allow-run-as-root", "--bind-to", "none"]
    arguments += ["--mca", "pml", "ob1"]
    if hosts == 1:
        arguments += ["--mca", "btl", "self,sm", "--host", f"localhost:{ranks}"]
    else:
        arguments += ["--mca", "btl", "self,tcp", "--host", f"10.0.0.1,10.0.0.2:{ranks - 1}"]
        arguments += ["--prtemca", "plm_ssh_agent", Path("second_host").resolve()]
        arguments = [*ISOLATED, TESTS / "two_hosts.sh", *arguments]
    with subprocess.Popen(
        [*arguments, "-n", str(ranks), *command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)


def run(mpi, *command, ranks=2, hosts=1, succeeds=True):
    with job(mpi, *command, ranks=ranks, hosts=hosts) as process:
        out, errors = process.communicate(timeout=PATIENCE)
    assert (process.returncode == 0) == succeeds, errors
    return out, errors


def script(text):
    imports = "import numpy as np, pytest, tilewright as tw\nfrom small_training import *\n"
    Path("script.py").write_text(imports + textwrap.dedent(text))
    return sys.executable, "script.py"


def test_the_declared_abi_is_that_of_mpi_h(mpi):
    Path("abi.cc").write_text("""
        #include <mpi.h>
        #include <string_view>
        #include <type_traits>
        #include "runtime/replicas/open_mpi_abi.h"
        using namespace tilewright::open_mpi;
        #define SAME(f, ...) static_assert(std::is_same_v<decltype(MPI_##f), int(__VA_ARGS__)>);
        TW_MPI_FUNCTIONS(SAME)
        static_assert(sizeof(Status) == sizeof(MPI_Status));
        static_assert(alignof(Status) == alignof(MPI_Status));
        static_assert(offsetof(Status, source) == offsetof(MPI_Status, MPI_SOURCE));
        static_assert(offsetof(Status, tag) == offsetof(MPI_Status, MPI_TAG));
        static_assert(kSuccess == MPI_SUCCESS && kThreadSerialized == MPI_THREAD_SERIALIZED);
        static_assert(kAnySource == MPI_ANY_SOURCE && kAnyTag == MPI_ANY_TAG);
        #undef OMPI_PREDEFINED_GLOBAL
        #define OMPI_PREDEFINED_GLOBAL(type, symbol) std::string_view(#symbol)
        static_assert(MPI_COMM_WORLD == kWorld && MPI_COMM_SELF == kSelf && MPI_BYTE == kByte);
    """)
    compiler = Path(sys.executable).resolve().parent / "g++"
    includes = [f"-I{ROOT}", f"-I{mpi}/include"]
    subprocess.run([compiler, "-std=c++20", "-fsyntax-only", *includes, "abi.cc"], check=True)


@pytest.mark.parametrize(
    ("ranks", "flags"),
    [
        (2, ["--replicas", "2"]),
        (2, ["--replicas", "4", "--chips", "8", "--accumulation", "2"]),
        (3, ["--replicas", "6", "--shard-optimizer", "--clip-norm", "0.1"]),
    ],
)
@HOSTS
def test_ranks_give_the_bits_of_one_process(mpi, ranks, flags, hosts):
    def command(name):
        files = ["--checkpoint", f"{name}.ckpt", "--export", f"{name}.onnx"]
        return [*TRAIN, "--optimizer", "lamb", *flags, *files, "--resume", "--epochs"]

    subprocess.run([*command("alone"), "3"], check=True)
    out, _ = run(mpi, *command("spread"), "2", ranks=ranks, hosts=hosts)
    assert out.count("epoch 1/2") == out.count("One step") == 1
    run(mpi, *command("spread"), "3", ranks=ranks, hosts=hosts)
    for suffix in ("ckpt", "onnx"):
        assert Path(f"spread.{suffix}").read_bytes() == Path(f"alone.{suffix}").read_bytes()


def test_every_rank_gets_all_results_and_only_the_first_writes(mpi):
    # The gradient of w1 takes a message of several pieces.
    options = "replicas=2, anchors={'logits': tw.All()}, target='mk2', checked=False"
    run(
        mpi,
        *script(f"""
            t = session(network(0.5, width=120000), {options})
            np.savez(f"rank{{tw.rank()}}.npz", **t.step(data(4)), **t.weights())
            t.save_checkpoint(f"rank{{tw.rank()}}.ckpt")
            t.write_report(f"rank{{tw.rank()}}.html")
        """),
    )
    subprocess.run(
        script(f"""
            t = session(network(0.5, width=120000), {options})
            np.savez("alone.npz", **t.step(data(4)), **t.weights())
        """),
        check=True,
    )
    for rank in range(2):
        np.testing.assert_equal(dict(np.load(f"rank{rank}.npz")), dict(np.load("alone.npz")))
    assert [path.name for path in Path().glob("*.ckpt")] == ["rank0.ckpt"]
    assert [path.name for path in Path().glob("*.html")] == ["rank0.html"]


def test_errors_reach_every_rank_and_the_job_goes_on(mpi):
    run(
        mpi,
        *script("""
            from onnx_models import ints, with_weights
            model = parse("g (int64[n] x) => (float[n, 4] logits) { logits = Gather(table, x) }")
            with_weights(model, table=floats(6, 4))
            tried, spared = (session(model, replicas=4, batches_per_step=2) for _ in range(2))
            good = {"x": np.arange(8) % 6, "labels": np.arange(8) % 4}
            for replica in (0, 3):
                with pytest.raises(tw.Error, match=f"replica {replica}: .*index 99"):
                    tried.step(good | {"x": np.where(np.arange(8) == 4 + replica, 99, 0)})
            with pytest.raises(tw.Error, match="Every rank must make the same calls"):
                tried.step(good) if tw.rank() else tried.save_checkpoint("run.ckpt")
            with pytest.raises(tw.Error, match="script.py/run.ckpt"):
                tried.save_checkpoint("script.py/run.ckpt")
            assert tried.step(good) == spared.step(good)
            assert_same_state(tried, spared)

            with pytest.raises(tw.Error, match="rank 1 differs from rank 0"):
                session(replicas=2, seed=tw.rank()).step(data(4))
            with pytest.raises(tw.Error, match="no multiple of the 2 processes"):
                session(replicas=3)
        """),
    )


@pytest.mark.parametrize("code", [0, 1])
@HOSTS
def test_a_rank_that_leaves_early_ends_the_job(mpi, code, hosts):
    leaves = script(f"""
        t = session(replicas=2)
        t.step(data(4))
        if tw.rank() == 1:
            raise SystemExit({code})
        t.step(data(4))
    """)
    assert "rank 1 has ended" in run(mpi, *leaves, hosts=hosts, succeeds=False)[1]


@pytest.mark.parametrize("rank", [0, 1])
@HOSTS
def test_a_killed_rank_ends_the_job_and_leaves_the_checkpoint_whole(mpi, rank, hosts):
    tell_pid = ["bash", "-c", 'echo $$ >"pid$OMPI_COMM_WORLD_RANK"; exec "$@"', "-"]
    saving = ["--checkpoint", "run.ckpt", "--checkpoint-every", "1", "--epochs", "100000000"]
    flags = ["--replicas", "2", "--optimizer", "adam", "--lr", "0.01"]
    with job(mpi, *tell_pid, *TRAIN, *flags, *saving, hosts=hosts) as process:
        while not Path("run.ckpt").exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.05)
        pids = [Path(f"pid{one}").read_text().strip() for one in (0, 1)]
        assert len({os.readlink(f"/proc/{pid}/ns/net") for pid in pids}) == hosts
        os.kill(int(Path(f"pid{rank}").read_text()), signal.SIGKILL)
        process.communicate(timeout=PATIENCE)
    assert process.returncode != 0
    resumed = session(network(0.5))
    resumed.load_checkpoint("run.ckpt")
    assert resumed.updates > 0


@pytest.mark.parametrize("first", ["mpi4py", "tilewright"])
@pytest.mark.parametrize("ending", ["", "MPI.Finalize()"])
def test_it_works_beside_mpi4py(mpi, first, ending):
    beside = script(f"""
        import sys
        sys.path.append("{mpi}/lib/python3.11/site-packages")
        if "{first}" == "mpi4py":
            from mpi4py import MPI
        t = session(replicas=2)
        from mpi4py import MPI
        world = MPI.COMM_WORLD
        # This message is in flight throughout the step.
        sent = world.isend(f"from {{world.rank}}", dest=1 - world.rank, tag=0)
        loss = t.step(data(4))["loss"]
        assert world.recv() == f"from {{1 - tw.rank()}}"
        sent.wait()
        assert world.allgather(loss) == [loss, loss]
        {ending}
        if MPI.Is_finalized():
            with pytest.raises(tw.Error, match="finalised MPI"):
                t.step(data(4))
        print("done")
    """)
    assert run(mpi, *beside)[0].count("done") == 2


def test_a_missing_library_says_what_to_set(mpi):
    command = ["env", "TILEWRIGHT_LIBMPI=/no/libmpi.so", *TRAIN, "--replicas", "2"]
    assert "Set TILEWRIGHT_LIBMPI" in run(mpi, *command, succeeds=False)[1]
