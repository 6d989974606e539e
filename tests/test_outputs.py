"""What an output may replace, and what is left when it cannot be written."""

import json
import os
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import shapely
import torch
from helpers import noise, tiny_tokenizer, write_raster
from PIL import Image, ImageDraw
from rasterio.crs import CRS
from rasterio.transform import from_origin
from safetensors.torch import save_file
from test_maps import BOXES, findings, place_of

from skyground import files
from skyground.data.synthetic import demo_scene
from skyground.demo import SCENE
from skyground.scene import geopackage
from skyground.scene.findings import plan_plots
from skyground.scene.inputs import list_inputs
from skyground.scene.picture_files import PLOT, save_picture

ENDINGS = [".json", ".csv", ".geojson", ".gpkg"]
UTM = place_of("utm")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def detect(run, detector_folder):
    return lambda *arguments: run(
        "detect", "--model", detector_folder, "--threshold", 0, "--labels", "ship", *arguments
    )


def contents():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def count_rows(path, layer=None):
    path = Path(path)
    if path.suffix == ".json":
        return len(json.loads(path.read_text()))
    if path.suffix == ".csv":
        return len(path.read_text().splitlines()) - 1
    return len(pyogrio.raw.read(path, layer=layer)[2])


def add_layer(path, name, crs="EPSG:32633", **options):
    shapes, owners = shapely.to_wkb([shapely.box(0, 0, 5, 5)]), np.array([name], object)
    pyogrio.raw.write(path, shapes, [owners], ["owner"], layer=name, crs=crs, geometry_type="Polygon", **options)


def layer_names(path):
    return sorted(pyogrio.list_layers(path)[:, 0])


def connect(path):
    return closing(sqlite3.connect(path, isolation_level=None))


@contextmanager
def disk_full_at(size):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("stem", ["out", "a!b", "!x/a", "a.zip/b", 'it\'s "50%" #1?', "港口", "gpkg", "s3:/a"])
def test_any_legal_path_takes_a_result_and_then_the_next(stem, ending):
    path = Path(stem + ending)
    for boxes in (BOXES[:0], BOXES, BOXES[:1]):
        findings([UTM], boxes).save(path)
    assert list(contents()) == [str(path)]
    assert count_rows(path.rename(f"plain{ending}")) == 1


FIELDS_OF_0_2_0 = {"image": "a.tif", "label": "ship", "score": 0.5, "xmin": 1.0, "ymin": 1.0, "xmax": 2.0, "ymax": 2.0}


def write_table(path, **changes):
    """One row as version 0.2.0 wrote it, or as a person then changed it."""
    row = FIELDS_OF_0_2_0 | changes
    if path.suffix == ".json":
        box = {side: row.pop(side) for side in ("xmin", "ymin", "xmax", "ymax")}
        path.write_text(json.dumps([{**row, "box": box}]))
    elif path.suffix == ".csv":
        path.write_text(f"{','.join(row)}\n{','.join(str(value or '') for value in row.values())}\n")
    else:
        columns = [np.array([value], object if isinstance(value, str) else float) for value in row.values()]
        shapes = shapely.to_wkb([shapely.box(1, 1, 2, 2)])
        pyogrio.raw.write(path, shapes, columns, list(row), crs="EPSG:4326", geometry_type="Polygon")


@pytest.mark.parametrize("ending", ENDINGS)
def test_an_earlier_versions_result_is_replaced_and_stays_private(ending):
    write_table(path := Path(f"out{ending}"))
    path.chmod(0o600)
    findings([UTM]).save(path)
    assert (count_rows(path), path.stat().st_mode & 0o777, list(contents())) == (2, 0o600, [path.name])


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("change", [{"wrong": 1.0}, {"score": None}])
def test_a_result_that_someone_reviewed_is_theirs(ending, change):
    write_table(path := Path(f"out{ending}"), **change)
    if ending == ".gpkg":
        findings([UTM]).save(path)
        assert count_rows(path, "out_2") == 2
    else:
        with pytest.raises(FileExistsError, match=f"is not a result.*The new result is in .*out-new-1{ending}"):
            findings([UTM]).save(path)
        assert count_rows(f"out-new-1{ending}") == 2
    assert count_rows(path, "out") == 1


