"""Photos as people save them give the pixels that a viewer shows, or a clear refusal."""

import io
import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

from facealign.errors import DamagedPhoto, FacealignError, NotAPhoto, TooManyPixels
from facealign.photos.crop import cut
from facealign.photos.jpeg import Jpeg
from facealign.photos.orientation import to_displayed
from facealign.photos.photo import Photo, PhotoLimits
from facealign.shape.frame import transform

pillow_heif.register_heif_opener()

# What a camera stores so that a viewer, obeying the tag, shows the photo upright.
STORED = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a),
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}
BLANK = Image.new("RGB", (8, 8))
KINDS = {
    "jpeg": ("JPEG", "RGB", {"quality": 95}),
    "progressive jpeg": ("JPEG", "RGB", {"quality": 95, "progressive": True}),
    "jpeg with restarts": ("JPEG", "RGB", {"quality": 95, "restart_marker_rows": 1}),
    "rgb jpeg": ("JPEG", "RGB", {"quality": 95, "keep_rgb": True, "subsampling": 0}),
    "grey jpeg": ("JPEG", "L", {"quality": 95}),
    "cmyk jpeg": ("JPEG", "CMYK", {"quality": 95}),
    "mpo": ("MPO", "RGB", {"quality": 95, "save_all": True, "append_images": [BLANK]}),
    "png": ("PNG", "RGB", {}),
    "palette png": ("PNG", "P", {}),
    "alpha png": ("PNG", "RGBA", {}),
    "grey alpha png": ("PNG", "LA", {}),
    "webp": ("WEBP", "RGB", {"quality": 95}),
    "lossless webp": ("WEBP", "RGBA", {"lossless": True}),
    "avif": ("AVIF", "RGB", {"quality": 90, "speed": 10}),
    "heic": ("HEIF", "RGB", {"quality": 70, "enc_params": {"preset": "ultrafast"}}),
    "tiff": ("TIFF", "RGB", {}),
    "lzw tiff": ("TIFF", "RGB", {"compression": "tiff_lzw"}),
    "cmyk tiff": ("TIFF", "CMYK", {}),
    "bmp": ("BMP", "RGB", {}),
    "gif": ("GIF", "P", {"save_all": True, "append_images": [BLANK]}),
}


def save(pixels, kind, orientation=None):
    name, mode, options = KINDS[kind]
    image = Image.fromarray(np.ascontiguousarray(pixels))
    image = image.quantize() if mode == "P" else image.convert(mode)
    if orientation is not None:
        exif = Image.Exif()
        exif[0x0112] = orientation
        options = options | {"exif": exif.tobytes()}
    file = io.BytesIO()
    image.save(file, name, **options)
    return file.getvalue()


def shown(source):
    return Photo.open(source).view(1).pixels


def difference(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b).mean()


def grey(pixels):
    return np.asarray(Image.fromarray(pixels).convert("L").convert("RGB"))


def segment(marker, body):
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def declaring(jpeg, width, height):
    frame = max(jpeg.find(b"\xff\xc0\x00\x11"), jpeg.find(b"\xff\xc2\x00\x11"))
    return jpeg[: frame + 5] + struct.pack(">HH", height, width) + jpeg[frame + 9 :]


@pytest.fixture(scope="module")
def face(portrait):
    """Odd sides, of which no block size is a factor."""
    return np.ascontiguousarray(portrait[40:191, 160:289])


@pytest.fixture(scope="module")
def files(face):
    return {kind: save(face, kind) for kind in KINDS}


@pytest.mark.parametrize("kind", KINDS)
def test_every_format_and_mode_gives_the_picture(files, face, kind):
    assert difference(shown(files[kind]), grey(face) if "grey" in kind else face) < 4


@pytest.mark.parametrize("kind", ["jpeg", "png", "webp", "avif", "heic", "tiff", "lzw tiff"])
def test_every_orientation_comes_out_upright(face, kind):
    for orientation, store in STORED.items():
        photo = Photo.open(save(store(face), kind, orientation))
        assert (photo.height, photo.width) == face.shape[:2]
        assert difference(photo.view(1).pixels, face) < 4, orientation


