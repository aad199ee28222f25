"""What the client and the command line cost: a call's overhead, `--help`, and a folder's rate."""

import argparse
import asyncio
import itertools
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

import faceparts
from faceparts.cores import usable_cores
from faceparts_client import AsyncClient, Client

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support import ASTRONAUT, DATA, FACEPARTS, serving


async def overhead(calls: int) -> None:
    """Against bare httpx with `.json()`, turn about, so that drift touches both alike."""
    data = ASTRONAUT.read_bytes()
    with serving(stderr=subprocess.DEVNULL) as server, Client(server.url) as sdk:
        url = f"{server.url}/components"
        async with AsyncClient(server.url) as async_sdk, httpx.AsyncClient() as async_bare:

            async def awaited_bare() -> None:
                (await async_bare.post(url, content=data)).json()

            with httpx.Client() as bare:
                ways = {
                    "httpx": lambda: bare.post(url, content=data).json(),
                    "Client, bytes": lambda: sdk.components(data),
                    "Client, path": lambda: sdk.components(ASTRONAUT),
                    "httpx, async": awaited_bare,
                    "AsyncClient, bytes": lambda: async_sdk.components(data),
                    "AsyncClient, path": lambda: async_sdk.components(ASTRONAUT),
                }
                seconds: dict[str, list[float]] = {name: [] for name in ways}
                for _, (name, call) in itertools.product(range(calls), ways.items()):
                    start = time.process_time()
                    if asyncio.iscoroutine(result := call()):
                        await result
                    seconds[name].append(time.process_time() - start)
    print(f"The caller's CPU time for /components, median of {calls}:")
    for name, times in seconds.items():
        ms = 1000 * statistics.median(times)
        if name.startswith("httpx"):
            base = ms
        print(f"  {name:20}{ms:5.2f} ms" + (f"  ({ms - base:+.2f})" if "Client" in name else ""))


def timed(*words: object) -> tuple[float, float]:
    """A command's seconds on the clock, and of CPU with its workers'."""

    def now() -> tuple[float, float]:
        return time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = now()
    subprocess.run([*FACEPARTS, *map(str, words)], stdout=subprocess.DEVNULL, check=True)
    end = now()
    return end[0] - start[0], end[1] - start[1]


def help_time() -> None:
    clock, cpu = map(statistics.median, zip(*(timed("--help") for _ in range(5)), strict=True))
    print(f"--help: {clock:.3f} s ({cpu:.3f} s of CPU)")


def folder_rate(source: Path, count: int) -> None:
    photos = list(itertools.islice(itertools.cycle(sorted(source.glob("*.jpg"))), count))
    detector = faceparts.Detector()
    detector.components(photos[0])
    start = time.perf_counter(), time.process_time()
    for photo in photos:
        detector.components(photo)
    clock, cpu = time.perf_counter() - start[0], time.process_time() - start[1]
    print(f"components on {count} photos from {source.name}, in photos a second a core:")
    print(f"  in-process    {count / clock:6.1f}")
    started, started_cpu = timed("components", photos[0])
    with tempfile.TemporaryDirectory() as folder:
        for number, photo in enumerate(photos):
            Path(folder, f"{number}.jpg").symlink_to(photo.resolve())
        for jobs in sorted({1, usable_cores()}):
            took, used = timed("components", folder, "--jobs", jobs)
            print(
                f"  --jobs {jobs:<6} {count / took / jobs:6.1f}  {clock / took / jobs:4.0%}; "
                f"after its start {clock / (took - started) / jobs:.0%}, "
                f"or {cpu / (used - started_cpu):.0%} by CPU time"
            )
    print(f"  The start, with one photo, takes {started:.2f} s.")


def main() -> None:
    fddb = DATA / "dev/fddb"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=fddb if fddb.is_dir() else ASTRONAUT.parent)
    parser.add_argument("--photos", type=int, default=2000, help="the folder's, over and over")
    parser.add_argument("--calls", type=int, default=100)
    arguments = parser.parse_args()
    asyncio.run(overhead(arguments.calls))
    help_time()
    folder_rate(arguments.folder, arguments.photos)


if __name__ == "__main__":
    main()
