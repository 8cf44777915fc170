"""The server as a real process on loopback."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import pytest

pytest.importorskip("fastapi")
pytest.importorskip("uvicorn")

from hallu_jax.benchmark import serving as benchmark
from hallu_jax.cli.main import main
from hallu_jax.serving import server
from tests.fakes import CONTEXT, claims, read_rows, run, write_rows

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
TOKEN = "made-up-0123456789"
# A server with room for one waiting row, whose detector waits for a line of input in each batch.
HELD = """
import sys
from hallu_jax.cli.process import configure_process
from hallu_jax.serving import batcher, server
from tests.fakes import NewWords

class Held(NewWords):
    def assess(self, cases, batch_size):
        print("scoring", flush=True)
        sys.stdin.readline()
        return super().assess(cases, batch_size)

configure_process()
batcher.MAX_WAITING_ROWS, server.BODY_SECONDS = 1, 2
server.serve(Held, host="127.0.0.1", port=int(sys.argv[1]))
"""


@contextlib.contextmanager
def started(*arguments, token=""):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = os.environ | {"HALLU_JAX_TOKEN": token}
    with subprocess.Popen(
        [sys.executable, *arguments], cwd=ROOT, env=environment, text=True, **pipes
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def port_of(process):
    said = ""
    while not (line := process.stderr.readline()).startswith("Serving on http://127.0.0.1:"):
        assert line, said
        said += line
    return int(line.rpartition(":")[2])


def ask(port, body=None, path="/check", **headers):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        sent = json.dumps(body) if isinstance(body, dict | list) else body
        connection.request("GET" if body is None else "POST", path, sent, headers)
        response = connection.getresponse()
        return response.status, json.load(response)


@pytest.fixture(scope="module")
def port():
    with started("-m", "hallu_jax", "serve", "--model", "word-count", "--port", "0") as process:
        yield port_of(process)
        process.terminate()
        assert process.communicate(timeout=60) == ("", "")  # No text and no traceback, whatever was sent.
        assert process.returncode == 0


def test_results_are_the_rows_that_check_writes(port, tmp_path):
    chat = [{"role": "system", "content": CONTEXT}, {"role": "assistant", "content": "It costs ten euros."}]
    rows = [
        *read_rows(ROOT / "examples/answers.jsonl"),
        *claims("", "😀 The ferry sinks.", "Half a \ud83d pair.", note=float("nan")),
        {"messages": chat},
        {"response": "The ferry sinks.", "retrieved_contexts": [CONTEXT]},
        {"claim": "It has no context."},
    ]
    file, output = write_rows(tmp_path / "in.jsonl", rows), tmp_path / "out.jsonl"
    assert main(["check", str(file), "--model", "word-count", "--output", str(output)]) == 1
    assert ask(port, {"rows": rows}) == (200, {"results": read_rows(output)})


def test_a_row_of_the_wrong_kind_costs_only_itself(port):
    status, reply = ask(
        port, {"rows": [None, "text", [1], {"claim": {}, "context": 5}, *claims("It sinks.")]}
    )
    assert (status, [each["status"] for each in reply["results"]]) == (200, ["error"] * 4 + ["ok"])
    assert ask(port, {"rows": []}) == (200, {"results": []})


def test_concurrent_clients_get_their_own_results(port):
    bodies = [{"rows": claims(*["The ferry" + " sinks" * n + "."] * (1 + n % 3), id=n)} for n in range(48)]
    with ThreadPoolExecutor(16) as pool:
        together = list(pool.map(lambda body: ask(port, body), bodies))
    assert together == [ask(port, body) for body in bodies]
    assert [reply["results"][0]["id"] for _, reply in together] == list(range(48))


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        pytest.param(b'{"rows": [', {}, 400, "not JSON", id="cut"),
        pytest.param(b'{"rows": ["caf\xe9"]}', {}, 400, "utf-8", id="cp1252"),
        pytest.param(b"[" * 100_000, {}, 400, "not JSON", id="deep"),
        (claims("It sinks."), {}, 422, '{"rows"'),
        ({"rows": {}}, {}, 422, '{"rows"'),
        ({"rows": [], "threshold": 0.1}, {}, 422, "no other key"),
        ({"rows": [{}] * 1001}, {}, 413, "1,000 rows"),
        (b"", {"Content-Length": str(10**10)}, 413, "16,000,000 bytes"),  # Refused before any of it is sent.
        ((b" " * 10**6,) * 17, {}, 413, "16,000,000 bytes"),
        ({"rows": []}, {"Origin": "https://localhost.example.org"}, 403, "other sites"),
        ({"rows": []}, {"Origin": "null"}, 403, "other sites"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(port, body, headers, status, cause):
    refused, reply = ask(port, body, **headers)
    assert (refused, cause in reply["detail"]) == (status, True)
    assert ask(port, path="/health?claim=private") == (200, {"status": "ok"})


def test_the_openapi_page_describes_what_is_really_sent(port):
    _, page = ask(port, path="/openapi.json")
    request = page["paths"]["/check"]["post"]["requestBody"]["content"]["application/json"]
    rows = [*request["example"]["rows"], {}]
    _, reply = ask(port, {"rows": rows}, Origin=f"http://localhost:{port}")  # As the page's own button does.
    scored, failed = reply["results"]
    assert (scored["status"], failed["status"]) == ("ok", "error")
    schemas = page["components"]["schemas"]
    for name, sent in [("Result", scored), ("Result", failed), ("Sentence", scored["sentences"][0])]:
        assert set(schemas[name]["required"]) <= set(sent) <= set(schemas[name]["properties"])
    assert all(field["description"] for field in schemas["Result"]["properties"].values())


def test_warming_up_the_token_a_full_queue_and_sigterm():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with ThreadPoolExecutor(3) as pool, started("-c", HELD, str(port), token=TOKEN) as process:

        def post(claim):
            return pool.submit(ask, port, {"rows": claims(claim)}, Authorization=f"Bearer {TOKEN}")

        assert process.stdout.readline() == "scoring\n"
        with pytest.raises(ConnectionRefusedError):
            ask(port, path="/health")
        print(file=process.stdin, flush=True)
        assert port_of(process) == port

        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer \xe9"}):
            assert ask(port, {"rows": []}, **headers)[0] == 401
        running = post("The ferry sinks.")
        assert process.stdout.readline() == "scoring\n"
        others = as_completed([post("The ferry flies."), post("The ferry sings.")])
        assert next(others).result() == (503, {"detail": "the queue is full; try again later"})
        stalled = {"Content-Length": "9", "Authorization": f"Bearer {TOKEN}"}
        assert ask(port, b"{", **stalled)[0] == 408
        assert ask(port, path="/health")[0] == 200

        process.terminate()
        with pytest.raises(ConnectionError):
            for _ in range(1200):
                ask(port, path="/health")
                time.sleep(0.05)
        assert process.communicate("\n\n", timeout=60) == ("scoring\n", "")
        assert process.returncode == 0
        for status, reply in (running.result(), next(others).result()):
            assert (status, reply["results"][0]["hallucinated"]) == (200, True)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "example.org"])
def test_an_address_beyond_loopback_needs_a_token(host, monkeypatch, capsys):
    monkeypatch.setenv("HALLU_JAX_TOKEN", " ")
    monkeypatch.setattr(server, "_bound_socket", lambda *_: pytest.fail("it went on to open a socket"))
    assert run(monkeypatch, None, "serve", "--host", host) == 2
    assert "set HALLU_JAX_TOKEN" in capsys.readouterr().err


def test_a_taken_port_is_reported_before_the_model_loads(port, monkeypatch, capsys):
    assert run(monkeypatch, None, "serve", "--port", port) == 2
    assert f"cannot serve on 127.0.0.1, port {port}" in capsys.readouterr().err


def test_the_benchmark_gives_a_line_for_each_number_of_clients(tmp_path, capsys):
    file = write_rows(tmp_path / "in.jsonl", claims(*(f"Ferry {n} sinks." for n in range(16))))
    benchmark.main([str(file), "--model", "word-count", "--seconds", "0.2"])
    table = [line.replace(",", "").strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()]
    assert [row[0] for row in table[2:]] == ["1", "16"]
    for clients, requests, _, median, slow in table[2:]:
        assert int(requests) >= int(clients)
        assert int(median) <= int(slow)


def test_a_navigation_model_is_refused_without_naming_flags_that_serve_lacks(capsys):
    assert main(["serve", "--port", "0", "--model", "every-word"]) == 2
    assert "serves claim detectors, and every-word is a navigation model" in capsys.readouterr().err
