"""Asks a language model to judge a claim (after Luo et al. 2023), on a server that the user names."""

import hashlib
import json
import logging
import os
import re
import textwrap
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from hallu_jax.claims.detector import Assessment, ClaimDetector, Finding
from hallu_jax.claims.rows import Case
from hallu_jax.claims.text.sentences import whole
from hallu_jax.errors import HalluError, RowError, RunError, or_error
from hallu_jax.io.downloads import cache_dir
from hallu_jax.io.model_folder import ModelFolder, Threshold
from hallu_jax.io.output import write_whole

KIND = "claim_llm_judge"
REQUESTS_AT_ONCE = 4
_TASK = "Does the context support everything that the claim states?"
_AT_ONCE = "Reply with one word: yes or no."
_REASONED = "Think step by step. End with a line that says 'Verdict: yes' or 'Verdict: no'."
_YES_OR_NO = r"(yes|no)(?=[^\w\s/]|\s*$)"  # Not "no idea", "yes or no" or "yes/no".

RETRIES, TIMEOUT_SECONDS = 5, 300.0
# HTTP statuses that one row can cause, as by its length. Every later row would meet any other failure too.
_ROW_STATUSES = (400, 408, 413, 422, 504)
logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class JudgeSettings:
    """Names the model and its manner. It has no address, so no folder can decide where text is sent."""

    model: str
    chain_of_thought: bool


class JudgeDetector(ClaimDetector):
    """Scores a whole claim 0 or 1. `batch_size` is the number of requests in flight."""

    chunk_size = 32

    def __init__(self, folder: ModelFolder) -> None:
        super().__init__(folder)
        self._settings = folder.settings_as(JudgeSettings)
        self._endpoint = Endpoint(self._settings.model)

    def assess(self, cases: Sequence[Case], batch_size: int | None) -> list[Assessment]:
        with ThreadPoolExecutor(batch_size or REQUESTS_AT_ONCE) as pool:
            return list(pool.map(partial(or_error, self._findings), cases))

    def _findings(self, case: Case) -> list[Finding]:
        question = f"The claim answers this question:\n{case.question}\n\n" if case.question else ""
        manner = _REASONED if self._settings.chain_of_thought else _AT_ONCE
        prompt = f"Context:\n{case.context}\n\n{question}Claim:\n{case.claim}\n\n{_TASK} {manner}"
        return [Finding(whole(case.claim), float(not self._endpoint.ask(prompt, self._is_supported)))]

    def _is_supported(self, reply: str) -> bool:
        said = reply.rpartition("</think>")[2].strip()  # Local servers pass a model's thoughts on.
        verdicts = re.findall(rf"(?im)\b(?:verdict|answer)\W*:\W*{_YES_OR_NO}", said)
        # Reasoning may begin with a "No" that is not its verdict.
        if not verdicts and (not self._settings.chain_of_thought or len(said.split()) == 1):
            verdicts = re.findall(rf"(?im)\A\W*{_YES_OR_NO}", said)
        if not verdicts:
            raise RowError(f"the judge's reply has no verdict: {textwrap.shorten(reply, 120)!r}")
        return verdicts[-1].lower() == "yes"


class Endpoint:
    """Asks one model of the OpenAI-compatible server at `OPENAI_BASE_URL`. There is no default server."""

    def __init__(self, model: str) -> None:
        try:
            import openai
        except ImportError as error:
            raise HalluError("an LLM judge needs the extra [judge]: pip install openai") from error
        self._model, self._url = model, os.environ.get("OPENAI_BASE_URL", "")
        if not self._url.startswith(("http://", "https://")):
            raise HalluError(
                "an LLM judge sends your text to OPENAI_BASE_URL; set it, such as to http://localhost:8000/v1"
            )
        self._key = os.environ.get("OPENAI_API_KEY") or "no-key"  # A local server wants none.
        self._client = openai.OpenAI(
            base_url=self._url, api_key=self._key, max_retries=RETRIES, timeout=TIMEOUT_SECONDS
        )
        self._takes_temperature = True

    def ask(self, prompt: str, read: Callable[[str], bool]) -> bool:
        """Returns the reply as `read` understands it. Replies are cached, unless `read` refuses them."""
        request = json.dumps([self._url, self._model, prompt]).encode()
        kept = cache_dir("replies") / f"{hashlib.sha256(request).hexdigest()}.txt"
        if kept.is_file():
            return read(kept.read_text(encoding="utf-8"))
        reply = self._without_key(self._reply(prompt))
        understood = read(reply)
        kept.parent.mkdir(parents=True, exist_ok=True)
        write_whole(kept, reply)
        return understood

    def _reply(self, prompt: str) -> str:
        import openai

        try:
            choice = self._completion(prompt).choices[0]
            refused, reply = choice.message.refusal, _text(choice.message.content)
        except openai.APITimeoutError:
            raise RowError(f"the judge did not answer within {TIMEOUT_SECONDS:g} s") from None
        except openai.OpenAIError as error:
            if isinstance(error, openai.APIStatusError) and error.status_code in _ROW_STATUSES:
                raise RowError(f"the judge's server refused the row ({self._told(error)})") from None
            raise RunError(
                f"the judge's server failed ({self._told(error)}); replies so far are kept"
            ) from None
        except (AttributeError, LookupError, TypeError, ValueError):  # The client does not check a body.
            raise RowError("the judge's server did not reply with a chat completion") from None
        if refused or choice.finish_reason == "content_filter":
            raise RowError("the judge refused to answer")
        if choice.finish_reason == "length":
            raise RowError("the judge's reply was cut off by the server's limit on tokens")
        return reply

    def _completion(self, prompt: str) -> Any:
        """Asks at temperature 0, unless the model has refused that, as reasoning models do."""
        import openai

        request: dict[str, Any] = {"model": self._model, "messages": [{"role": "user", "content": prompt}]}
        if self._takes_temperature:
            try:
                return self._client.chat.completions.create(**request, temperature=0)
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                if "temperature" not in error.response.text.lower():
                    raise
        completion = self._client.chat.completions.create(**request)
        # Only success shows that the temperature was the cause: a refusal may just quote the request.
        if self._takes_temperature:
            self._takes_temperature = False
            logger.warning("warning: %s refuses temperature 0, so it may not repeat a verdict", self._model)
        return completion

    def _told(self, error: Exception) -> str:
        return textwrap.shorten(self._without_key(str(error)), 300)

    def _without_key(self, text: str) -> str:
        """Hides the API key, which a server may repeat. A placeholder of a few letters is no secret."""
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text


def _text(content: Any) -> str:
    """Returns a message's text. Mistral's reasoning models give a list of parts, with their thoughts."""
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content or () if part["type"] == "text")


def _folder(*, chain_of_thought: bool) -> ModelFolder:
    if not (model := os.environ.get("HALLU_JAX_JUDGE_MODEL")):
        raise HalluError("an LLM judge needs HALLU_JAX_JUDGE_MODEL, a model of the server at OPENAI_BASE_URL")
    settings = JudgeSettings(model=model, chain_of_thought=chain_of_thought)
    return ModelFolder(KIND, {}, asdict(settings), Threshold(0.5, "the judge's scores are 0 or 1"))


zero_shot = partial(_folder, chain_of_thought=False)
chain_of_thought = partial(_folder, chain_of_thought=True)
