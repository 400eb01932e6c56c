"""Training models."""

import dataclasses
import warnings
from collections.abc import Mapping
from typing import Any, Unpack

from numpy.typing import ArrayLike, NDArray

from tilewright import _core
from tilewright._arrays import unpack_all
from tilewright._errors import Error, Report, parse_report
from tilewright._files import PathLike, Sources, checked_path
from tilewright._model import Loaded, ModelLike
from tilewright._optimizers import Optimizer
from tilewright._options import count, to_core
from tilewright._ports import output_of, pack_feeds
from tilewright._training_options import MeanSquaredError, OptionsWithTraining, optimizer_to_core
from tilewright._training_setup import LossLike, OptimizerLike, set_up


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
        loss: LossLike,
        optimizer: OptimizerLike,
        *,
        scheduler: Any = None,
        **options: Unpack[OptionsWithTraining],
    ) -> None:
        """`scheduler` is PyTorch's, and takes a step after each of the session's."""
        setup = self._setup = set_up(model, loss, optimizer, options)
        loaded, loss = setup.loaded.model, setup.loss
        if scheduler is not None:
            if setup.groups is None:
                raise Error("a scheduler needs its optimizer of torch.optim")
            if options.get("batches_per_step", 1) != 1:
                raise Error("a scheduler acts between steps, so batches_per_step must be 1")
            setup.groups.check_scheduler(scheduler)
        self._scheduler = scheduler
        self._clip_norm = options.get("clip_norm")
        self._inference: tuple[frozenset[str], Loaded] | None = None
        self._requires_grad = self._read_requires_grad()
        self._model = loaded
        self._sources = Sources(loaded, options.get("target"))
        self._session = _core.create_training_session(
            loaded, setup.training, to_core(setup.common, loaded)
        )
        self._truth: dict[str, str] = {}
        if isinstance(loss, MeanSquaredError):
            dtypes = {output.name: output.dtype for output in loaded.outputs()}
            self._truth[loss.targets] = dtypes.get(loss.output, "f32")
        for warning in self._session.warnings():
            warnings.warn(warning, stacklevel=2)

    def _read_requires_grad(self) -> dict[str, bool]:
        exported = self._setup.loaded.exported
        return (
            {name: x.requires_grad for name, x in exported.module.named_parameters()}
            if exported
            else {}
        )

    def step(self, feeds: Mapping[str, ArrayLike]) -> dict[str, Any]:
        """Gives "loss", the mean as a float, and the anchors.

        Each feed holds `batches_per_step` x `accumulation` x `replicas` micro-batches along
        axis 0. A loss or a new weight that is not finite raises, and the step is undone.
        """
        packed = pack_feeds(self._model, feeds, self._truth)
        self._setup.loaded.check_sizes(packed, self._setup.micro_batches)
        for name, _ in self._read_requires_grad().items() - self._requires_grad.items():
            raise Error(
                f"the requires_grad of {name!r} has changed. Use copy_to, and make a new session"
            )
        if groups := self._setup.groups:
            self._session.set_optimizer(optimizer_to_core(groups.read(self._clip_norm)))
        loss, anchors = self._session.step(packed)
        if groups:
            groups.note_step()
        if self._scheduler is not None:
            self._scheduler.step()
        return {"loss": loss, **unpack_all(anchors)}

    def _inference_model(self, absent: frozenset[str] = frozenset()) -> Loaded:
        """A module's is exported on first use, since `eval` may change any of its paths."""
        if self._setup.loaded.exported is None:
            return self._setup.loaded
        if self._inference is None or self._inference[0] != absent:
            exported = self._setup.loaded.exported.for_inference(absent)
            self._session.set_inference_model(exported.model)
            self._inference = absent, Loaded(exported.model, exported)
        return self._inference[1]

    def evaluate(self, feeds: Mapping[str, ArrayLike]) -> dict[str, Any]:
        """Runs the present weights in inference mode, and gives the outputs by name.

        With the labels or targets among the feeds, it gives "loss" too. It changes no state.
        """
        packed = pack_feeds(self._model, feeds, self._truth)
        loaded = self._inference_model(
            frozenset(x.name for x in self._model.inputs()) - packed.keys()
        )
        loaded.check_sizes(packed)
        loss, tensors = self._session.evaluate(packed)
        arrays = unpack_all(tensors)
        outputs = {port.name: output_of(port, arrays) for port in loaded.model.outputs()}
        return outputs if loss is None else outputs | {"loss": loss}

    def set_optimizer(self, optimizer: Optimizer) -> None:
        """Takes other values for the changeable hyper-parameters, with no compile."""
        if self._setup.groups is not None:
            raise Error("each step reads the optimizer's param_groups, so change those instead")
        if isinstance(optimizer, Optimizer) and optimizer.clip_norm is None:
            optimizer = dataclasses.replace(optimizer, clip_norm=self._clip_norm)
        self._session.set_optimizer(optimizer_to_core(optimizer))

    def copy_to(self, module: Any) -> None:
        """Writes the present weights and statistics to a torch.nn.Module, by their names."""
        from tilewright._torch.training import copy_to, state_of

        weights = self.weights()
        if exported := self._setup.loaded.exported:
            # The others are constants that forward makes.
            state = state_of(exported.module)
            weights = {name: value for name, value in weights.items() if name in state}
        copy_to(module, weights)

    def weights(self) -> dict[str, NDArray[Any]]:
        """The weights, frozen ones too, and the statistics that training updates."""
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
        if self._scheduler is not None and self._setup.groups is not None:
            from tilewright._torch.training import catch_up

            self._setup.groups.note_step()
            catch_up(self._scheduler, self.updates + self.skipped_updates)

    def export_onnx(self, path: PathLike) -> None:
        """Writes the model with its present weights, in inference mode, even over the original."""
        path = self._sources.new_model("the exported model", path)
        self._inference_model()
        self._session.export_onnx(path)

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
