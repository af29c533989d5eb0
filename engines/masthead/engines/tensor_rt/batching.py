"""Joins the images that several cameras' threads bring at about the same time into one call."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager

from masthead.engines.errors import GpuError
from masthead.engines.runner import Tensors
from masthead.geometry import Bytes

MAX_WAIT_S = 0.005  # for another camera's image, which takes a millisecond or two to prepare


class Batcher:
    """Each camera keeps its own thread, so one that fails or hangs before or after the call costs only itself."""

    def __init__(self, run_batch: Callable[[Sequence[Bytes]], list[Tensors]]) -> None:
        self._run_batch = run_batch
        self._changed = threading.Condition()
        self._expected: set[int] = set()  # the threads that are preparing an image
        self._gathering: list[tuple[Bytes, Future[Tensors]]] = []

    @contextmanager
    def expecting(self) -> Iterator[None]:
        """Makes other threads wait briefly for this one, until it calls `run` or leaves the block."""
        with self._changed:
            self._expected.add(threading.get_ident())
        try:
            yield
        finally:
            with self._changed:
                self._stop_expecting()

    def run(self, pixels: Bytes) -> Tensors:
        """Returns this image's outputs. The first thread to arrive makes the call, and its error goes to all."""
        answer: Future[Tensors] = Future()
        with self._changed:
            self._stop_expecting()
            batch = self._gathering
            batch.append((pixels, answer))
            is_first = len(batch) == 1
        if not is_first:
            return answer.result()
        try:
            self._close_batch()
            outputs = self._run_batch([image for image, _ in batch])
        except BaseException as error:
            for _, other in batch[1:]:
                other.set_exception(GpuError(str(error) or type(error).__name__))
            raise
        for (_, other), tensors in zip(batch, outputs, strict=True):
            other.set_result(tensors)
        return outputs[0]

    def _close_batch(self) -> None:
        with self._changed:
            try:
                self._changed.wait_for(lambda: not self._expected, MAX_WAIT_S)
            finally:
                self._gathering = []

    def _stop_expecting(self) -> None:
        self._expected.discard(threading.get_ident())
        self._changed.notify_all()