@pytest.mark.parametrize(
    ("option", "name", "content"),
    [
        ("--out", "scene.json", b'{"type": "Feature", "stac_version": "1.0.0"}'),
        ("--out", "coco.json", b'[{"image_id": 1, "bbox": [1, 2, 3, 4], "score": 0.5}]'),
        ("--out", "numbers.json", b"[1, 2]"),
        ("--out", "labels.csv", b"image,label,xmin,ymin,xmax,ymax\n"),
        ("--out", "sheet.csv", "größe".encode("utf-16")),
        ("--out", "area.geojson", b'{"type": "Polygon", "coordinates": []}'),
        ("--out", "plots.geojson", b'{"features": [{"type": "Feature", "properties": null}]}'),
        ("--out", "notes.gpkg", b"some text, which is long enough to be mistaken for a header" * 9),
        ("--plot", "scene.png", None),
    ],
)
def test_someone_elses_file_is_refused_before_the_model_is_loaded(run, option, name, content):
    write_raster("scene.tif", noise(40, 40))
    Path(name).write_bytes(content) if content else Image.fromarray(noise(700, 700)).save(name)
    before = contents()
    status, _, err = run("detect", "scene.tif", "--labels", "ship", "--model", "nowhere", option, name)
    assert (status, len(err.splitlines()), contents()) == (1, 1, before)
    assert f"{name}: exists and is not" in err


def test_a_link_to_an_input_is_an_input_and_a_pipe_is_no_file():
    Path("scene.gpkg").write_text("a raster")
    os.link("scene.gpkg", "other.gpkg")
    with pytest.raises(ValueError, match="would overwrite an input"):
        files.check_output(Path("other.gpkg"), ["scene.gpkg"])
    os.mkfifo("pipe")
    with pytest.raises(FileExistsError, match="a device or a pipe"):
        files.check_output(Path("pipe"))


def test_a_geopackage_keeps_every_layer_that_is_not_ours(detect):
    write_raster("scene.tif", noise(64, 64))
    for name in ("parcels", "Project"):
        add_layer("project.gpkg", name)
    for _ in range(2):
        status, out, err = detect("scene.tif", "--out", "project.gpkg")
    assert status == 0 and "wrote the layer 'project_2'" in err
    assert layer_names("project.gpkg") == ["Project", "parcels", "project_2"]
    assert count_rows("project.gpkg", "project_2") == int(out.split()[2]) > 0
    for name in ("parcels", "Project"):
        assert pyogrio.raw.read("project.gpkg", layer=name)[3][0].tolist() == [name]


@pytest.mark.parametrize("name", ["utm", "degrees", "no code"])
@pytest.mark.parametrize("wkt2", ["NO", "YES"])
def test_an_added_layer_equals_one_that_gdal_wrote_alone(name, wkt2):
    """The other layer's own system takes the number that ours has when alone."""
    theirs = CRS.from_user_input("+proj=laea +lat_0=10 +lon_0=20 +ellps=WGS84")
    options = {"CRS_WKT_EXTENSION": wkt2, "ADD_GPKG_OGR_CONTENTS": "NO"}
    add_layer("shared.gpkg", "roads", theirs.to_wkt(), dataset_options=options, SPATIAL_INDEX="NO")
    for path in ("alone.gpkg", "shared.gpkg", "shared.gpkg"):
        findings([place_of(name)]).save(path)
    added, alone = pyogrio.read_info("shared.gpkg", "shared"), pyogrio.read_info("alone.gpkg")
    for key in ("crs", "features", "total_bounds", "capabilities"):
        assert added[key] == alone[key]
    assert CRS.from_user_input(pyogrio.read_info("shared.gpkg", "roads")["crs"]) == theirs
    shapes = pyogrio.raw.read("alone.gpkg")[2]
    by_index = pyogrio.raw.read("shared.gpkg", layer="shared", bbox=shapely.from_wkb(shapes[1]).bounds)[2]
    assert by_index.tolist() == [shapes[1]]
    with connect("shared.gpkg") as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("PRAGMA foreign_key_check").fetchall() == []
        [(number,)] = database.execute("SELECT srs_id FROM gpkg_geometry_columns WHERE table_name = 'shared'")
        assert {int.from_bytes(geom[4:8], "little") for (geom,) in database.execute("SELECT geom FROM shared")} == {
            number
        }
    # The index follows later edits.
    pyogrio.raw.write(
        "shared.gpkg",
        shapely.to_wkb([shapely.box(0, 0, 1, 1)]),
        [],
        [],
        layer="shared",
        append=True,
        crs=added["crs"],
        geometry_type="Polygon",
    )
    assert len(pyogrio.raw.read("shared.gpkg", layer="shared", bbox=(0, 0, 1, 1))[2]) == 1


