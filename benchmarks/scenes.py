"""Whole scenes: how the merge and the memory grow, and accuracy across seams beside SAHI."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, cast

import numpy as np
import rasterio
import typer
from PIL import Image
from skyground.processing.scene_detections import Detections
from skyground.processing.scene_seams import merge_tiles
from skyground.processing.scene_tiling import plan_tiles

import skyground
from skyground.data.builder import load_labelled
from skyground.data.synthetic import demo_scene
from skyground.evaluation.outcomes import Outcomes, Reference
from skyground.evaluation.scoring import as_predicted
from skyground.processing import areas, box_dict, intersections

app = typer.Typer(add_completion=False)


@app.command()
def merge() -> None:
    """Merge what a perfect detector reports of a full car park, at two sizes."""
    for side in (4400, 13_700):
        low = np.mgrid[0 : side - 10 : 11, 0 : side - 22 : 25].reshape(2, -1).T.astype(float)
        boxes, tiles, parts = np.hstack([low, low + np.array([10, 22])]), plan_tiles((0, 0, side, side), 800, 160), []
        for tile in tiles:
            seen = intersections(boxes[(low[:, 0] > tile[0] - 11) & (low[:, 0] < tile[2])], np.array(tile))
            seen = seen[areas(seen) > 0]
            parts.append(Detections(seen, np.ones(len(seen)), np.zeros(len(seen), int)))
        started = time.process_time()
        found = merge_tiles(tiles, parts, side, side).found
        seconds = time.process_time() - started
        print(f"{sum(map(len, parts)):,} boxes to {len(found):,} of {len(boxes):,} in {seconds:.2f} s")


@app.command()
def memory(side: int = 20_000, data_share: float = 0.05) -> None:
    """The command's peak memory on a small and a large GeoTIFF. Outside `data_share` of its rows there is no data."""
    pattern = np.moveaxis(np.asarray(demo_scene().image), -1, 0)
    profile = {"crs": "EPSG:32633", "transform": rasterio.Affine(0.5, 0, 5e5, 0, -0.5, 5e6), "tiled": True, "nodata": 0}
    with tempfile.TemporaryDirectory() as folder:
        for extent, rows in ((1200, 1200), (side, round(side * data_share))):
            path, strip = Path(folder) / "scene.tif", np.tile(pattern, (1, 1, extent // 800 + 1))[..., :extent]
            with (
                rasterio.Env(GDAL_CACHEMAX=1 << 26),
                rasterio.open(path, "w", "GTiff", extent, extent, 3, dtype="uint8", **profile) as raster,
            ):
                for top in range(0, rows, 600):
                    height = min(600, rows - top)
                    raster.write(strip[:, :height], window=((top, top + height), (0, extent)))
            arguments = ["detect", str(path), "--labels", "airplane, ship", "--out", f"{folder}/out.gpkg"]
            subprocess.run([sys.executable, "-m", "skyground", *arguments], check=True)
            kilobytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
            print(f"{extent:,} px a side: {kilobytes / 1024:.0f} MB at the peak")


@app.command()
def mosaic(root: Path, every: int = 5, row_width: int = 5000) -> None:
    """Precision and recall on every n-th NWPU test image, laid edge to edge. Needs `pip install sahi`."""
    data, detector = load_labelled("nwpu", root, "test"), skyground.pipeline("zero-shot-object-detection")
    rows = data.rows.select(range(0, len(data.rows), every))
    canvas, reference = Image.new("RGB", (row_width, 2000 * len(rows))), {"boxes": [], "labels": [], "difficult": []}  # type: ignore[var-annotated]
    left = top = bottom = 0
    for row in rows:
        image = Image.open(row["image"])
        left, top = (0, bottom) if left + image.width > row_width else (left, top)
        canvas.paste(image, (left, top))
        shifted = {**row, "boxes": (np.array(row["boxes"]) + np.array([left, top] * 2)).tolist()}
        reference = {name: values + shifted[name] for name, values in reference.items()}
        left, bottom = left + image.width, max(bottom, top + image.height)
    canvas = canvas.crop((0, 0, row_width, bottom))
    print(f"{len(rows)} images, {canvas.width} × {canvas.height}, {len(reference['boxes'])} objects")
    for name, found in {
        "skyground": detector(canvas, data.classes),
        **_with_sahi(detector, canvas, data.classes),
    }.items():
        scores = Outcomes.judge([as_predicted(found)], [cast(Reference, reference)]).at(0)
        print(f"{name}: {len(found)} boxes, precision {scores['precision']:.1f}, recall {scores['recall']:.1f}")


def _with_sahi(detector: Any, image: Image.Image, labels: list[str]) -> dict[str, list[dict[str, Any]]]:
    from sahi.models.base import DetectionModel
    from sahi.predict import get_sliced_prediction
    from sahi.prediction import ObjectPrediction

    config, answers = detector.model.config, {}

    class SameModel(DetectionModel):
        def load_model(self) -> None:
            self.model = detector

        def perform_inference(self, pixels: np.ndarray) -> None:
            key = hash(pixels.tobytes())  # every merge sees the same slices, so each is run once
            if key not in answers:
                answers[key] = detector(pixels, labels, whole_size=config.tile_size)
            self._original_predictions = answers[key]

        def _create_object_prediction_list_from_original_predictions(
            self, shift_amount_list: Any, full_shape_list: Any
        ) -> None:
            shift, shape = (
                np.reshape(values, (-1, 2))[0].tolist() if values else None
                for values in (shift_amount_list, full_shape_list)
            )
            self._object_prediction_list_per_image = [
                [
                    ObjectPrediction(
                        list(item["box"].values()),
                        labels.index(item["label"]),
                        item["label"],
                        score=item["score"],
                        shift_amount=shift,
                        full_shape=shape,
                    )
                    for item in self._original_predictions
                ]
            ]

    merges: dict[str, dict[str, Any]] = {
        "default merge": {},
        "match threshold 0.8": {"postprocess_match_threshold": 0.8},
        "NMS on IoU": {"postprocess_type": "NMS", "postprocess_match_metric": "IOU"},
        "NMS on IoS 0.8": {"postprocess_type": "NMS", "postprocess_match_threshold": 0.8},
    }
    model, results = SameModel(confidence_threshold=config.threshold, device="cpu"), {}
    for name, options in merges.items():
        result = get_sliced_prediction(image, model, config.tile_size, config.tile_size, verbose=0, **options)
        results[f"SAHI, {name}"] = [
            {"label": item.category.name, "score": item.score.value, "box": box_dict(item.bbox.to_xyxy())}
            for item in result.object_prediction_list
        ]
    return results


if __name__ == "__main__":
    app()
