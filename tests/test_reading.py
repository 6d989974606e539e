import os
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from helpers import REAL_DATA, corners, needs_real_data, noise, write_raster
from PIL import Image, ImageOps

from skyground.processing import image_pixels, image_raster_files, image_rasters, image_scratch, image_size, open_image

PIXELS = noise(90, 120)


def read(path, **options):
    with open_image(path, **options) as source:
        return np.asarray(source.read((0, 0, source.width, source.height)))


def test_eight_bit_rasters_are_left_alone_in_every_format(tmp_path):
    dim = PIXELS // 4
    tiff = write_raster(tmp_path / "a.tif", dim)
    rasterio.shutil.copy(tiff, tmp_path / "a.vrt", driver="VRT")
    rasterio.shutil.copy(tiff, tmp_path / "a.jp2", driver="JP2OpenJPEG", reversible=True, quality=100)
    rasterio.shutil.copy(tiff, tmp_path / "with sidecar.png", driver="PNG")
    for name in ("a.tif", "a.vrt", "a.jp2", "with sidecar.png"):
        np.testing.assert_array_equal(read(tmp_path / name), dim)
        assert open_image(tmp_path / name).georeference.resolution(120, 90) == pytest.approx(0.5, rel=1e-3)


@pytest.mark.parametrize(
    ("dtype", "gain", "driver"), [("uint16", 8, "GTiff"), ("float32", 1e-3, "GTiff"), ("uint16", 8, "PNG")]
)
@pytest.mark.parametrize("count", [1, 3])
def test_deep_values_get_one_stretch_for_the_whole_scene(dtype, gain, driver, count, tmp_path):
    path = write_raster(tmp_path / f"a.{driver[-3:]}", (PIXELS[..., :count] * float(gain)).astype(dtype), driver=driver)
    Path(f"{path}.aux.xml").unlink(missing_ok=True)
    whole = read(path)
    assert np.abs(whole.astype(int) - PIXELS[..., :count]).max() <= 2
    np.testing.assert_array_equal(open_image(path).read((30, 20, 40, 25)), whole[20:25, 30:40])


def test_the_stretch_keeps_detail_in_rare_bright_objects_and_ignores_nodata(tmp_path):
    sea = np.random.default_rng(0).normal(200, 5, (600, 600))
    sea[300:304, 300:330] = np.linspace(700, 1800, 30)
    sea[:, :200] = 65535
    found = read(write_raster(tmp_path / "sea.tif", sea.astype("uint16"), nodata=65535))
    assert len(np.unique(found[300, 300:330, 0])) > 20
    assert 60 < np.median(found[:, 200:, 0]) < 130
    assert not found[:, :200, 3].any() and found[:, 200:, 3].all()


@pytest.mark.parametrize("fill", [0, -9999])
def test_undeclared_fill_does_not_wash_out_the_stretch(fill):
    ground = PIXELS[..., 0] + np.float32(500)
    padded = np.pad(ground, ((0, 120), (0, 0)), constant_values=fill)
    np.testing.assert_allclose(read(padded)[:90].astype(int), read(ground), atol=3)


def test_a_chosen_stretch_is_linear(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.array([[0, 100, 600, 1100, 2000]], "uint16"))
    assert read(path, stretch="100, 1100")[0, :, 0].tolist() == [0, 0, 128, 255, 255]
    assert read(path, stretch="25%,75%")[0, :, 0].tolist() == [0, 0, 128, 255, 255]
    with pytest.raises(ValueError, match="rising"):
        read(path, stretch="98,2")


def test_bands_follow_the_colour_tags_or_the_user(tmp_path):
    stack = np.dstack([noise(90, 120, 1)[..., :2], PIXELS[..., ::-1]])
    tagged = write_raster(tmp_path / "a.tif", stack, colours=["undefined", "undefined", "blue", "green", "red"])
    plain = write_raster(tmp_path / "b.tif", stack, photometric="minisblack")
    np.testing.assert_array_equal(read(tagged), PIXELS)
    np.testing.assert_array_equal(read(plain), stack[..., :3])
    np.testing.assert_array_equal(read(plain, bands=[5, 4, 3]), PIXELS)
    assert "bands 1, 2, 3 of 5" in open_image(plain).notes
    with pytest.raises(ValueError, match="numbered 1 to 5"):
        read(plain, bands=[6, 1, 2])


