"""Deterministic PyTorch execution that restores the global state afterwards."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def make_deterministic(seed: int) -> Iterator[None]:
    """Seed PyTorch and use one thread, because multithreaded sums round differently from machine to machine."""
    import torch

    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(thread_count)
