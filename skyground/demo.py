"""Draw a synthetic scene, run both bundled models on it, and write what they find."""

from pathlib import Path

from skyground.data.synthetic import demo_scene
from skyground.files import replacing
from skyground.scene.findings import Findings
from skyground.scene.search import detect, ground

SENTENCES = ("the leftmost airplane", "the ship on the lower right")


def run_demo(folder: Path) -> Findings:
    """Returns the detections."""
    scene, path = demo_scene(), folder / "scene.png"
    with replacing(path) as scratch:
        scene.image.save(scratch)
    results = {"detections": detect(path, list(dict.fromkeys(scene.labels))), "grounding": ground(path, SENTENCES)}
    for name, findings in results.items():
        findings.save(folder / f"{name}.json")
        findings.plot(folder / f"{name}.png")
    return results["detections"]