@pytest.mark.parametrize("kind", ["nodata", "alpha", "mask", "nan", "png"])
def test_missing_data_gets_no_tiles_and_no_boxes(kind, detector, tmp_path):
    image, valid, path = noise(100, 500), np.broadcast_to(np.arange(500) < 100, (100, 500)), tmp_path / "a.tif"
    rgba = np.dstack([image, valid * np.uint8(90)])
    if kind == "png":
        Image.fromarray(rgba).save(path := tmp_path / "a.png")
    else:
        arguments = {
            "nodata": {"pixels": image * valid[..., None], "nodata": 0},
            "alpha": {"pixels": rgba},
            "mask": {"pixels": image, "mask": valid},
            "nan": {"pixels": np.where(valid[..., None], image, np.nan).astype("float32")},
        }
        write_raster(path, **arguments[kind])
    np.testing.assert_array_equal(read(path)[..., 3] > 0, valid)
    passes = []
    with detector.model.image_encoder.register_forward_hook(lambda *_: passes.append(1)):
        boxes = corners(detector(path, "ship", threshold=0))
    assert len(passes) == 2 + 1 + 1  # two of five tiles, and one in each reduced view
    assert len(boxes) and (boxes[:, 0] < 100).all()


@pytest.mark.parametrize(
    ("mode", "name"),
    [("P", "a.png"), ("P", "a.tif"), ("CMYK", "a.jpg"), ("CMYK", "a.tif"), ("L", "a.tif"), ("1", "a.tif")],
)
def test_colour_modes_look_as_in_a_viewer(mode, name, tmp_path):
    Image.fromarray(PIXELS).convert(mode).save(tmp_path / name)
    np.testing.assert_allclose(read(tmp_path / name), Image.open(tmp_path / name).convert("RGB"), atol=1)


@pytest.mark.parametrize("name", ["a.JPG", "a.tif"])
def test_exif_rotation_is_applied(name, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PIXELS).save(tmp_path / name, exif=exif)
    np.testing.assert_array_equal(read(tmp_path / name), ImageOps.exif_transpose(Image.open(tmp_path / name)))
    assert image_size(tmp_path / name) == (90, 120)


@pytest.mark.parametrize("driver", ["GTiff", "JPEG", "PNG", "JP2OpenJPEG"])
@pytest.mark.parametrize("with_sidecar", [True, False])
def test_a_truncated_file_is_an_error_that_names_it(driver, with_sidecar, tmp_path):
    path = tmp_path / "cut.img"
    rasterio.shutil.copy(write_raster(tmp_path / "whole.tif", noise(300, 300)), path, driver=driver)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    if not with_sidecar:
        Path(f"{path}.aux.xml").unlink(missing_ok=True)
    with pytest.raises(OSError, match=r"cut\.img.*truncated"):
        read(path)


def test_too_many_pixels_are_refused_before_any_is_read(tmp_path):
    band = '<VRTRasterBand dataType="UInt16" band="1"/>'
    (tmp_path / "huge.vrt").write_text(f'<VRTDataset rasterXSize="900000" rasterYSize="900000">{band}</VRTDataset>')
    with pytest.raises(ValueError, match="limit"):
        open_image(tmp_path / "huge.vrt")


def test_resizing_in_pieces_equals_resizing_at_once(monkeypatch):
    monkeypatch.setattr(image_pixels, "PIXELS_AT_ONCE", 1500)
    monkeypatch.setattr(image_pixels, "WIDEST_PIECE", 40)
    area = (10.5, 3.25, 110.0, 90.0)
    for size in ((31, 23), (250, 200)):
        expected = Image.fromarray(PIXELS).resize(size, Image.Resampling.BILINEAR, area)
        np.testing.assert_allclose(np.asarray(open_image(PIXELS).read_resized(area, size), int), expected, atol=1)


@pytest.mark.parametrize(
    "descriptions",
    [
        ("blue", "green", "red"),
        ("B", "G", "R"),
        ("Band 1 (Blue)", "Band 2 (Green)", "Band 3 (Red)"),
        ("SR_B2 blue 490 nm", "SR_B3 green 560 nm", "SR_B4 red 665 nm"),
        ("near infrared", "red edge", "coastal_blue", "blue", "green", "red"),
    ],
)
def test_bands_follow_their_descriptions_before_their_tags(descriptions, tmp_path):
    count = len(descriptions)
    path = write_raster(tmp_path / "a.tif", np.dstack([noise(90, 120, 1), PIXELS[..., ::-1]])[..., -count:])
    with rasterio.open(path, "r+") as raster:
        raster.descriptions = descriptions
    np.testing.assert_array_equal(read(path), PIXELS)
    assert open_image(path).notes == [f"bands {count}, {count - 1}, {count - 2} of {count}"]


@pytest.mark.parametrize("bands", [None, [3, 2, 1], [1]])
def test_a_channels_first_array_is_refused(bands):
    stack = np.dstack([PIXELS, PIXELS])
    with pytest.raises(ValueError, match=r"height × width.*\(6, 90, 120\)"):
        open_image(np.moveaxis(stack, -1, 0), bands)
    np.testing.assert_array_equal(read(stack, bands=[4, 5, 6]), PIXELS)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("driver", ["GTiff", "PNG"])
