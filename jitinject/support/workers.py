"""Ways to use more cores. Nothing here runs unless the caller has allowed workers."""

import os
import pickle
import signal
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from fcntl import F_SETPIPE_SZ, fcntl
from itertools import compress, cycle, islice, takewhile
from typing import Any, BinaryIO, NoReturn, TypeVar

from jitinject.support.errors import OutOfMemory
from jitinject.support.heap import give_back_free_memory

T = TypeVar("T")
R = TypeVar("R")

PIPE_SIZE = 1 << 20


@contextmanager
def meanwhile(items: Iterable[T], consume: Callable[[Iterable[T]], None]) -> Iterator[None]:
    """Consumes the items in a thread, which pays where the work is the kernel's."""
    given_up = threading.Event()
    errors = []

    def work() -> None:
        try:
            consume(takewhile(lambda _: not given_up.is_set(), items))
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
        thread.join()
    finally:
        given_up.set()
        thread.join()
    if errors:
        raise errors[0]


@contextmanager
def from_a_fork(items: Iterator[T]) -> Iterator[Iterator[T]]:
    """Makes the items in a child process, which pays where the work is Python's.

    What making them changes in memory is lost.
    """
    give_back_free_memory()  # or parent and child would each fill those pages, and double them
    reading, writing = os.pipe()
    with suppress(OSError):
        fcntl(writing, F_SETPIPE_SZ, PIPE_SIZE)
    with open(reading, "rb") as pipe:
        try:
            with warnings.catch_warnings(action="ignore"):  # of numpy's idle threads
                child = os.fork()
            if not child:
                _produce(items, reading, writing)
        finally:
            os.close(writing)
        try:
            yield _received(pipe)
        finally:
            with suppress(ChildProcessError, ProcessLookupError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


@contextmanager
def in_forks(work: Callable[[T], R], items: Sequence[T], workers: int) -> Iterator[Iterator[R]]:
    """The results in order. The caller makes half as many as a worker, since it uses them all."""
    turns = [*range(workers), *range(workers), workers]
    makers = list(islice(cycle(turns), len(items)))
    *theirs, own = (
        map(work, compress(items, [one == maker for one in makers])) for maker in range(workers + 1)
    )
    with ExitStack() as forks:
        shares = [*(forks.enter_context(from_a_fork(share)) for share in theirs), own]
        yield (next(shares[maker]) for maker in makers)


@contextmanager
def in_threads(work: Callable[[T], R], items: Iterable[T], workers: int) -> Iterator[Iterator[R]]:
    """The results in order, a few ahead of their reader. It pays where the work is numpy's."""
    if not workers:
        yield map(work, items)
        return
    from concurrent.futures import ThreadPoolExecutor  # which imports logging

    def results() -> Iterator[R]:
        futures = (pool.submit(work, item) for item in items)
        ahead = deque(islice(futures, 1 + workers))
        while ahead:
            ahead.extend(islice(futures, 1))
            yield ahead.popleft().result()

    with ThreadPoolExecutor(1 + workers) as pool:
        yield results()


def _produce(items: Iterator[T], reading: int, writing: int) -> NoReturn:
    """Ends without any clean-up: that is the parent's. If the parent dies, the pipe breaks."""
    try:
        os.close(reading)
        with open(writing, "wb") as pipe:
            try:
                for item in items:
                    pickle.dump((item, None), pipe, pickle.HIGHEST_PROTOCOL)
                    pipe.flush()
                pickle.dump((None, StopIteration()), pipe)
            except Exception as error:
                pickle.dump((None, error), pipe)
    finally:
        os._exit(0)


def _received(pipe: BinaryIO) -> Iterator[Any]:
    while True:
        try:
            item, error = pickle.load(pipe)
        except (EOFError, pickle.UnpicklingError):
            raise OutOfMemory("a worker process was killed. Free some memory.") from None
        if isinstance(error, StopIteration):
            return
        if error:
            raise error
        yield item
