"""Asking an OpenAI-compatible server, and keeping its replies."""

import hashlib
import json
import logging
import os
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

from hallu_jax.errors import HalluError, RowError, RunError
from hallu_jax.io.locations import cache_dir
from hallu_jax.io.output import write_whole

logger = logging.getLogger(__name__)

T = TypeVar("T")
RETRIES, TIMEOUT_SECONDS = 5, 300.0
# HTTP statuses that one row can cause, as by its length. Every later row would meet any other failure too.
_ROW_STATUSES = (400, 408, 413, 422, 504)


class Endpoint:
    """One model of the server at `OPENAI_BASE_URL`. There is no default server."""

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

    def ask(self, prompt: str, read: Callable[[str], T]) -> T:
        """The reply as `read` understands it. One that it refuses is not kept, and so is asked again."""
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
        """A server may repeat it. A placeholder of a few letters may be any word, and is no secret."""
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text


def _text(content: Any) -> str:
    """Returns a message's text. Mistral's reasoning models give a list of parts, with their thoughts."""
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content or () if part["type"] == "text")
