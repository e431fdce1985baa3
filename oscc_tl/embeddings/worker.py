"""What runs on a Dask worker. Its backend starts late, so Keras is imported only in functions."""

import threading
from typing import TYPE_CHECKING, Any

from distributed import WorkerPlugin, get_worker

from oscc_tl.embeddings.store import Result, VectorStore
from oscc_tl.images.source import Case
from oscc_tl.messages.errors import UserError
from oscc_tl.process.backend import backend_name, start_backend
from oscc_tl.version import __version__

if TYPE_CHECKING:
    from oscc_tl.embeddings.encoder import Encoder

# The one that was loaded last, by its key. It uses all the worker's cores, so tasks take turns.
_loaded: dict[str, "Encoder"] = {}
_turn = threading.Lock()


class Parcel(WorkerPlugin):
    """An encoder in its saved form, so that workers need neither a connection nor the run."""

    def __init__(self, encoder: "Encoder") -> None:
        from keras.saving import serialize_keras_object

        network = encoder.network
        parts = [network.backbone, network.head, *encoder.fixed]
        self._parts = [(serialize_keras_object(part), part.get_weights()) for part in parts]
        self._record, self._ranges = network.record.model_dump(), encoder.ranges
        self._options = encoder.options
        self._backend, self._version = backend_name(None), __version__
        self.key = encoder.key

    def opened(self) -> "Encoder":
        if self._version != __version__:
            raise UserError(f"A worker has oscc_tl {__version__}. Install {self._version} for it.")
        start_backend(self._backend)
        from keras.saving import deserialize_keras_object

        from oscc_tl.embeddings.encoder import Encoder
        from oscc_tl.embeddings.precision import frozen_precision
        from oscc_tl.models.network import Network
        from oscc_tl.runs.record import ModelRecord

        def built(config: dict[str, Any], weights: list[Any]) -> Any:
            try:
                part = deserialize_keras_object(config)
            except TypeError as error:
                raise UserError(
                    "The workers do not know your backbone's layers. Start them with "
                    "--preload and the module that defines those."
                ) from error
            part.set_weights(weights)
            return part

        backbone, head, *fixed = (built(*part) for part in self._parts)
        self._options["precision"] = frozen_precision(self._options["precision"])
        encoder = Encoder(
            Network(backbone, head, ModelRecord(**self._record)), fixed=fixed, **self._options
        )
        encoder.ranges = self._ranges
        return encoder


def results_on_worker(name: str, cases: list[Case], views: int) -> tuple[list[Result], float]:
    """Each case's tiles or its fault, and the seconds that a tile took."""
    parcel: Any = get_worker().plugins[name]
    with _turn:
        if parcel.key not in _loaded:
            _loaded.clear()
            _loaded[parcel.key] = parcel.opened()
        store = VectorStore(_loaded[parcel.key], 0, views)
        return [result for _, result in store.results(cases)], store.seconds_a_tile
