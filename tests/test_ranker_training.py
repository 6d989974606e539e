"""The ranker's training data, and a whole run."""

import gzip
import io
import json
import random
import re
import tarfile

import pytest
import torch
import yaml
from helpers import REPOSITORY

import skyground
from skyground.data.expressions import is_held_out
from skyground.modeling import FLAGS, SLOTS, Role
from skyground.training.loop import Trainer
from skyground.training.ranker.batches import reading_targets
from skyground.training.ranker.nouns import Nouns
from skyground.training.ranker.sentences import Composer
from skyground.training.ranker.written import load_dior_boxes, written_in
from skyground.training.recipe import load_recipe


@pytest.fixture(scope="module")
def sentences():
    nouns, rng = Nouns(["ship"], ["zebra"]), random.Random(0)
    return [Composer(nouns, rng).compose() for _ in range(6000)]


def skeleton(sentence):
    """With N for each noun."""
    words = (word for word in sentence.words if word.role is not Role.NOUN_GOES_ON)
    return " ".join("N" if word.role is Role.NOUN else word.text for word in words)


def test_sentences_teach_every_concept_and_give_each_mention_one_noun(sentences):
    mentions = [mention for sentence in sentences for mention in sentence.mentions]
    for slot, values in SLOTS.items():
        taught = {mention.concept(slot)[0] for mention in mentions} - {""}
        assert slot == "group" or taught == {value.split()[0] for value in values}
    assert {flag for mention in mentions for flag in mention.flags} == set(FLAGS)
    for sentence in sentences:
        owners = [word.owner for word in sentence.words if word.role is Role.NOUN]
        assert sorted(owners) == list(range(len(sentence.mentions)))
    assert reading_targets(sentences)["slots"].any()


def test_the_benchmarks_new_wordings_are_never_generated(sentences):
    generated = "\n".join(map(skeleton, sentences))
    lists = yaml.safe_load((REPOSITORY / "benchmarks/grounding_wordings.yaml").read_text())
    templates = {text for split in ("validation", "test") for own in lists[split].values() for text in own.split("|")}
    leaked = []
    for template in templates - {"{}", "that {n}"}:
        pattern = re.sub(r"\\{\w+\\}", r"[\\w]+", re.escape(template.lower().replace("-", " ")))
        leaked += re.findall(pattern.replace(r"\{\}", ""), generated)[:1]
    assert leaked == []
    assert is_held_out("N over on the left") and not is_held_out("N on the left side of the image")
    assert not re.search("N over on the left|higher up than|can you spot|N furthest to the left", generated)


def write_dior(root, count):
    """Two ships in each image, of which one is described."""
    for folder in ("dior/JPEGImages-test", "dior_rsvg"):
        (root / folder).mkdir(parents=True)
    (root / "dior/JPEGImages-test/00000.jpg").touch()
    boxes = [[10, 300, 90, 380], [600, 310, 700, 390]]
    sides = [zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True) for box in boxes]
    tags = ["".join(f"<{name}>{value}</{name}>" for name, value in own) for own in sides]
    content = "".join(f"<object><name>ship</name><bndbox>{own}</bndbox></object>" for own in tags)
    content = f"<annotation>{content}</annotation>".encode()
    with (
        tarfile.open(root / "dior/Annotations.tar.gz", "w:gz") as archive,
        gzip.open(root / "dior_rsvg/expressions.jsonl.gz", "wt") as lines,
    ):
        for number in range(count):
            member = tarfile.TarInfo(f"Annotations/{number:05}.xml")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
            line = {"image": f"{number:05}.jpg", "bbox": boxes[1], "description": "The ship on the right"}
            print(json.dumps({**line, "width": 800, "height": 800}), file=lines)


def test_written_sentences_are_split_by_image_without_those_that_have_pixels(tmp_path):
    write_dior(tmp_path, 60)
    splits = [load_dior_boxes(tmp_path, name) for name in ("train", "val", "test")]
    images = [image for data in splits for image in data.rows["image"]]
    assert sorted(images) == [f"{number:05}.jpg" for number in range(1, 60)] and all(len(data.rows) for data in splits)
    case = next(written_in(splits[0]))
    assert case.has_rival and case.boxes[case.target].tolist() == [600, 310, 700, 390]


def test_a_run_trains_every_part_and_leaves_a_ranker_with_its_card(tmp_path, encoders, drawn_dataset, detector):
    write_dior(tmp_path / "data", 60)
    changes = [f"data_root={tmp_path / 'data'}", f"output_dir={tmp_path / 'run'}", f"start={encoders}"]
    changes += [f"sources.{name}=null" for name in ("cars", "boats", "buildings")]
    changes += [f"sources.nwpu={{dataset: dota, root: {drawn_dataset}, split: all}}"]
    changes += ["optimization={steps: 3, batch_size: 4, warmup_steps: 0, weight_decay: 0}"]
    trainer = Trainer(load_recipe("box-ranker-nano", changes))
    before = {name: tensor.clone() for name, tensor in trainer.model.state_dict().items()}
    assert torch.equal(*(trainer.batches[1]["lessons"]["sentences"]["input_ids"] for _ in range(2)))
    folder = trainer.run()
    changed = {name for name, tensor in trainer.model.state_dict().items() if not tensor.equal(before[name])}
    assert changed >= {name for name in before if name.endswith("weight") and ".network." not in name}
    assert not any(name.startswith("text_encoder.network.") for name in changed)
    assert "cannot be scored on that test split" in (folder / "README.md").read_text()
    assert json.loads((folder / "metrics.json").read_text())["count"] > 0
    assert skyground.pipeline(model=folder, detector=detector).processor.synonyms["ship"]
    resumed = Trainer(load_recipe("box-ranker-nano", [*changes, "optimization.steps=4"]))
    assert resumed.progress.step == 3 and resumed.processor.lexicon == trainer.processor.lexicon
    assert resumed.run() == folder
