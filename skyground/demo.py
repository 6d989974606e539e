"""Draw a synthetic scene, run both bundled models on it, and write what they find."""

from pathlib import Path

from skyground.data.synthetic import demo_scene
from skyground.files import OutputKind, check_output
from skyground.scene.findings import Findings
from skyground.scene.picture_files import PLOT, is_signed, open_picture, save_picture
from skyground.scene.search import detect, ground
from skyground.scene.writers import FORMATS

SENTENCES = ("the leftmost airplane", "the ship on the lower right")
SIGNATURE = "skyground demo"


def _is_the_scene(path: Path) -> bool:
    if is_signed(path, SIGNATURE):
        return True
    if (picture := open_picture(path)) is None:
        return False
    with picture:  # version 0.2.0 did not sign it
        drawn = demo_scene().image
        return picture.size == drawn.size and picture.tobytes() == drawn.tobytes()


SCENE = OutputKind("the demo's scene", _is_the_scene)


def run_demo(folder: Path) -> Findings:
    """Returns the detections."""
    scene, path = demo_scene(), folder / "scene.png"
    check_output(path, kind=SCENE)
    for name in ("detections", "grounding"):
        check_output(folder / f"{name}.json", kind=FORMATS[".json"].kind)
        check_output(folder / f"{name}.png", kind=PLOT)
    save_picture(scene.image, path, SCENE, SIGNATURE)
    results = {"detections": detect(path, list(dict.fromkeys(scene.labels))), "grounding": ground(path, SENTENCES)}
    for name, findings in results.items():
        findings.save(folder / f"{name}.json")
        findings.plot(folder / f"{name}.png")
    return results["detections"]
