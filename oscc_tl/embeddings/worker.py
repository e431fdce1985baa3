"""What runs on a Dask worker. Its backend starts late, so Keras is imported only in functions."""

import os
import socket
import threading
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from oscc_tl.embeddings.store import Result, VectorStore
from oscc_tl.images.source import Case
from oscc_tl.messages.errors import UserError
from oscc_tl.process.backend import backend_name, start_backend
from oscc_tl.process.gpus import take_own_gpus

if TYPE_CHECKING:
    from oscc_tl.embeddings.encoder import Encoder

# One of Dask's messages cannot hold a large network, and pieces need little memory on the way.
PIECE_BYTES = 64 << 20

# The one that was loaded last, by its key. It uses all the worker's cores, so tasks take turns.
_loaded: dict[str, "Encoder"] = {}
_turn = threading.Lock()


class Answer(NamedTuple):
    # Each case's tiles or its fault.
    results: list[Result]
    seconds_a_tile: float
    precision: str


def _parts_of(encoder: "Encoder") -> list[Any]:
    return [encoder.network.backbone, encoder.network.head, *encoder.fixed]


def weights_in_pieces(encoder: "Encoder") -> Iterator[list[np.ndarray]]:
    piece: list[np.ndarray] = []
    for weight in chain.from_iterable(part.weights for part in _parts_of(encoder)):
        piece.append(weight.numpy())
        if sum(array.nbytes for array in piece) >= PIECE_BYTES:
            yield piece
            piece = []
    yield piece


def _this_process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()


class Parcel:
    """An encoder in its saved form, so that workers need neither the internet nor the run."""

    def __init__(self, encoder: "Encoder", pieces: list[str]) -> None:
        """`pieces` are the names under which the scheduler holds the weights."""
        from keras.saving import serialize_keras_object

        self._configs = list(map(serialize_keras_object, _parts_of(encoder)))
        self._record, self._ranges = encoder.network.record.model_dump(), encoder.ranges
        self._options, self._pieces = encoder.options, list(pieces)
        self._backend, self._sender = backend_name(None), _this_process()

    def opened(self, client: Any) -> "Encoder":
        # A worker that is a thread of the command has that one's devices.
        if self._sender != _this_process():
            take_own_gpus(self._options["devices"])
        start_backend(self._backend)
        from keras.saving import deserialize_keras_object

        from oscc_tl.embeddings.encoder import Encoder
        from oscc_tl.embeddings.precision import frozen_precision
        from oscc_tl.models.network import Network
        from oscc_tl.runs.record import ModelRecord

        try:
            backbone, head, *fixed = parts = list(map(deserialize_keras_object, self._configs))
        except TypeError as error:
            raise UserError(
                "The workers do not know your backbone's layers. Start them with "
                "--preload and the module that defines those."
            ) from error
        weights = chain.from_iterable(part.weights for part in parts)
        arrays = chain.from_iterable(map(client.get_dataset, self._pieces))
        for weight, array in zip(weights, arrays, strict=True):
            weight.assign(array)
        self._options["precision"] = frozen_precision(self._options["precision"])
        network = Network(backbone, head, ModelRecord(**self._record))
        encoder = Encoder(network, fixed=fixed, **self._options)
        encoder.ranges = self._ranges
        return encoder


def answer(parcel: str, key: str, cases: list[Case], views: int) -> Answer:
    """The scheduler holds the `parcel`, which is fetched unless its `key` is loaded."""
    from distributed import get_client

    with _turn:
        if key not in _loaded:
            _loaded.clear()
            client = get_client()
            _loaded[key] = client.get_dataset(parcel).opened(client)
        store = VectorStore(_loaded[key], 0, views)
        results = [result for _, result in store.results(cases)]
        return Answer(results, store.seconds_a_tile, _loaded[key].precision)