@pytest.mark.parametrize("kind", KINDS)
def test_every_format_gives_the_landmarks_of_a_clean_jpeg(model, portrait, kind):
    pixels = portrait[:256, 96:352]
    data = save(pixels, kind) if kind in ("bmp", "gif") else save(STORED[6](pixels), kind, 6)
    clean, found = (model.align(file).faces[0] for file in (save(pixels, "jpeg"), data))
    assert np.linalg.norm(found.landmarks - clean.landmarks, axis=1).mean() < 1


def test_png_orientation_is_found_after_the_pixels(face):
    exif = Image.Exif()
    exif[0x0112] = 6
    png = save(STORED[6](face), "png")
    assert difference(shown(png[:-12] + chunk(b"eXIf", exif.tobytes()[6:]) + png[-12:]), face) == 0


LONG = zlib.compress(bytes(3_000_000))


@pytest.mark.parametrize(
    "metadata",
    [
        chunk(b"zTXt", b"Comment\0\0" + LONG),
        chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + LONG),
        chunk(b"iCCP", b"Profile\0\0" + LONG),
        chunk(b"pHYs", b"\1"),
        chunk(b"tEXt", b"a\0b")[:-4] + bytes(4),
    ],
    ids=["text", "xmp", "profile", "garbled", "checksum"],
)
def test_long_or_garbled_png_metadata_is_ignored(files, face, metadata):
    png = files["png"]
    for place in (33, -12):
        assert (shown(png[:place] + metadata + png[place:]) == face).all()


def with_crop_box(avif, *fractions):
    """Turns the `colr` property, which holds a profile of the right length, into a `clap`."""
    start = avif.index(b"colrprof")
    return avif[:start] + struct.pack(">4s8i", b"clap", *fractions) + avif[start + 36 :]


@pytest.mark.parametrize("orientation", STORED)
def test_an_avif_shows_what_its_crop_box_holds(face, orientation):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    stored = np.ascontiguousarray(face[:150, :128])
    Image.fromarray(stored).save(file, "AVIF", speed=10, exif=exif, icc_profile=bytes(28))
    avif = bytearray(with_crop_box(file.getvalue(), 60, 1, 80, 1, -28, 2, 5, 1))
    links = avif.index(b"ipma") + 15
    for place in range(links + 2, links + avif[links - 1]):  # A crop box must be essential.
        avif[place] |= 0x80
    pixels = STORED[orientation](shown(avif))
    assert difference(pixels, stored[40:120, 20:80]) < 4


@pytest.mark.parametrize(("dtype", "white"), [(np.uint16, 65_535), (np.float32, 1)])
def test_a_deep_white_is_zero_tiff_is_no_negative(face, dtype, white):
    file = io.BytesIO()
    Image.fromarray((white * (1 - grey(face)[..., 0] / 255)).astype(dtype)).save(file, "TIFF")
    tag = struct.pack("<HHI", 262, 3, 1)
    data = file.getvalue().replace(tag + b"\1", tag + b"\0")
    for source in (data, Image.open(io.BytesIO(data))):
        assert difference(shown(source), grey(face)) == 0


@pytest.mark.parametrize("name", ["JPEG", "WEBP", "PNG"])
def test_an_xmp_orientation_turns_neither_a_file_nor_its_pil_image(face, name):
    xmp, text, file = b'<a tiff:Orientation="6"/>', PngImagePlugin.PngInfo(), io.BytesIO()
    text.add_itxt("XML:com.adobe.xmp", xmp.decode())
    options = {"pnginfo": text} if name == "PNG" else {"xmp": xmp, "quality": 95}
    Image.fromarray(face).save(file, name, **options)
    image = Image.open(file)
    for source in (file.getvalue(), image):
        assert difference(shown(source), face) < 4
    assert image.info["xmp"] == xmp


def test_an_xmp_orientation_turns_no_tiff_file_and_its_pil_image_is_as_pillow_gives_it(face):
    tags = {700: b'<a tiff:Orientation="6"/>'}
    Image.fromarray(face).save(file := io.BytesIO(), "TIFF", tiffinfo=tags)
    assert difference(shown(file.getvalue()), face) == 0
    assert difference(shown(Image.open(file)), np.asarray(Image.open(file))) == 0


@pytest.mark.parametrize("orientation", STORED)
def test_a_tiff_with_xmp_is_turned_by_its_tag(face, orientation):
    tags = {274: orientation, 700: b'<a tiff:Orientation="3"/>'}
    Image.fromarray(STORED[orientation](face)).save(file := io.BytesIO(), "TIFF", tiffinfo=tags)
    for source in (file.getvalue(), Image.open(file)):
        assert difference(shown(source), face) == 0


