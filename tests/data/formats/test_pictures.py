import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps

from jaxseg.data.labels import LabelScheme
from jaxseg.data.write import output_name, write_mask
from jaxseg.errors import JaxsegError
from tests.data.scan_files import noise, picture, read, truncate


@pytest.mark.parametrize("name", ["a.png", "scan é 1.PNG", "a.bmp", "a.gif", "a.TIF"])
@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "P"])
def test_grey_is_grey_however_it_is_saved(tmp_path, name, mode):
    grey = noise(6, 9)
    image = Image.fromarray(grey).convert(mode if name[-3:] not in ("bmp", "gif") else mode.rstrip("A"))
    assert np.array_equal(read(picture(tmp_path / name, image)).pixels, grey[None, ..., None])


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_palette_image_is_colours_and_a_palette_mask_is_indices(tmp_path, name):
    indices, colours = noise(6, 9, high=3), np.array([[9, 9, 200], [255, 0, 0], [0, 70, 0]], np.uint8)
    image = Image.fromarray(indices)
    image.putpalette(colours.tobytes())
    case = read(picture(tmp_path / name, image), tmp_path / name)
    assert np.array_equal(case.pixels[0], colours[indices])
    assert np.array_equal(case.mask[0], indices)


@pytest.mark.parametrize(("stored", "kept"), [(1, 1), (2, 1), (3, 3), (4, 3)])
def test_16_bit_png_keeps_its_depth(tmp_path, stored, kept):
    deep = noise(6, 9, stored, high=65536, dtype=np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(deep))
    assert np.array_equal(read(tmp_path / "a.png").pixels[0], deep[..., :kept])


@pytest.mark.parametrize("dtype", [np.uint16, np.int16, np.int32, np.float32, np.float64])
@pytest.mark.parametrize("planar", [False, True])
def test_deep_colour_tiff_keeps_its_depth(tmp_path, dtype, planar):
    deep = (noise(6, 9, 3, low=-30000, high=30000, dtype=int) / 7).astype(int).astype(dtype)
    stored = np.moveaxis(deep, -1, 0) if planar else deep
    layout = "separate" if planar else "contig"
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", planarconfig=layout, compression="lzw")
    assert np.array_equal(read(tmp_path / "a.tif").pixels[0], deep)


def test_a_cmyk_tiff_is_read_as_a_viewer_shows_it(tmp_path):
    inks = Image.frombytes("CMYK", (9, 6), noise(6, 9, 4).tobytes())
    assert np.array_equal(read(picture(tmp_path / "a.tif", inks)).pixels[0], inks.convert("RGB"))


