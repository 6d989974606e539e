"""Build a DIOR-RSVG-C as section 4.1 of the grounding paper describes: a vision-language model enriches captions."""

import base64
import io
import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import InferenceClient

from skyground.console import progress_bar
from skyground.data.expression_layouts import REWRITES_FILE, Expression, json_lines, read_rsvg
from skyground.processing import open_image

MOST_ADDED_WORDS = 20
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

    if not rewritten:
        return "empty"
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
    done = {(row.get("image"), row.get("object")) for _, row in json_lines(path)}
    pending = [item for item in expressions if item.image in sampled and (item.image.name, item.place) not in done]
    # The Hub's token is for the Hub alone.
    client = (
        InferenceClient(base_url=base_url, api_key=os.environ.get("OPENAI_API_KEY", "none"))
        if base_url
        else InferenceClient()
    )
    dropped = 0
    with path.open("a", encoding="utf-8") as file, progress_bar() as bar:
        file.write("\n" * content.endswith(b"}"))
        for expression in bar.track(pending, description="rewriting"):
            text = _ask(client, model, expression)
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
    return len(pending) - dropped, dropped


def _ask(client: Any, model: str, expression: Expression) -> str:
    with open_image(expression.image) as source:
        source.read((0, 0, source.width, source.height)).convert("RGB").save(jpeg := io.BytesIO(), "JPEG", quality=90)
    content = [
        {
            "type": "image_url",
            "image_url": {"url": f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"},
        },
        {"type": "text", "text": INSTRUCTION.format(text=expression.item.text)},
    ]
    try:
        reply = client.chat_completion([{"role": "user", "content": content}], model=model, max_tokens=120)
    except Exception as error:  # the HTTP client's errors share no base with OSError
        raise OSError(f"{model}: the request failed; run the command again to resume: {error}") from error
    return " ".join((reply.choices[0].message.content or "").split()).strip('"')
