import base64
import gc
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import pytest
import rasterio.shutil
from helpers import noise, write_raster
from perfect import assert_found, cut_up, harbour
from PIL import Image

import skyground
from skyground.processing import image_downloads, image_raster_files, open_image, public_name

PIXELS = noise(512, 512)
SIGNATURE = "signature=first/SECRET"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    plain = write_raster(folder / "plain.tif", PIXELS)
    for compress in ("none", "deflate"):
        rasterio.shutil.copy(plain, folder / f"{compress}.tif", driver="COG", blocksize=128, compress=compress)
    Image.fromarray(PIXELS).save(folder / "photo.png")
    (folder / "text.tif").write_text("no image")
    return folder


@pytest.fixture(scope="module")
def address(folder):
    command = [sys.executable, Path(__file__).with_name("range_server.py")]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        server.kill()


@pytest.fixture(autouse=True)
def impatient_with_threads(monkeypatch):
    monkeypatch.setattr(image_downloads, "RETRY_SECONDS", (0, 0))
    monkeypatch.setitem(image_raster_files.GDAL_OPTIONS, "GDAL_NUM_THREADS", "4")


def read(url):
    with open_image(url) as source:
        return np.vstack([source.read((0, top, 512, top + 128)) for top in range(0, 512, 128)])


def mosaic_of(url, folder, tmp_path):
    rasterio.shutil.copy(folder / "plain.tif", path := tmp_path / "mosaic.vrt", driver="VRT")
    path.write_text(path.read_text().replace(str(folder / "plain.tif"), escape(f"/vsicurl/{url}")))
    return path


def test_a_raster_is_read_by_range(address, folder):
    (folder / "sent.log").write_text("")
    source = open_image(f"{address}/deflate.tif?{SIGNATURE}")
    np.testing.assert_array_equal(source.read((260, 130, 360, 230)), PIXELS[130:230, 260:360])
    assert sum(map(int, (folder / "sent.log").read_text().split())) < PIXELS.size / 4
    assert source.name == f"{address}/deflate.tif" and source.georeference


@pytest.mark.parametrize("name", ["none.tif", "deflate.tif", "photo.png"])
@pytest.mark.parametrize("fault", ["503", "429", "cut"])
def test_a_passing_fault_at_any_moment_changes_nothing(name, fault, address):
    for after in range(8 if name.endswith("tif") else 1):
        np.testing.assert_array_equal(read(f"{address}/{name}?fault={fault}&after={after}&times=1"), PIXELS)


@pytest.mark.parametrize("name", ["none.tif", "deflate.tif", "photo.png"])
@pytest.mark.parametrize(("fault", "cause"), [("403", "403 Forbidden"), ("503", "503"), ("cut", "connection failed")])
def test_a_lasting_fault_is_an_error_that_keeps_the_signature_secret(name, fault, cause, address, capfd, caplog):
    for after in range(6 if name.endswith("tif") else 1):
        url = f"{address.replace('//', '//user:SECRET@')}/{name}?fault={fault}&after={after}&{SIGNATURE}"
        with pytest.raises(OSError, match=f"^{address}/{name}: .*{cause}") as failure:
            read(url)
        assert "SECRET" not in "".join(traceback.format_exception(failure.value))
    assert "SECRET" not in "".join(capfd.readouterr()) + caplog.text


def test_a_mosaic_on_disk_retries_its_remote_parts_or_fails(address, folder, tmp_path):
    for after in range(6):
        url = f"{address}/none.tif?after={after}&{SIGNATURE}"
        np.testing.assert_array_equal(read(mosaic_of(f"{url}&fault=503&times=1", folder, tmp_path)), PIXELS)
        with pytest.raises(OSError, match=r"mosaic\.vrt: .*server") as failure:
            read(mosaic_of(f"{url}&fault=403", folder, tmp_path))
        assert "SECRET" not in "".join(traceback.format_exception(failure.value))


@pytest.mark.parametrize("query", ["ranges=no", "head=no"])
def test_a_server_need_not_send_parts_or_answer_head(query, address, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    np.testing.assert_array_equal(read(f"{address}/deflate.tif?{query}"), PIXELS)
    gc.collect()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["turned.png", "no-ending"])
def test_a_photo_from_a_server_looks_as_it_does_from_disk(name, address, folder):
    tags = Image.Exif()
    tags[0x0112] = 6
    Image.fromarray(np.dstack([PIXELS, PIXELS[..., 0] // 128])).save(folder / name, "PNG", exif=tags, compress_level=0)
    expected = read(folder / name)
    assert expected.shape[2] == 4
    np.testing.assert_array_equal(read(f"{address}/{name}"), expected)
    embedded = base64.b64encode((folder / name).read_bytes()).decode()
    np.testing.assert_array_equal(read(f"data:image/png;base64,{embedded}"), expected)


@pytest.mark.parametrize(
    ("name", "cause"), [("missing.tif", "404"), ("missing.png", "404"), ("text.tif", "not a readable image")]
)
def test_what_is_no_image_is_named(name, cause, address):
    with pytest.raises(OSError, match=f"{name}: .*{cause}"):
        open_image(f"{address}/{name}")


def test_other_schemes_are_explained():
    with pytest.raises(ValueError, match=r"^s3://bucket/a\.tif: s3:// is not read; .*https://"):
        open_image(f"s3://key:SECRET@bucket/a.tif?{SIGNATURE}")


def test_only_a_urls_secrets_are_left_out_of_its_name():
    assert public_name("https://me:p@ss@example.org:8443/a@2x.tif?key=a@b#c") == "https://example.org:8443/a@2x.tif"
    assert public_name("data:image/png;base64,AAAA") == "data:image/png"
    assert public_name("what?/a#1@2.tif") == "what?/a#1@2.tif"


def test_signed_urls_make_a_mosaic_and_no_output_holds_their_token(address, folder, perfect, tmp_path):
    pixels, boxes = harbour()
    urls = [f"{address}/{path.name}?token=SECRET" for path in cut_up(folder, pixels, 240, 30)]
    found = skyground.detect(urls, "ship", perfect)
    assert_found(found.rows, boxes)
    for name, format in (("a.html", None), ("a.json", "coco"), ("labels", "yolo")):
        found.save(tmp_path / name, format)
    assert not any(b"SECRET" in bytes(path) + path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