def test_tiff_pages_are_slices_unless_called_channels(tmp_path):
    stack = noise(5, 2, 6, 9, high=4000, dtype=np.uint16)
    first, *rest = map(Image.fromarray, stack[:, 0])
    first.save(tmp_path / "pages.tif", save_all=True, append_images=rest)
    for page in stack[:, 0]:
        tifffile.imwrite(tmp_path / "appended.tif", page, append=True)
    tifffile.imwrite(tmp_path / "hyper.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    for name in ("pages.tif", "appended.tif"):
        assert np.array_equal(read(tmp_path / name).pixels[..., 0], stack[:, 0])
    assert np.array_equal(read(tmp_path / "hyper.tif").pixels, np.moveaxis(stack, 1, -1))


def test_a_tiff_thumbnail_is_no_slice_and_pages_of_other_sizes_are_refused(tmp_path):
    for name, kind in (("thumb.tif", 1), ("mixed.tif", 0)):
        tifffile.imwrite(tmp_path / name, noise(20, 30), metadata=None)
        tifffile.imwrite(tmp_path / name, noise(7, 5), metadata=None, append=True, subfiletype=kind)
    assert read(tmp_path / "thumb.tif").geometry.shape == (1, 20, 30)
    with pytest.raises(JaxsegError, match=r"mixed\.tif.*differ in size"):
        read(tmp_path / "mixed.tif")


def test_an_inverting_tiff_changes_how_an_image_looks_but_not_a_masks_labels(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", stored := noise(6, 9, high=3), photometric="miniswhite")
    case = read(tmp_path / "a.tif", tmp_path / "a.tif")
    assert np.array_equal(case.pixels[0, ..., 0], 255 - stored)
    assert np.array_equal(case.mask[0], stored)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_is_applied_as_a_viewer_does_and_the_written_mask_overlays(tmp_path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    path = picture(tmp_path / "a.jpg", noise(16, 24), exif=exif)
    with Image.open(path) as image:
        shown, drawn = np.asarray(ImageOps.exif_transpose(image)), np.asarray(image) > 128
    tagged = [picture(tmp_path / name, drawn, exif=exif) for name in ("tagged.png", "tagged.tif")]
    for mask in (*tagged, picture(tmp_path / "upright.png", shown > 128)):
        case = read(path, mask)
        assert np.array_equal(case.pixels[0, ..., 0], shown)
        assert np.array_equal(case.mask[0], shown > 128)
    write_mask(out := tmp_path / output_name(case.record), case.mask, case, LabelScheme((0, 1)))
    with Image.open(out) as written:
        assert np.array_equal(ImageOps.exif_transpose(written), shown > 128)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.dcm"])
@pytest.mark.parametrize("content", ["PNG", "TIFF", "BMP", "WEBP"])
def test_a_picture_is_known_by_its_content(tmp_path, name, content):
    case = read(picture(tmp_path / name, noise(6, 9), format=content, lossless=True))
    assert np.array_equal(case.pixels[0, ..., 0], noise(6, 9))
    assert output_name(case.record).name == "a.png"


def test_a_stack_under_a_pictures_name_is_written_as_a_stack(tmp_path):
    tifffile.imwrite(tmp_path / "a.png", noise(5, 6, 9))
    assert output_name(read(tmp_path / "a.png").record).name == "a.tif"


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.gif"])
@pytest.mark.parametrize("limit", [10, 40])  # Pillow refuses twice its limit, and warns below that
@pytest.mark.filterwarnings("error")
def test_only_our_own_size_limit_counts(tmp_path, monkeypatch, name, limit):
    path = picture(tmp_path / name, noise(6, 9))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", limit)
    assert read(path).geometry.shape == (1, 6, 9)
    assert limit == Image.MAX_IMAGE_PIXELS


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_a_fourth_channel_is_kept_unless_it_is_alpha(tmp_path, dtype):
    data = noise(6, 9, 4, dtype=dtype)
    tifffile.imwrite(tmp_path / "a.tif", data, photometric="rgb")
    assert np.array_equal(read(tmp_path / "a.tif").pixels[0], data)
    data[..., 3] = 1 if dtype == np.float32 else np.iinfo(dtype).max
    tifffile.imwrite(tmp_path / "a.tif", data, photometric="rgb")
    assert np.array_equal(read(tmp_path / "a.tif").pixels[0], data[..., :3])


@pytest.mark.parametrize("name", ["case.tif", "case_0000.tif"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_stack_takes_its_spacing_from_the_json_beside_it(tmp_path, name, encoding):
    tifffile.imwrite(tmp_path / name, noise(5, 6, 9))
    (tmp_path / "case.json").write_text('{"stain": "DAPI"}')
    assert read(tmp_path / name).geometry.spacing is None
    (tmp_path / "case.json").write_text('{"spacing": [3, 0.8, 0.7]}', encoding)
    assert read(tmp_path / name).geometry.spacing == (3, 0.8, 0.7)
    for wrong in ("[3, 0.8]", "[0, 1, 1]", "[3, 0.8, 0.7", "null"):
        (tmp_path / "case.json").write_text(f'{{"spacing": {wrong}}}', encoding)
        with pytest.raises(JaxsegError, match=r"case\.json gives no spacing"):
            read(tmp_path / name)


def test_a_web_page_is_no_picture(tmp_path):
    (tmp_path / "b.png").write_text("<html>Not found</html>")
    with pytest.raises(JaxsegError, match=r"b\.png.*not a PNG"):
        read(tmp_path / "b.png")


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.bmp"])
@pytest.mark.parametrize("keep", [0, 0.01, 0.7])
def test_truncated_and_empty_pictures_are_refused_by_name(tmp_path, name, keep):
    with pytest.raises(JaxsegError, match=f"{name} cannot be read"):
        read(truncate(picture(tmp_path / name, noise(40, 40, 3)), keep))


def test_truncated_deep_pictures_and_stacks_are_refused(tmp_path):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(noise(40, 40, 3, high=65536, dtype=np.uint16)))
    first, *rest = map(Image.fromarray, noise(5, 20, 20))
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        between_pages = file.pages[3].offset / file.filehandle.size
    for path in (truncate(tmp_path / "a.png"), truncate(tmp_path / "a.tif", between_pages)):
        with pytest.raises(JaxsegError, match=f"{path.name} cannot be read"):
            read(path)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_pixels_that_are_not_finite_are_refused(tmp_path, bad):
    with pytest.raises(JaxsegError, match=r"a\.tif holds NaN or infinite"):
        read(picture(tmp_path / "a.tif", np.array([[0, bad], [1, 2]], np.float32)))
