"""Training models."""

import warnings
from collections.abc import Mapping
from typing import Any, Unpack

from numpy.typing import ArrayLike, NDArray

from tilewright import _core
from tilewright._arrays import unpack_all
from tilewright._errors import Error, Report, parse_report
from tilewright._files import PathLike, Sources, checked_path
from tilewright._model import ModelLike, load
from tilewright._optimizers import Optimizer
from tilewright._options import count, to_core
from tilewright._ports import pack_feeds
from tilewright._training_options import (
    Loss,
    MeanSquaredError,
    OptionsWithTraining,
    optimizer_to_core,
    split,
)


def rank() -> int:
    """This process's number among those that mpirun started, or 0 without mpirun."""
    return _core.rank()


class TrainingSession:
    """Trains a model on the simulator. The weights stay on the tiles between steps.

    Under mpirun, every rank makes the same calls, and only rank 0 writes files.
    """

    def __init__(
        self,
        model: ModelLike,
        loss: Loss,
        optimizer: Optimizer,
        **options: Unpack[OptionsWithTraining],
    ) -> None:
        loaded = self._model = load(model)
        self._sources = Sources(loaded, options.get("target"))
        training, common = split(loaded, loss, optimizer, options)
        self._session = _core.create_training_session(loaded, training, to_core(common, loaded))
        self._truth: dict[str, str] = {}
        if isinstance(loss, MeanSquaredError):
            dtypes = {output.name: output.dtype for output in loaded.outputs()}
            self._truth[loss.targets] = dtypes.get(loss.output, "f32")
        for warning in self._session.warnings():
            warnings.warn(warning, stacklevel=2)

    def step(self, feeds: Mapping[str, ArrayLike]) -> dict[str, Any]:
        """Gives "loss", the mean as a float, and the anchors.

        Each feed holds `batches_per_step` x `accumulation` x `replicas` micro-batches along
        axis 0. A loss or a new weight that is not finite raises, and the step is undone.
        """
        loss, anchors = self._session.step(pack_feeds(self._model, feeds, self._truth))
        return {"loss": loss, **unpack_all(anchors)}

    def set_optimizer(self, optimizer: Optimizer) -> None:
        """Takes other values for the changeable hyper-parameters, with no compile."""
        self._session.set_optimizer(optimizer_to_core(optimizer))

    def weights(self) -> dict[str, NDArray[Any]]:
        """The weights, frozen ones too, and the batch-norm statistics."""
        return unpack_all(self._session.weights())

    @property
    def updates(self) -> int:
        """How many batches have updated the weights."""
        return self._session.updates()

    @property
    def skipped_updates(self) -> int:
        """How many have not, because automatic loss scaling met an overflow."""
        return self._session.skipped_updates()

    @property
    def loss_scale(self) -> float:
        """What the next batch's loss is multiplied by."""
        return self._session.loss_scale()

    @property
    def compilations(self) -> int:
        return self._session.compilations()

    @property
    def seed(self) -> int:
        """Setting it starts its random numbers from their beginning."""
        return self.rng_state[0]

    @seed.setter
    def seed(self, seed: int) -> None:
        self.rng_state = (seed, 0)

    @property
    def rng_state(self) -> tuple[int, int]:
        """The seed, and how many micro-batches have drawn from it."""
        return self._session.random_state()

    @rng_state.setter
    def rng_state(self, state: tuple[int, int]) -> None:
        if not isinstance(state, tuple | list) or len(state) != 2:
            raise Error(f"rng_state must be a pair (seed, counter), not {state!r}")
        seed, counter = state
        self._session.set_random_state(
            count("the seed", seed, bits=64), count("the counter", counter, bits=64)
        )

    def save_checkpoint(self, path: PathLike) -> None:
        self._session.save_checkpoint(self._sources.result("the checkpoint", path))

    def load_checkpoint(self, path: PathLike) -> None:
        self._session.load_checkpoint(checked_path("the checkpoint", path))

    def export_onnx(self, path: PathLike) -> None:
        """Writes the model with its present weights, in inference mode, even over the original."""
        self._session.export_onnx(self._sources.new_model("the exported model", path))

    def report(self) -> Report:
        """Fit and cycles of the last step or, before any, an estimate."""
        return parse_report(self._session.report().json())

    def write_report(self, path: PathLike) -> None:
        """Writes the report as one HTML page, with the loss of each step so far."""
        if rank() == 0:
            path = self._sources.result("the report", path)
            self._session.report().write_page(
                path, self._sources.title, self._session.losses(), None
            )

    def write_trace(self, path: PathLike) -> None:
        """Writes a Chrome trace of one step, which Perfetto opens."""
        if rank() == 0:
            self._session.report().write_trace(self._sources.result("the trace", path))
