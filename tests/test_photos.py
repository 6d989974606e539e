"""A photo's pixels are Pillow's, whatever its size and whatever lies beside it."""

import numpy as np
import pytest
import rasterio
from helpers import noise, write_raster
from PIL import Image, ImageFile, ImageOps
from rasterio.crs import CRS

from skyground.processing import image_photos, image_scratch, image_size, open_image

PIXELS = noise(60, 90)
WORLD_FILE = "0.5\n0\n0\n-0.5\n500000.25\n4999999.75\n"
STATISTICS = '<PAMDataset><Metadata><MDI key="STATISTICS_MEAN">1</MDI></Metadata></PAMDataset>'


def read(path):
    with open_image(path) as source:
        return np.asarray(source.read((0, 0, source.width, source.height)))


def place(path, world_ending=".wld", prj_ending=".prj"):
    path.with_suffix(world_ending).write_text(WORLD_FILE)
    path.with_suffix(prj_ending).write_text(CRS.from_epsg(32633).to_wkt(version="WKT1_ESRI"))


def save_turned(path, orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    Image.fromarray(PIXELS).save(path, exif=tags)


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(image_photos, "MAX_PIXELS_IN_MEMORY", 0)
        monkeypatch.setattr(image_scratch, "MOST_BYTES_IN_MEMORY", 0)


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        *[("a.jpg", mode, {}) for mode in ("RGB", "L", "CMYK")],
        ("a.jpg", "RGB", {"progressive": True}),
        *[("a.png", mode, {}) for mode in ("RGB", "L", "P", "1", "LA", "RGBA")],
        ("a.png", "P", {"transparency": 52}),
        ("a.png", "RGB", {"transparency": tuple(PIXELS[0, 0].tolist())}),
        *[("a.bmp", mode, {}) for mode in ("RGB", "P")],
        ("a.gif", "P", {}),
        ("a.webp", "RGB", {}),
    ],
)
def test_pixels_are_the_same_with_and_without_sidecars(name, mode, options, any_size, tmp_path):
    Image.fromarray(PIXELS).convert(mode).save(path := tmp_path / name, **options)
    expected = np.array(Image.open(path).convert("RGBA"))
    expected[..., :3] *= expected[..., 3:] > 0
    expected = expected[..., : 4 if options.get("transparency") else 3]
    np.testing.assert_array_equal(read(path), expected)
    place(path)
    np.testing.assert_array_equal(read(path), expected)
    assert open_image(path).georeference or name == "a.webp"  # GDAL may read no world file for it


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_a_turned_image_stays_turned_and_in_its_place(name, orientation, tmp_path):
    save_turned(path := tmp_path / name, orientation)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    (tmp_path / f"{name}.aux.xml").write_text(STATISTICS)
    np.testing.assert_array_equal(read(path), expected)
    assert image_size(path) == expected.shape[1::-1]

    place(path)
    source = open_image(path)
    np.testing.assert_array_equal(source.read((5, 7, 30, 20)), expected[7:20, 5:30])
    centre = source.georeference.corners(np.array([[5, 7, 6, 8]])).mean((0, 1))
    with rasterio.open(path) as stored:  # a GIS does not turn it
        np.testing.assert_array_equal(stored.index(*centre), np.argwhere(_stored_marks(orientation))[0])


def _stored_marks(orientation):
    """Which stored pixel a viewer shows at x = 5, y = 7."""
    numbers = Image.fromarray(np.arange(60 * 90, dtype=np.int32).reshape(60, 90))
    numbers.getexif()[0x0112] = orientation
    return np.asarray(numbers) == np.asarray(ImageOps.exif_transpose(numbers))[7, 5]


def test_stray_header_bytes_do_not_cost_a_jpeg_its_place(any_size, tmp_path):
    Image.fromarray(PIXELS).save(path := tmp_path / "a.jpg")
    expected = read(path)
    path.write_bytes(path.read_bytes().replace(b"\xff\xdb", b"\0\0\xff\xdb", 1))
    place(path, ".jgw")
    np.testing.assert_array_equal(read(path), expected)
    assert open_image(path).georeference


@pytest.mark.parametrize("names", [("a.jpg", ".jgw", ".prj"), ("A.JPG", ".JGW", ".PRJ"), ("a.b.tif", ".tfw", ".prj")])
def test_a_world_files_crs_is_read_from_its_prj(names, tmp_path):
    Image.fromarray(PIXELS).save(path := tmp_path / names[0])
    place(path, *names[1:])
    georeference = open_image(path).georeference
    assert georeference.crs.to_epsg() == 32633
    assert georeference.transform[:6] == (0.5, 0, 500_000, 0, -0.5, 5_000_000)

    path.with_suffix(names[2]).write_text("UTM, I think")
    source = open_image(path)
    assert source.georeference is None and ".prj" in source.notes[0]


@pytest.mark.parametrize("kind", ["nodata", "mask"])
def test_sidecars_still_say_where_there_is_no_data(kind, tmp_path):
    valid = np.broadcast_to(np.arange(90) < 40, (60, 90))
    options = {"nodata": 0} if kind == "nodata" else {"mask": valid}
    tiff = write_raster(tmp_path / "a.tif", PIXELS * valid[..., None], **options)
    rasterio.shutil.copy(tiff, tmp_path / "a.png", driver="PNG")
    if kind == "nodata":  # only in the sidecar
        Image.fromarray(PIXELS * valid[..., None]).save(tmp_path / "a.png")
        band = '<PAMRasterBand band="{}"><NoDataValue>0</NoDataValue></PAMRasterBand>'
        (tmp_path / "a.png.aux.xml").write_text(f"<PAMDataset>{''.join(map(band.format, '123'))}</PAMDataset>")
    np.testing.assert_array_equal(read(tmp_path / "a.png"), read(tiff))
    np.testing.assert_array_equal(read(tiff)[..., 3] > 0, valid)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.bmp"])
def test_a_short_photo_is_an_error_even_if_pillow_is_told_to_pad(name, any_size, tmp_path, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    Image.fromarray(PIXELS).save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(OSError, match=f"{name}.*truncated"):
        open_image(path)


def test_a_large_photo_is_decoded_once_into_a_temporary_file(tmp_path, monkeypatch):
    for module, name in ((image_photos, "MAX_PIXELS_IN_MEMORY"), (image_scratch, "MOST_BYTES_IN_MEMORY")):
        monkeypatch.setattr(module, name, 0)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    Image.fromarray(PIXELS).save(path := tmp_path / "a.png")
    source = open_image(path)
    np.testing.assert_array_equal(source.scratch.array[..., :3], PIXELS)

    monkeypatch.setattr(image_scratch.tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(OSError, match=r"a\.png: .*TMPDIR"):
        open_image(path)
    path.unlink()
    np.testing.assert_array_equal(source.read((50, 30, 70, 50)), PIXELS[30:50, 50:70])
