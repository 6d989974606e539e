"""Where a ranker's run differs from a detector's: its start, and its validation."""

from typing import Any

import numpy as np
import torch
from accelerate.utils import send_to_device
from transformers import AutoConfig, AutoTokenizer, ViTImageProcessor

from skyground.data.builder import LabelledSet
from skyground.evaluation.grounding_metric import GroundingMetric
from skyground.hub.loading import load_model
from skyground.modeling import BoxRankerConfig, BoxRankerForVisualGrounding
from skyground.processing import PATCH_SIDE, BoxRankerProcessor
from skyground.training.ranker import nouns
from skyground.training.ranker.batches import choice_inputs, names_colour
from skyground.training.ranker.written import written_in
from skyground.training.recipe import Recipe

SENTENCES_AT_ONCE = 64


def start_ranker(recipe: Recipe) -> tuple[BoxRankerForVisualGrounding, BoxRankerProcessor]:
    if recipe.start.checkpoint:
        model, processor = load_model(recipe.start.checkpoint, dtype=torch.float32, **recipe.model)
        if not isinstance(model, BoxRankerForVisualGrounding):
            raise ValueError(f"{recipe.start.checkpoint}: is not a ranker, so a ranker cannot start from it")
        return model, make_processor(processor.tokenizer)
    name = recipe.start.text_encoder
    text_config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    model = BoxRankerForVisualGrounding(BoxRankerConfig(**{"text_config": text_config, **recipe.model})).float()
    model.load_text_encoder(name)
    model.text_encoder.copy_pretrained_layers()
    return model, make_processor(AutoTokenizer.from_pretrained(name, trust_remote_code=False))


def make_processor(tokenizer: Any) -> BoxRankerProcessor:
    patches = ViTImageProcessor(
        size={"height": PATCH_SIDE, "width": PATCH_SIDE}, image_mean=[0.0] * 3, image_std=[1.0] * 3
    )
    return BoxRankerProcessor(patches, tokenizer, nouns.synonyms(), nouns.kinds(), nouns.lexicon())


def score_choices(
    model: BoxRankerForVisualGrounding, processor: BoxRankerProcessor, data: LabelledSet
) -> dict[str, Any]:
    """Given the true boxes, on the sentences that leave a choice and name no colour."""
    cases = [case for case in written_in(data) if case.has_rival and not names_colour(case.text)]
    if not cases:
        raise ValueError(
            "a ranker is validated on expressions whose object has a rival of its class, and there is none"
        )
    predictions = []
    model.eval()
    with torch.no_grad():
        for first in range(0, len(cases), SENTENCES_AT_ONCE):
            some = cases[first : first + SENTENCES_AT_ONCE]
            inputs = choice_inputs(processor, [(case, np.ones(len(case.boxes))) for case in some])
            logits = model(**send_to_device(inputs, model.device)).logits
            predictions += [case.boxes[int(own.argmax())].tolist() for case, own in zip(some, logits, strict=True)]
    model.train()
    references = [case.boxes[case.target].tolist() for case in cases]
    return GroundingMetric(keep_in_memory=True).compute(predictions=predictions, references=references)