@pytest.mark.parametrize("orientation", STORED)
def test_a_stored_pixel_is_mapped_to_where_it_is_displayed(face, orientation):
    stored = STORED[orientation](face)
    ((x, y),) = to_displayed(np.array([[30, 70]]), orientation, *face.shape[1::-1])
    assert (face[y, x] == stored[70, 30]).all()


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
def test_sixteen_bits_are_scaled_and_not_clipped(face, suffix):
    for deep, expected in ((face[..., ::-1], face), (grey(face)[..., 0], grey(face))):
        data = cv2.imencode(suffix, deep.astype(np.uint16) * 257)[1].tobytes()
        assert difference(shown(data), expected) == 0


def test_ten_bit_heic_gives_the_picture(face):
    file = io.BytesIO()
    deep = (face.astype("<u2") * 257).tobytes()
    pillow_heif.from_bytes("RGB;16", face.shape[1::-1], deep).save(file, quality=70)
    assert difference(shown(file.getvalue()), face) < 4


@pytest.mark.parametrize("kind", ["alpha png", "lossless webp"])
def test_what_is_transparent_shows_as_white(face, kind):
    alpha = np.full(face.shape[:2], 255, np.uint8)
    alpha[:50] = 0
    pixels = shown(save(np.dstack([face, alpha]), kind))
    assert (pixels[:50] == 255).all()
    assert (pixels[50:] == face[50:]).all()


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_cut_short_never_gives_part_of_a_picture(files, kind):
    data, whole = files[kind], shown(files[kind])
    for length in np.linspace(32, len(data) * 0.9, 25).astype(int):
        with pytest.raises(DamagedPhoto):
            shown(data[:length])
    for missing in range(1, 40):
        try:
            pixels = shown(data[:-missing])
        except DamagedPhoto:
            continue
        assert (pixels == whole).all()


@pytest.mark.parametrize("kind", KINDS)
def test_data_after_the_end_is_ignored(files, kind):
    video = b"\0\0\0\x18ftypmp42" + np.random.default_rng(0).bytes(20_000)
    assert (shown(files[kind] + video) == shown(files[kind])).all()


def odd_scan_header(jpeg):
    end = jpeg.index(b"\xff\xda") + 14
    return jpeg[: end - 3] + bytes(3) + jpeg[end:]


QUIRKS = {
    "stray bytes in the header": lambda j: j[:20] + b"\0\0junk" + j[20:],
    "fill bytes": lambda j: j[:20] + b"\xff\xff\xff" + j[20:],
    "padding before the end": lambda j: j[:-2] + bytes(300) + j[-2:],
    "no end marker": lambda j: j[:-2],
    "unknown JFIF version": lambda j: j[:11] + b"\x03" + j[12:],
    "zeros in the scan header": odd_scan_header,
    "garbled EXIF": lambda j: j[:20] + segment(0xE1, b"Exif\0\0II*\0\xff\xff\xff\x7f") + j[20:],
    "empty EXIF": lambda j: j[:20] + segment(0xE1, b"Exif\0\0") + j[20:],
    "garbled ICC": lambda j: j[:20] + segment(0xE2, b"ICC_PROFILE\0\x05\x01abc") + j[20:],
    "a thumbnail": lambda j: j[:20] + segment(0xE1, b"Exif\0\0" + declaring(j, 9, 9)) + j[20:],
}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_a_quirk_that_viewers_accept_is_harmless_and_hides_no_damage(files, quirk):
    quirky = QUIRKS[quirk](files["jpeg"])
    assert difference(shown(quirky), shown(files["jpeg"])) < 0.1
    for ending in (b"", b"\xff\xd9", bytes(30_000)):
        with pytest.raises(DamagedPhoto, match="cut short"):
            shown(quirky[:-2000] + ending)


@pytest.mark.parametrize("orientation", [0, 9, 65535])
def test_an_orientation_out_of_range_means_upright(face, orientation):
    assert difference(shown(save(face, "jpeg", orientation)), face) < 4


