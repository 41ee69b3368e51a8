"""A job's pieces on Ray Data: paths go out and lines come back, so pixels never travel."""

import json
import logging
import os
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from itertools import chain
from typing import Any
from unittest.mock import patch

from skysift.errors import SkysiftError, UsageError
from skysift.jobs.lines import Line
from skysift.jobs.work import Piece, run_pieces
from skysift.pipeline.search import Search

_MOST_IN_A_BATCH = 8  # Pieces. More than one lets a worker decode a photo while it scores another.


def check_ray(workers: int | None) -> None:
    if find_spec("ray") is None:
        raise UsageError("a cluster needs Ray: run pip install '.[ray]' in Skysift's folder")
    if workers is not None and workers < 1:
        raise UsageError(f"workers must be 1 or more, not {workers}")


def run_on_ray(
    address: str,
    workers: int | None,
    prepare: Callable[[], Search],
    expected: Search,
    pieces: Iterable[tuple[str, Piece]],
    *,
    use_gpus: bool,
) -> Generator[Line]:
    """What `run_pieces` gives, in the same order. `prepare` runs once on each worker."""
    pieces = list(pieces)
    if not pieces:
        return
    with _connected(address) as ray:
        try:
            ray.cloudpickle.dumps(prepare)
        except TypeError:
            raise UsageError("a cluster loads the model itself: give its name or path") from None
        count, resources = _share_out(ray, workers, use_gpus)
        length = min(max(len(pieces) // (16 * count), 1), _MOST_IN_A_BATCH)
        batches = [pieces[start : start + length] for start in range(0, len(pieces), length)]
        items = [{"pieces": ray.cloudpickle.dumps(batch)} for batch in batches]
        dataset = ray.data.from_items(items, override_num_blocks=len(items))
        dataset.context.execution_options.preserve_order = True
        dataset.context.enable_progress_bars = False
        dataset.context.raise_original_map_exception = True  # Or its last line says nothing.
        with warnings.catch_warnings(action="ignore"):  # Of a later Ray, past the pinned ones.
            results = dataset.map(
                _Worker,
                fn_constructor_args=(prepare, _checksums(expected)),
                compute=ray.data.ActorPoolStrategy(min_size=min(count, len(items)), max_size=count),
                # A worker that dies is replaced, and its pieces are done again. A piece that kills
                # every worker that takes it must still end the job.
                max_task_retries=5,
                **resources,
            )
        try:
            # Not `iter_rows`, which waits to have further results in hand before it gives one.
            rows = results.iter_batches(batch_size=None, prefetch_batches=0, batch_format="pyarrow")
            for text in chain.from_iterable(batch["lines"].to_pylist() for batch in rows):
                yield from json.loads(text)
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise SkysiftError(
                f"the cluster failed; run the job again to go on: {cause}"
            ) from error


class _Worker:
    def __init__(self, prepare: Callable[[], Search], checksums: list[str]) -> None:
        self._prepare, self._expected = prepare, checksums
        self._search: Search | None = None

    def __call__(self, row: dict[str, bytes]) -> dict[str, str]:
        from ray import cloudpickle

        if self._search is None:  # Here, where an error ends the job and not just the worker.
            self._search = self._prepare()
        if _checksums(self._search) != self._expected:
            raise SkysiftError("a worker has other weights under the same name")
        lines = run_pieces(self._search, cloudpickle.loads(row["pieces"]))
        return {"lines": json.dumps(list(lines))}


def _checksums(search: Search) -> list[str]:
    return [model["checksum"] for model in search.describe()["models"]]


def _share_out(ray: Any, workers: int | None, use_gpus: bool) -> tuple[int, dict[str, float]]:
    """One worker for each GPU, or else each machine, since one model keeps all its cores busy."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    gpus = int(sum(node.get("GPU", 0) for node in nodes)) if use_gpus else 0
    if gpus:
        count = workers or gpus
        return count, {"num_cpus": 0, "num_gpus": 1 / -(-count // gpus)}
    cores = [node["CPU"] for node in nodes if node.get("CPU")]
    if not cores:
        raise UsageError("the cluster has no machine with a CPU to work on")
    count = workers or len(cores)
    share = min(cores) / -(-count // len(cores))
    # Ray takes a fraction only below 1, and rounds it to four places.
    return count, {"num_cpus": int(share) or int(share * 100) / 100}


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    """Ray, connected. A connection that the caller has made already is used and left open."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray
    import ray.data

    with ExitStack() as stack:
        if not ray.is_initialized():
            logging.getLogger("ray.data").setLevel(logging.ERROR)
            options = stack.enter_context(_private()) if address == "local" else {}
            stack.callback(ray.shutdown)
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
            except (ConnectionError, ValueError) as error:
                raise UsageError(f"cannot reach a Ray cluster at {address}: {error}") from error
        yield ray


@contextmanager
def _private() -> Iterator[dict[str, Any]]:
    """What keeps a new local cluster to this machine, and the options to start it with.

    Ray has no public switch for either. If it moves these names, the start fails.
    """
    with (
        # Every port on loopback: in this process, and in those that Ray starts.
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),
        # The API server, which Ray Data does not need, calls cloud providers' metadata addresses
        # even with the dashboard and usage statistics off. So does setting up a TPU.
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield {"include_dashboard": False, "resources": {"TPU": 0}, "object_store_memory": 1 << 28}