def test_a_geopackage_that_is_open_elsewhere_keeps_that_programs_edits():
    add_layer("project.gpkg", "parcels")
    with connect("project.gpkg") as editor:
        editor.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes (text); INSERT INTO notes VALUES (1)")
        findings([UTM]).save("project.gpkg")
        editor.execute("INSERT INTO notes SELECT count(*) FROM project")
    with connect("project.gpkg") as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("SELECT * FROM notes").fetchall() == [(1,), (2,)]


@pytest.mark.parametrize("lock", ["IMMEDIATE", "EXCLUSIVE"])
def test_the_result_is_kept_when_a_geopackage_is_locked(lock, monkeypatch):
    monkeypatch.setattr(geopackage, "SECONDS_TO_WAIT", 0.01)
    add_layer("project.gpkg", "parcels")
    with connect("project.gpkg") as editor:
        editor.execute(f"BEGIN {lock}")
        with pytest.raises(OSError, match=r"another program is editing it. The new result is in .*project-new-1\.gpkg"):
            findings([UTM]).save("project.gpkg")
    assert (layer_names("project.gpkg"), count_rows("project-new-1.gpkg")) == (["parcels"], 2)


def test_a_deleted_geopackages_log_is_never_played_into_a_new_one():
    Path("out.gpkg-wal").write_text("edits")
    with pytest.raises(FileExistsError, match=r"out\.gpkg-wal"):
        findings([UTM]).save("out.gpkg")
    assert sorted(contents()) == ["out-new-1.gpkg", "out.gpkg-wal"]


@pytest.mark.parametrize("name", ["out.json", "model"])
def test_both_results_survive_when_the_system_refuses_to_replace(name, monkeypatch):
    """As Windows does while a file is open."""

    def write(path, text):
        path.mkdir() if name == "model" else None
        (path / "weights" if name == "model" else path).write_text(text)

    def refuse(source, target, replace=Path.replace):
        if source.parent.name.startswith(files.SCRATCH_PREFIX):
            raise PermissionError(13, "in use")
        return replace(source, target)

    write(path := Path(name), "old")
    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(OSError, match=r"The new result is in .*-new-1"), files.replacing(path) as scratch:
        write(scratch, "new")
    assert {Path(key).parts[0]: text for key, text in contents().items()} == {
        name: b"old",
        path.with_stem(f"{path.stem}-new-1").name: b"new",
    }


def test_a_folder_that_a_killed_process_had_set_aside_comes_back():
    aside = Path(f"{files.SCRATCH_PREFIX}x") / files.SET_ASIDE / "model"
    aside.mkdir(parents=True)
    (aside / "weights").write_text("old")
    files.remove_leftovers(Path())
    assert contents() == {"model/weights": b"old"}


WRITES = {
    **{f"out{ending}": findings([UTM] * 40).save for ending in ENDINGS},
    **dict.fromkeys(
        ["a.png", "a.jpg", "a.webp"], lambda path: save_picture(Image.fromarray(noise(99, 99)), path, PLOT)
    ),
}