@pytest.mark.parametrize(
    "data",
    [b"", b"hello", b"BMW is a maker of cars", b"%PDF-1.7", b"<svg/>", b"\0\0\0\x18ftypmp42isom"],
)
def test_what_is_no_photo_is_refused_with_the_list_of_formats(data):
    with pytest.raises(NotAPhoto, match="JPEG, PNG, WebP"):
        Photo.open(data)


@pytest.mark.parametrize("name", ["PPM", "ICO", "EPS", "TGA", "PCX"])
def test_other_formats_that_pillow_knows_stay_closed(face, name):
    file = io.BytesIO()
    Image.fromarray(face).save(file, name)
    with pytest.raises(NotAPhoto):
        Photo.open(file.getvalue())


def test_a_raw_files_preview_is_not_taken_for_the_photo(face):
    file = io.BytesIO()
    Image.fromarray(face).save(file, "TIFF", tiffinfo={254: 1})
    with pytest.raises(NotAPhoto, match="raw"):
        Photo.open(file.getvalue())


@pytest.mark.parametrize("kind", KINDS)
def test_the_pixel_limit_is_exact_and_named(files, face, kind):
    pixels = face.shape[0] * face.shape[1]
    assert Photo.open(files[kind], PhotoLimits(pixels, pixels)).width == face.shape[1]
    with pytest.raises(TooManyPixels, match=f"{pixels - 1:,}"):
        Photo.open(files[kind], PhotoLimits(pixels - 1, pixels - 1))


def test_a_huge_photo_is_refused_by_its_header_alone(files):
    png, webp, gif = files["png"], files["webp"], files["gif"]
    for data in (
        declaring(files["jpeg"], 60_000, 60_000),
        declaring(files["progressive jpeg"], 16_000, 12_000),
        png[:8] + chunk(b"IHDR", struct.pack(">II", 50_000, 50_000) + png[24:29]) + png[33:],
        png[:8] + chunk(b"IHDR", struct.pack(">II", 1, 50_000_000) + png[24:29]) + png[33:],
        webp[:26] + struct.pack("<HH", 16_000, 16_000) + webp[30:],
        gif[:6] + struct.pack("<HH", 60_000, 60_000) + gif[10:],
    ):
        with pytest.raises(TooManyPixels):
            Photo.open(data)


def test_a_jpeg_of_endless_scans_or_segments_is_refused(files):
    jpeg = files["progressive jpeg"]
    scan = jpeg[jpeg.rindex(b"\xff\xda") : -2]
    for data in (jpeg[:-2] + scan * 200 + jpeg[-2:], jpeg[:2] + segment(0xFE, b"") * 20_000):
        with pytest.raises(DamagedPhoto, match="limit"):
            shown(data)


@pytest.mark.filterwarnings("ignore:::PIL")
@settings(max_examples=400)
@given(
    st.sampled_from(list(KINDS)),
    st.lists(st.tuples(st.integers(0, 700), st.integers(0, 255)), min_size=1, max_size=4),
)
def test_a_garbled_file_gives_a_picture_or_one_of_our_errors(files, kind, changes):
    data = bytearray(files[kind])
    for place, value in changes:
        data[place] = value
    try:
        photo = Photo.open(data, PhotoLimits(10**6, 10**6))
        pixels = photo.view(1).pixels
    except FacealignError:
        return
    assert pixels.shape == (photo.height, photo.width, 3)


@pytest.mark.parametrize("orientation", STORED)
def test_every_view_puts_a_spot_where_its_map_says(orientation):
    width, height, spot = 7001, 203, np.array([4321.3, 97.6])
    y, x = np.ogrid[:height, :width]
    light = 250 * np.exp(-((x - spot[0]) ** 2 + (y - spot[1]) ** 2) / (2 * 20**2))
    data = save(STORED[orientation](light.round().astype(np.uint8)), "grey jpeg", orientation)
    photo = Photo.open(data)
    for scale in (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1):
        view = photo.view(scale)
        moments = cv2.moments(view.pixels[..., 0])
        centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
        assert view.from_photo[0, 0] == scale
        assert np.abs(centre - transform(view.from_photo, spot)).max() / scale < 0.15


