"""Restarts each of two replicas in turn, under load through the shipped proxy, and counts losses.

Needs Linux, haproxy and dnsmasq.
"""

import argparse
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from cluster import REPLICAS, Cluster


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument(
        "--pause", type=float, default=0, help="seconds between a client's requests"
    )
    arguments = parser.parse_args()
    with Cluster() as cluster:
        cluster.start_proxy()
        cluster.start(*REPLICAS)
        start = time.monotonic()
        with cluster.load(arguments.clients, arguments.pause) as outcomes:
            for address in REPLICAS:
                time.sleep(2)
                cluster.stop(address)
                cluster.start(address)
            time.sleep(2)
        seconds = time.monotonic() - start
        since = [cluster.answered(address, "/detect") for address in REPLICAS]
    print(f"{arguments.clients} clients, {seconds:.0f} s, {len(REPLICAS)} restarts")
    print(f"Outcomes: {dict(outcomes)}. Answered by each replica since its restart: {since}")
    print(f"Lost: {outcomes.total() - outcomes[200]} of {outcomes.total()} requests")


if __name__ == "__main__":
    main()
