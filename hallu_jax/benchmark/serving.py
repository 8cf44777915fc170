"""Measures the throughput and latency of `hallu-jax serve`, on a server that it starts on loopback."""

import argparse
import contextlib
import http.client
import itertools
import json
import os
import secrets
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from hallu_jax.claims.rows import COLUMNS
from hallu_jax.errors import HalluError, RunError
from hallu_jax.io.output import encoded, to_json
from hallu_jax.io.rows import read_records

_REPLY_SECONDS = 300


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m hallu_jax.benchmark.serving", description=__doc__)
    parser.add_argument("file", metavar="FILE", help="rows as check reads them; each request sends one")
    parser.add_argument("--model", default="default", help="as for serve")
    parser.add_argument("--precision", default="float32", help="as for serve")
    parser.add_argument("--clients", metavar="N", type=int, nargs="+", default=[1, 16], help="default: 1 16")
    parser.add_argument("--seconds", type=float, default=60, help="for each number of clients (default: 60)")
    arguments = parser.parse_args(argv)
    if min(arguments.clients) < 1 or not 0 < arguments.seconds < float("inf"):
        parser.error("--clients and --seconds must be above 0")
    try:
        records = read_records(arguments.file, columns=COLUMNS)
        bodies = [encoded(to_json({"rows": [record.fields]})) for record in records]
        if len(set(bodies)) < max(arguments.clients):  # Equal rows in one batch are scored only once.
            raise HalluError(
                f"{arguments.file} must have at least as many distinct rows as there are clients"
            )
        token = secrets.token_urlsafe()
        with _server(token, "--model", arguments.model, "--precision", arguments.precision) as port:
            print("| Clients | Requests | Rows a second | Median, ms | 99th percentile, ms |")
            print("|---|---|---|---|---|")
            for clients in arguments.clients:
                began = time.perf_counter()
                seconds = _latencies(port, token, bodies, clients, until=began + arguments.seconds)
                rate = len(seconds) / (time.perf_counter() - began)
                median, slow = 1000 * np.percentile(seconds, [50, 99])
                print(f"| {clients} | {len(seconds):,} | {rate:,.1f} | {median:,.0f} | {slow:,.0f} |")
    except (HalluError, OSError) as error:
        sys.exit(f"error: {error}")


@contextlib.contextmanager
def _server(token: str, *flags: str) -> Iterator[int]:
    """Yields the port of a warm server, and stops it afterwards."""
    command = [sys.executable, "-m", "hallu_jax", "serve", "--port", "0", *flags]
    environment = os.environ | {"HALLU_JAX_TOKEN": token}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        assert server.stderr
        try:
            for line in server.stderr:
                sys.stderr.write(line)
                if line.startswith("Serving on "):
                    # A pipe that nobody reads would fill, and block the server.
                    threading.Thread(target=sys.stderr.writelines, args=(server.stderr,)).start()
                    yield int(line.rpartition(":")[2])
                    return
            raise RunError("the server did not start")
        finally:
            server.kill()


def _latencies(port: int, token: str, bodies: Sequence[bytes], clients: int, until: float) -> list[float]:
    """Returns the seconds that each request took. A client sends its next as soon as it has a reply."""
    upcoming = itertools.cycle(bodies)

    def client(_: int) -> list[float]:
        seconds: list[float] = []
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, _REPLY_SECONDS)) as connection:
            while (sent := time.perf_counter()) < until or not seconds:
                connection.request("POST", "/check", next(upcoming), {"Authorization": f"Bearer {token}"})
                reply = json.load(connection.getresponse())
                seconds.append(time.perf_counter() - sent)
                if reason := reply.get("detail") or reply["results"][0].get("error"):
                    raise RunError(f"a row was not scored, which would flatter the figures: {reason}")
        return seconds

    with ThreadPoolExecutor(clients) as pool:
        return [each for seconds in pool.map(client, range(clients)) for each in seconds]


if __name__ == "__main__":
    main()