@pytest.mark.parametrize("factor", [2, 4, 8])
def test_a_reduced_decoding_is_the_photo_shrunk(files, face, factor):
    height, width = face.shape[0] // factor, face.shape[1] // factor
    whole = face[: height * factor, : width * factor]
    expected = cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)
    for data in (
        files["jpeg"],
        files["cmyk jpeg"],
        QUIRKS["padding before the end"](files["jpeg"]),
    ):
        pixels = Jpeg(data, PhotoLimits()).decode(factor)
        assert pixels.shape == (height + 1, width + 1, 3)
        assert difference(pixels[:height, :width], expected) < 6


@pytest.mark.parametrize(
    ("size", "scales", "factors"),
    [
        ((640, 480), [1 / 2, 1 / 4], [2]),
        ((640, 480), [1 / 4, 1, 1 / 2], [2, 1]),
        ((4000, 3000), [1 / 12, 1 / 8], [8]),
        ((4000, 3000), [1 / 12, 1 / 4, 1 / 2, 1 / 4], [8, 2]),
    ],
)
def test_a_jpeg_is_decoded_no_more_than_it_must_be(monkeypatch, size, scales, factors):
    decode, seen = Jpeg.decode, []
    monkeypatch.setattr(Jpeg, "decode", lambda self, f: seen.append(f) or decode(self, f))
    photo = Photo.open(save(np.zeros(size[::-1], np.uint8), "grey jpeg"))
    for scale in scales:
        photo.view(scale)
    assert seen == factors


def test_a_crop_alone_decodes_only_the_size_that_it_needs(monkeypatch, portrait_jpeg):
    decode, seen = Jpeg.decode, []
    monkeypatch.setattr(Jpeg, "decode", lambda self, f: seen.append(f) or decode(self, f))
    photo = Photo.open(portrait_jpeg)
    for step in (4, 2, 1):
        cut(photo, np.eye(2, 3) * step, 100, 100)
    assert seen == [4, 1]


def test_a_200_megapixel_jpeg_is_never_held_whole():
    file = io.BytesIO()
    Image.new("L", (16_320, 12_240), 77).save(file, "JPEG")
    photo = Photo.open(file.getvalue())
    pixels = photo.view(1).pixels
    assert (photo.width, photo.height) == (16_320, 12_240)
    assert pixels.shape == (6120, 8160, 3)
    assert pixels[-1, -1, 0] == 77
    assert pixels.nbytes < photo.memory_needed < 400e6


@given(st.sampled_from([1, 2, 3, 97, 40_000]), st.integers(1, 9), st.floats(0, 1e9), st.booleans())
def test_any_scale_of_any_shape_has_a_view_that_can_be_warped(long, short, scale, tall):
    pixels = np.full((long, short, 3) if tall else (short, long, 3), 9, np.uint8)
    view = Photo.open(pixels).view(scale)
    assert cv2.warpAffine(view.pixels, np.eye(2, 3), (1, 1))[0, 0, 0] == 9


def test_paths_files_arrays_and_images_give_the_same_pixels(face, files, tmp_path):
    path = tmp_path / "misnamed.jpg"
    path.write_bytes(files["png"])
    turned = Image.open(io.BytesIO(save(STORED[6](face), "png", 6)))
    opaque = np.dstack([face, np.full(face.shape[:2], 255, np.uint8)])
    for source in (
        *(path, str(path), io.BytesIO(files["png"]), bytearray(files["png"]), turned),
        *(face, np.asfortranarray(face), face.astype(np.uint16) * 257, opaque),
    ):
        assert (shown(source) == face).all()
    assert turned.size == face.shape[:2]
    assert (shown(grey(face)[..., 0]) == grey(face)).all()


@pytest.mark.parametrize("mode", ["L", "I", "F", "YCbCr", "HSV", "LAB", "CMYK", "RGBX", "PA"])
def test_pil_images_of_other_modes_give_the_picture(face, mode):
    image = Image.fromarray(face)
    image = (image.quantize() if mode == "PA" else image).convert(mode)
    assert difference(shown(image), grey(face) if mode in "LIF" else face) < 4


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.zeros((9, 9, 3)), "float64"),
        (np.zeros((3, 9, 9), np.uint8), "shape"),
        (np.zeros((0, 9, 3), np.uint8), "shape"),
        (None, "NoneType"),
    ],
)
def test_what_cannot_be_read_as_pixels_is_refused_with_the_cause(source, cause):
    with pytest.raises(NotAPhoto, match=cause):
        Photo.open(source)