@pytest.mark.parametrize("name", WRITES)
@pytest.mark.parametrize("share", [0.1, 0.9, 1.0])
def test_a_full_disk_is_one_line_and_leaves_the_earlier_file(name, share):
    WRITES[name](path := Path(name))
    before = contents()
    size = int(share * path.stat().st_size) - 100
    with pytest.raises(OSError, match=f"^{name}: cannot be written: File too large$"), disk_full_at(size):
        WRITES[name](path)
    assert contents() == before


def test_a_full_disk_while_adding_a_layer_leaves_the_geopackage_whole():
    for number in range(4):
        add_layer("project.gpkg", f"layer {number}")
    before = contents()["project.gpkg"]
    with pytest.raises(OSError, match="project-new-1"), disk_full_at(len(before) + 100):
        findings([UTM]).save("project.gpkg")
    assert len(layer_names("project.gpkg")) == 4 and contents()["project.gpkg"] == before


@pytest.mark.parametrize(
    "write", [lambda path: save_file({"a": torch.zeros(999)}, path), tiny_tokenizer().save_pretrained]
)
def test_a_full_disk_in_training_is_one_line(write):
    message = "^state: cannot be written: File too large$"
    with pytest.raises(OSError, match=message), disk_full_at(1000), files.replacing(Path("state")) as scratch:
        write(scratch)
    assert not contents()


