"""Spreads work on the photos over many cores."""

from collections.abc import Callable, Iterator

from torch.utils.data import DataLoader


def in_parallel[Result](
    job: Callable[[int], Result], numbers: range, workers: int
) -> Iterator[Result]:
    """In order. The workers are forked, so they share the decoded photos. There may be none."""
    loader: DataLoader[Result] = DataLoader(
        numbers,  # type: ignore[arg-type]
        batch_size=None,
        collate_fn=job,  # type: ignore[arg-type]
        num_workers=workers,
        multiprocessing_context="fork" if workers else None,
    )
    return iter(loader)
