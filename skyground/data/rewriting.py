"""Build a DIOR-RSVG-C as section 4.1 of the grounding paper describes: a vision-language model enriches captions."""

import base64
import io
import json
import os
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import ChatCompletionOutput, InferenceClient
from huggingface_hub.errors import HfHubHTTPError

from skyground.console import notice, progress_bar
from skyground.data.expression_layouts import REWRITES_FILE, Expression, json_lines, read_rsvg
from skyground.processing import open_image

MOST_ADDED_WORDS = 20
TIMEOUT = 300  # seconds for one reply
BUSY_STATUSES = (408, 429, 502, 503, 504)
MOST_REQUESTS = 6  # for one reply, while the server is busy
LONGEST_WAIT = 900  # seconds
MOST_ASKINGS = 3  # for one caption, while the reply is empty or cut
MOST_UNANSWERED = 10  # captions in a row
SPATIAL_WORDS = {
    "left": "left",
    "right": "right",
    "up": "top|upper|above",
    "down": "bottom|lower|below",
    "middle": "middle|center|centre|central",
}
INSTRUCTION = (
    "This sentence picks out one object in the aerial image: {text!r}. Rewrite it as one natural, professional "
    "sentence that adds what you can see of the object's texture, colour, shape and surroundings. Keep every word "
    f"about position, add no other position, contradict nothing, and add at most {MOST_ADDED_WORDS} words. "
    "Reply with the sentence alone."
)


def fault_of(original: str, rewritten: str) -> str | None:
    def directions(text: str) -> set[str]:
        return {name for name, words in SPATIAL_WORDS.items() if re.search(rf"\b({words})\b", text.lower())}

    if len(rewritten.split()) > len(original.split()) + MOST_ADDED_WORDS:
        return "too long"
    return "spatial words differ" if directions(original) != directions(rewritten) else None


def rewrite_captions(root: Path, model: str, base_url: str | None, image_count: int, seed: int) -> tuple[int, int]:
    """Appends a line for each caption of a seeded sample of images. Returns how many were kept and dropped."""
    expressions, path = read_rsvg(root, "all"), root / REWRITES_FILE
    images = sorted({expression.image for expression in expressions})
    sampled = {images[index] for index in np.random.default_rng(seed).permutation(len(images))[:image_count]}
    path.touch()
    if not (content := path.read_bytes()).endswith(b"\n") and not content.endswith(b"}"):
        os.truncate(path, content.rfind(b"\n") + 1)  # a kill left half a line
    done = {(row.get("image"), row.get("object")) for _, row in json_lines(path) if row.get("dropped") != "empty"}
    pending = [item for item in expressions if item.image in sampled and (item.image.name, item.place) not in done]
    # The Hub's token is for the Hub alone.
    client = (
        InferenceClient(base_url=base_url, api_key=os.environ.get("OPENAI_API_KEY", "none"), timeout=TIMEOUT)
        if base_url
        else InferenceClient(timeout=TIMEOUT)
    )
    dropped = unanswered = unanswered_in_a_row = 0
    with path.open("a", encoding="utf-8") as file, progress_bar() as bar:
        file.write("\n" * content.endswith(b"}"))
        for expression in bar.track(pending, description="rewriting"):
            text = _ask(client, model, expression)
            unanswered_in_a_row = 0 if text else unanswered_in_a_row + 1
            if unanswered_in_a_row == MOST_UNANSWERED:
                raise OSError(f"{model}: its replies are empty or cut short; what it wrote before is kept in {path}")
            if not text:  # no line is written, so the next run asks again
                unanswered += 1
                continue
            fault = fault_of(expression.item.text, text)
            result = {"text": None, "dropped": fault} if fault else {"text": text}
            row = {
                "image": expression.image.name,
                "object": expression.place,
                **result,
                "origin": "model-written",
                "model": model,
            }
            print(json.dumps(row), file=file, flush=True)
            dropped += fault is not None
    if unanswered:
        notice(f"{model}: gave no whole reply for {unanswered:,} of the captions; run the command again to retry them")
    return len(pending) - dropped - unanswered, dropped


def _ask(client: InferenceClient, model: str, expression: Expression) -> str:
    """The rewritten caption, or nothing if no reply was whole."""
    with open_image(expression.image) as source:
        source.read((0, 0, source.width, source.height)).convert("RGB").save(jpeg := io.BytesIO(), "JPEG", quality=90)
    content = [
        {
            "type": "image_url",
            "image_url": {"url": f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"},
        },
        {"type": "text", "text": INSTRUCTION.format(text=expression.item.text)},
    ]
    for _ in range(MOST_ASKINGS):
        for choice in _request(client, model, [{"role": "user", "content": content}]).choices or []:
            answer = (choice.message.content or "").rpartition("</think>")[2]
            if choice.finish_reason not in ("length", "content_filter") and (
                text := " ".join(answer.split()).strip('"')
            ):
                return text
    return ""


def _request(client: InferenceClient, model: str, messages: list[dict[str, Any]]) -> ChatCompletionOutput:
    """No limit on tokens is sent: reasoning models refuse `max_tokens`, and spend a small limit on their reasoning."""
    attempt = 0
    while True:
        attempt += 1
        try:
            return client.chat_completion(messages, model=model)
        except Exception as error:  # the HTTP client's errors share no base with OSError
            wait = _seconds_to_wait(error, attempt)
            if wait is None or wait > LONGEST_WAIT or attempt == MOST_REQUESTS:
                raise OSError(f"{model}: the request failed; run the command again to resume: {error}") from error
            notice(f"{model}: is busy; asking again in {wait:.0f} s")
            time.sleep(wait)


def _seconds_to_wait(error: Exception, attempt: int) -> float | None:
    """None where waiting would not help. `Retry-After` holds seconds or a date."""
    if isinstance(error, TimeoutError) or "Timeout" in type(error).__name__:
        return 0
    if not isinstance(error, HfHubHTTPError) or error.response.status_code not in BUSY_STATUSES:
        return None
    asked = error.response.headers.get("Retry-After", "")
    with suppress(ValueError):
        return max(0, float(asked))
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(asked).timestamp() - time.time())
    return 2.0**attempt