def test_a_name_that_is_not_utf8_is_read_or_named(driver, tmp_path):
    folder = tmp_path / "plain"
    folder.mkdir()
    write_raster(folder / "a.img", PIXELS, driver=driver)
    for file in list(folder.iterdir()):
        file.rename(folder / file.name.replace("a.img", os.fsdecode(b"K\xf6ln.img")))
    path = folder.rename(tmp_path / os.fsdecode(b"Stra\xdfe")) / os.fsdecode(b"K\xf6ln.img")
    np.testing.assert_array_equal(read(path), PIXELS)
    assert open_image(path).georeference and image_size(path) == (120, 90)
    path.write_bytes(b"no image")
    with pytest.raises(OSError, match=r"K\\udcf6ln\.img: is not a readable image"):
        open_image(path)


@pytest.mark.parametrize("layout", [{}, {"tiled": True, "blockxsize": 64, "blockysize": 64}])
@pytest.mark.parametrize("compress", [None, "deflate"])
def test_a_truncated_tiff_is_an_error_with_several_threads_too(layout, compress, tmp_path, monkeypatch):
    monkeypatch.setitem(image_raster_files.GDAL_OPTIONS, "GDAL_NUM_THREADS", "4")
    path = write_raster(tmp_path / "cut.tif", noise(300, 300), compress=compress, **layout)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(OSError, match=r"cut\.tif.*truncated"):
        read(path)
    with open_image(path) as source:
        for _ in range(40):  # each failure would leave one more unfilled block in GDAL's cache
            with pytest.raises(OSError, match="truncated"):
                source.read((0, 0, 100, 300))
        np.testing.assert_array_equal(source.read((0, 0, 60, 60)), noise(300, 300)[:60, :60])


def test_a_mosaic_with_a_missing_part_is_an_error(tmp_path):
    rasterio.shutil.copy(write_raster(tmp_path / "part.tif", PIXELS), tmp_path / "all.vrt", driver="VRT")
    (tmp_path / "part.tif").unlink()
    with pytest.raises(OSError, match=r"all\.vrt.*part\.tif"):
        read(tmp_path / "all.vrt")


@pytest.mark.parametrize("driver", ["GTiff", "PNG"])
def test_a_large_striped_file_is_decoded_once_in_any_order(driver, tmp_path, monkeypatch):
    values = PIXELS * np.uint16(8)
    values[:20, :50] = 0
    path = write_raster(tmp_path / "a.img", values, driver=driver, nodata=0, blockysize=4)
    expected, windows, read_window = read(path), [], image_raster_files.RasterFile.read
    for module, name in (
        (image_rasters, "CACHE_BYTES"),
        (image_scratch, "PIXELS_AT_ONCE"),
        (image_scratch, "MOST_BYTES_IN_MEMORY"),
    ):
        monkeypatch.setattr(module, name, 1000)
    monkeypatch.setattr(
        image_raster_files.RasterFile, "read", lambda *given: windows.append(given[2]) or read_window(*given)
    )
    with open_image(path, stretch="0,2040") as source:
        source.stretch = open_image(np.dstack([values, values[..., 0]])).stretch
        for left, top in np.random.default_rng(0).integers(0, 60, (30, 2)).tolist():
            found = np.asarray(source.read((left, top, left + 60, top + 30)).convert("RGBA"))
            np.testing.assert_array_equal(found, expected[top : top + 30, left : left + 60])
    tops = [top for _, top, right, _ in windows if right > 1]
    assert len(tops) == len(set(tops)) > 5
    assert (tops == sorted(tops)) == (driver == "PNG")


@needs_real_data
def test_real_rasters_are_neither_black_nor_white():
    paths = sorted(REAL_DATA.glob("geotiff/solaris/*.tif"))
    assert len(paths) == 4
    images = [read(path)[..., :3] for path in paths]
    assert all(60 < np.median(image[image > 0]) < 160 for image in images)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16", ">u2"])
def test_small_integers_stretch_as_their_floats_do(dtype):
    limits = np.iinfo(dtype)
    values = np.random.default_rng(0).integers(limits.min, limits.max, (20, 30, 3), endpoint=True).astype(dtype)
    for stretch in (None if dtype != "uint8" else "5%,95%", "-100,100"):
        images = [open_image(array, stretch=stretch).read((0, 0, 30, 20)) for array in (values, values.astype("f4"))]
        np.testing.assert_array_equal(*images)


@pytest.mark.parametrize("place", ["exif", "xmp", "after the pixels"])
def test_a_photos_size_is_known_without_decoding_wherever_its_turn_is_stored(place, tmp_path):
    photo, path, tags = Image.new("RGB", (30, 20)), tmp_path / ("a.png" if "pixels" in place else "a.jpg"), Image.Exif()
    tags[0x0112] = 6
    photo.save(path, **{"xmp": b'<x tiff:Orientation="6"/>'} if place == "xmp" else {"exif": tags})
    if place == "after the pixels":  # where ImageMagick puts it
        data = path.read_bytes()
        start, end = data.index(b"eXIf") - 4, data.index(b"IDAT") - 4
        path.write_bytes(data[:start] + data[end:-12] + data[start:end] + data[-12:])
    source = open_image(path)
    assert image_size(path) == (source.width, source.height) == (20, 30)