def test_a_write_that_stops_short_or_is_interrupted_replaces_nothing(monkeypatch):
    def interrupted(path, content):
        path.touch()
        raise KeyboardInterrupt

    findings([UTM]).save("out.geojson")
    before = contents()
    monkeypatch.setattr(Path, "write_bytes", lambda path, content: path.write_text(bytes(content[:-9]).decode()))
    with pytest.raises(OSError, match="incomplete"):
        findings([UTM]).save("out.geojson")
    monkeypatch.setattr(Path, "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        findings([UTM]).save("out.geojson")
    assert contents() == before


def test_no_command_overwrites_a_label_file(run, detector_folder):
    Image.fromarray(noise(64, 64)).save("a.png")
    coco = {
        "images": [{"id": 1, "file_name": "a.png", "width": 64, "height": 64}],
        "categories": [{"id": 1, "name": "ship"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [5, 5, 20, 20]}],
    }
    for name in ("test.json", "train.json", "written.jsonl", "Task2_ship.txt"):
        Path(name).write_text(json.dumps(coco))
    before, dataset = contents(), ["--dataset", "coco", "--split", "test"]
    evaluate = ["eval", "--model", detector_folder, *dataset]
    for command in (
        [*evaluate, "--out", "test.json"],
        [*evaluate, "--out", "train.json"],
        [*evaluate, "--out", "a.png"],
        [*evaluate, "--submission", "."],
        ["describe", *dataset, "--out", "written.jsonl"],
        ["detect", "a.png", "--labels", "ship", "--out", "test.json"],
    ):
        status, out, err = run(*command)
        assert (status, out, contents()) == (1, "", before)
        assert "exists and is not" in err or "would overwrite an input" in err
    for _ in range(2):
        assert run(*evaluate, "--out", "scores.json", "--submission", "task2")[0] == 0
        assert run("describe", *dataset, "--out", "made.jsonl")[0] == 0


def test_the_demo_replaces_only_its_own_scene(run):
    demo_scene().image.save("unsigned.png")
    assert SCENE.matches(Path("unsigned.png"))
    Image.fromarray(noise(64, 64)).save("scene.png")
    before = contents()
    assert run("demo", "--out", ".")[0] == 1 and contents() == before


def test_boxes_beyond_the_earths_edge_cost_no_other_file_its_results(detect):
    write_raster("good.tif", noise(64, 64))
    disc = {"crs": "+proj=ortho +lat_0=0 +lon_0=0 +ellps=WGS84", "transform": from_origin(-7e6, 7e6, 22e4, 22e4)}
    for name in ("disc1.tif", "disc2.tif"):
        write_raster(name, noise(64, 64), **disc)
    status, _, err = detect(".", "--out", "out.json")
    assert status == 1 and err.count("has boxes beyond the Earth's edge") == 2
    assert {row["image"] for row in json.loads(Path("out.json").read_text())} == {"./good.tif"}


@pytest.mark.parametrize("ending", [".png", ".jpg", ".webp"])
def test_plots_in_the_input_folder_are_not_searched(detect, ending):
    for name in ("x.png", "y.png"):
        Image.fromarray(noise(40, 40)).save(name)
    first, second = (detect(".", "--plot", f"out{ending}") for _ in range(2))
    assert first == second and first[0] == 0
    assert sorted(contents()) == [f"out-1-x{ending}", f"out-2-y{ending}", "x.png", "y.png"]
    assert list_inputs(f"out-1-x{ending}") == [f"out-1-x{ending}"]


@pytest.mark.parametrize("ending", [".png", ".jpg", ".webp"])
def test_an_unsigned_plot_is_known_by_its_legend(ending):
    """As version 0.2.0 drew them."""
    picture = Image.new("RGB", (640, 430), "#181818")
    picture.save(dark := Path(f"dark{ending}"))
    picture.paste(Image.fromarray(noise(400, 640)))
    ImageDraw.Draw(picture).rectangle((11, 409, 22, 420), "#ffe119")
    picture.save(old := Path(f"out-1-x{ending}"))
    assert PLOT.matches(old) and not PLOT.matches(dark)
    with pytest.raises(ValueError, match="is an earlier plot"):
        plan_plots(Path(f"out{ending}"), [str(old), "x.png"])


def test_checking_many_plots_looks_at_each_file_a_few_times(monkeypatch):
    images = [f"{number}.png" for number in range(200)]
    for image in images:
        Path(image).touch()
    for target in plan_plots(Path("out.png"), images).values():
        save_picture(Image.new("RGB", (1, 1)), target, PLOT)
    looks = []
    monkeypatch.setattr(os, "stat", lambda *path, stat=os.stat, **options: looks.append(path) or stat(*path, **options))
    plan_plots(Path("out.png"), images)
    assert len(images) < len(looks) < 20 * len(images)


def write_vrt(path, sources, width):
    """The sources side by side, each 40 px square."""
    parts = "".join(
        f'<SimpleSource><SourceFilename relativeToVRT="1">{name}</SourceFilename>'
        '<SrcRect xOff="0" yOff="0" xSize="40" ySize="40"/>'
        f'<DstRect xOff="{40 * place}" yOff="0" xSize="40" ySize="40"/></SimpleSource>'
        for place, name in enumerate(sources)
    )
    place = "<SRS>EPSG:32633</SRS><GeoTransform>500000,1,0,5000000,0,-1</GeoTransform>"
    band = f'<VRTRasterBand dataType="Byte" band="1">{parts}</VRTRasterBand>'
    Path(path).write_text(f'<VRTDataset rasterXSize="{width}" rasterYSize="40">{place}{band}</VRTDataset>')


def test_a_mosaics_own_files_are_not_searched_again(capsys):
    for place, name in enumerate(("a.tif", "b.tif", "c.tif")):
        write_raster(name, noise(40, 40), transform=from_origin(500_000 + 40 * place, 5_000_000, 1, 1))
    write_vrt("inner.vrt", ["a.tif"], 40)
    write_vrt("mosaic.vrt", ["inner.vrt", "b.tif"], 80)
    write_vrt("crop.vrt", ["a.tif"], 20)
    Path("broken.vrt").write_text("<VRTDataset")
    assert list_inputs(".") == ["./broken.vrt", "./c.tif", "./crop.vrt", "./mosaic.vrt"]
    assert "mosaic.vrt: holds 2 of the other inputs" in capsys.readouterr().err
    assert list_inputs(["a.tif", "mosaic.vrt"]) == ["mosaic.vrt"]
    assert list_inputs(["a.tif", "crop.vrt"]) == ["a.tif", "crop.vrt"]
