"""The LLM judge, through the official client, against a scripted server on loopback."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

pytest.importorskip("openai")

import hallu_jax
from hallu_jax.claims.baselines import judge
from hallu_jax.cli.main import main

KEY = "sk-made-up-0123456789"
ROW = {"claim": "The ferry leaves at noon.", "context": "The ferry leaves at nine.", "question": "When?"}


def says(content, finish_reason="stop", **message):
    return 200, {"choices": [{"message": {"content": content, **message}, "finish_reason": finish_reason}]}


def text(words):
    return {"type": "text", "text": words}


def thinking(words):
    return {"type": "thinking", "thinking": [text(words)]}


class Scripted(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        status, body = self.server.replies.pop(0)
        if status is None:
            return time.sleep(1)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.requests, server.replies = [], []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("HALLU_JAX_JUDGE_MODEL", "tiny")
        monkeypatch.setenv("HALLU_JAX_CACHE", str(tmp_path / "cache"))
        yield server
        server.shutdown()


def judged(name="llm-judge"):
    (result,) = hallu_jax.load(name).check([ROW])
    return result


@pytest.mark.parametrize(
    ("name", "reply", "hallucinated"),
    [
        ("llm-judge", "Yes", False),
        ("llm-judge", "**No.** It leaves at nine.", True),
        ("llm-judge", "<think>Yes, or maybe not.</think>\nno", True),
        ("llm-judge", "No idea.", None),
        ("llm-judge", "yes or no", None),
        ("llm-judge", "I cannot help with that.", None),
        ("llm-judge", "", None),
        ("llm-judge", None, None),
        ("llm-judge", [thinking("Yes, or maybe not."), text("No.")], True),
        ("llm-judge", [thinking("Yes.")], None),
        ("llm-judge-cot", [text("Verdict: y"), thinking("Verdict: no"), text("es")], False),
        ("llm-judge-cot", "No, wait. Verdict: no?\nBoth agree.\n\n**Verdict:** YES", False),
        ("llm-judge-cot", "Yes, it names a ferry. The time differs.\nVerdict: no", True),
        ("llm-judge-cot", "Yes, it names a ferry. The time differs.", None),
    ],
)
def test_a_reply_gives_its_verdict_or_an_error_row(server, name, reply, hallucinated):
    server.replies = [says(reply)]
    result = judged(name)
    assert (result.hallucinated, result.status) == (hallucinated, "error" if hallucinated is None else "ok")
    (request,) = server.requests
    assert all(part in request["messages"][0]["content"] for part in ROW.values())


def test_only_verdicts_are_kept_and_only_for_their_model(server, monkeypatch):
    server.replies = [says("Hmm."), says("no"), says("yes")]
    assert [judged().hallucinated for _ in range(3)] == [None, True, True]
    monkeypatch.setenv("HALLU_JAX_JUDGE_MODEL", "other")
    assert judged().hallucinated is False


def test_a_rate_limit_is_waited_out(server):
    server.replies = [(429, {}), (503, {}), says("no")]
    assert judged().hallucinated


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((None, None), "did not answer within"),
        ((400, {"error": {"message": "context too long"}}), "context too long"),
        ((413, {"error": {"message": "Request too large"}}), "Request too large"),
        ((413, "<html>Request Entity Too Large</html>"), "413"),
        ((504, {}), "504"),
        (says(7), "not reply with a chat completion"),
        (says(["yes"]), "not reply with a chat completion"),
        (says([{"text": "yes"}]), "not reply with a chat completion"),
        ((200, {}), "not reply with a chat completion"),
        (says("yes", refusal="I decline."), "refused to answer"),
        (says("Verdict: yes, but", "length"), "cut off"),
    ],
)
def test_a_failure_on_one_row_costs_only_that_row(server, monkeypatch, reply, cause):
    monkeypatch.setattr(judge, "RETRIES", 0)
    monkeypatch.setattr(judge, "TIMEOUT_SECONDS", 0.5 if reply[0] is None else 60)
    server.replies = [reply, says("yes")]
    rows = [ROW, ROW | {"claim": "The ferry leaves at nine."}]
    failed, scored = hallu_jax.load("llm-judge").check(rows, batch_size=1)
    assert (cause in failed.error, scored.status) == (True, "ok")


@pytest.mark.parametrize(
    "message",
    [
        "Unsupported value: 'temperature' does not support 0 with this model.",
        "Unsupported parameter: 'temperature' is not supported with this model.",
    ],
)
def test_a_model_that_refuses_a_temperature_is_asked_without_one(server, message):
    server.replies = [(400, {"error": {"message": message}}), says("no"), says("yes")]
    results = hallu_jax.load("llm-judge").check([ROW, ROW | {"claim": "It leaves at nine."}], batch_size=1)
    assert [result.hallucinated for result in results] == [True, False]
    assert [request.get("temperature", "none") for request in server.requests] == [0, "none", "none"]


def test_a_refusal_that_only_quotes_the_temperature_leaves_it_at_zero(server):
    server.replies = [(422, {"detail": "too long", "input": {"temperature": 0}}), (422, {}), says("yes")]
    results = hallu_jax.load("llm-judge").check([ROW, ROW | {"claim": "It leaves at nine."}], batch_size=1)
    assert [result.status for result in results] == ["error", "ok"]
    assert server.requests[-1]["temperature"] == 0


def test_the_key_reaches_no_message_and_no_file(server, tmp_path, capsys):
    (tmp_path / "in.jsonl").write_text(json.dumps(ROW))
    command = ["check", str(tmp_path / "in.jsonl"), "--model", "llm-judge", "--output"]
    for status, reply in (
        (1, (404, {"error": {"message": f"bad key {KEY}"}})),
        (1, says(KEY)),
        (0, says(f"No. {KEY}")),
    ):
        server.replies = [reply]
        assert main([*command, str(tmp_path / f"{len(server.requests)}.jsonl")]) == status
    said = "".join(capsys.readouterr())
    assert "bad key [key]" in said
    assert KEY not in said + "".join(file.read_text() for file in tmp_path.rglob("*") if file.is_file())


@pytest.mark.parametrize("name", ["OPENAI_BASE_URL", "HALLU_JAX_JUDGE_MODEL"])
def test_there_is_no_default_server_or_model(server, monkeypatch, name):
    monkeypatch.delenv(name)
    with pytest.raises(hallu_jax.HalluError, match=name):
        hallu_jax.load("llm-judge")
