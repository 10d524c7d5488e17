"""Makes image files of every mode, depth and layout that the formats which retape reads allow.

Pillow writes those that it can, and the rest are written byte by byte. A file is a name and its
content. Where retape differs from Pillow on purpose, mostly because Pillow departs from the
format's specification, a third entry has the expected picture in a form that Pillow reads so.
"""

import io
import itertools
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, features

Files = Iterator[tuple[str, bytes] | tuple[str, bytes, bytes]]
HEIGHT, WIDTH = 16, 24
random = np.random.default_rng(0)


def smooth(channels: int) -> Image.Image:
    """Returns colours that change slowly, on which lossy decoders agree."""
    coarse = random.integers(0, 256, (2, 3, channels), dtype=np.uint8)
    return Image.fromarray(coarse).resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR)


def saved(image: Image.Image, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image.copy().save(file, kind, **options)
    return file.getvalue()


def noise(bits: int, channels: int) -> np.ndarray:
    return random.integers(0, 1 << bits, (HEIGHT, WIDTH, channels))


def rows(values: np.ndarray, bits: int, order: str = ">") -> list[bytes]:
    """Packs each row of an image into whole bytes."""
    if bits == 16:
        return [row.astype(order + "u2").tobytes() for row in values]
    digits = (values[..., None] >> np.arange(bits)[::-1]) & 1
    return [np.packbits(row.ravel().astype(np.uint8)).tobytes() for row in digits]


def pillow_modes() -> Files:
    rgb, rgba = smooth(3), smooth(4)
    images = {mode: rgb.convert(mode) for mode in ("1", "L", "P", "RGB", "CMYK", "YCbCr", "LAB")}
    images |= {"RGBA": rgba, "LA": rgba.convert("LA"), "PA": rgba.convert("PA")}
    images |= {"RGBX": rgb.convert("RGBX"), "palette-alpha": rgba.quantize(32)}
    packings = ["raw", "tiff_lzw", "tiff_adobe_deflate", "packbits"]
    kinds: list[tuple[str, dict[str, Any]]] = [("TIFF", {"compression": c}) for c in packings]
    kinds += [(kind, {}) for kind in ("PNG", "JPEG", "GIF", "BMP", "PPM", "WEBP")]
    kinds += [("WEBP", {"lossless": True}), ("JPEG", {"progressive": True})]
    kinds += [("TIFF", {"big_tiff": True}), ("GIF", {"interlace": False})]
    kinds += [("AVIF", {})] if features.check("avif") else []
    for (mode, image), (kind, options) in itertools.product(images.items(), kinds):
        try:
            content = saved(image, kind, **options)
        except (OSError, ValueError, KeyError):
            continue  # The format has no such mode.
        yield "-".join([mode, *(f"{k}={v}" for k, v in options.items())]) + "." + kind, content
    for mode in ("L", "RGB", "CMYK", "YCbCr"):
        yield f"{mode}-jpeg.TIFF", saved(images[mode], "TIFF", compression="jpeg")
    for packing in ("group3", "group4"):
        yield f"{packing}.TIFF", saved(images["1"], "TIFF", compression=packing)
    for subsampling in range(3):
        yield f"subsampling-{subsampling}.JPEG", saved(rgb, "JPEG", subsampling=subsampling)
    yield "keep-rgb.JPEG", saved(rgb, "JPEG", keep_rgb=True)
    cmyk = saved(images["CMYK"], "JPEG")
    yield "cmyk-without-adobe.JPEG", cmyk.replace(b"Adobe", b"Other")
    yield "ycck.JPEG", cmyk.replace(b"Adobe\0d\0\0\0\0\0", b"Adobe\0d\0\0\0\0\2")
    for kind in ("MPO", "PNG", "GIF", "WEBP", "TIFF"):
        yield f"frames.{kind}", saved(rgb, kind, save_all=True, append_images=[smooth(3)])
    gif = bytearray(saved(rgb, "GIF"))
    # GIF does not say what a first frame leaves uncovered. Pillow fills it with colour 0.
    screen = Image.new("RGB", (WIDTH + 5, HEIGHT + 3), "black")
    screen.paste(Image.open(io.BytesIO(gif)))
    gif[6:10] = struct.pack("<HH", WIDTH + 5, HEIGHT + 3)
    yield "frame-smaller-than-screen.GIF", bytes(gif), saved(screen, "PNG")


def orientations() -> Files:
    rgb = smooth(3)
    for value in range(10):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = value
        for kind in ("JPEG", "PNG", "WEBP", "TIFF"):
            yield f"exif-{value}.{kind}", saved(rgb, kind, exif=exif.tobytes())
    upright, turned, silent = Image.Exif(), Image.Exif(), Image.Exif()
    upright[ExifTags.Base.Orientation], turned[ExifTags.Base.Orientation] = 1, 6
    silent[ExifTags.Base.Make] = "camera"
    for form, xmp in {
        "attribute": b'<rdf:Description tiff:Orientation="8"/>',
        "element": b"<tiff:Orientation>3</tiff:Orientation>",
    }.items():
        xmp = b'<?xpacket begin=""?><x:xmpmeta>' + xmp + b"</x:xmpmeta>"
        text = PngImagePlugin.PngInfo()
        text.add_itxt("XML:com.adobe.xmp", xmp.decode())
        yield f"xmp-{form}.PNG", saved(rgb, "PNG", pnginfo=text)
        yield f"xmp-{form}.TIFF", saved(rgb, "TIFF", tiffinfo={700: xmp})
        for kind in ("JPEG", "WEBP"):
            yield f"xmp-{form}.{kind}", saved(rgb, kind, xmp=xmp)
            for name, exif in {"upright": upright, "turned": turned, "silent": silent}.items():
                yield f"xmp-{form}-exif-{name}.{kind}", saved(rgb, kind, xmp=xmp, exif=exif)
    block = turned.tobytes()
    text = PngImagePlugin.PngInfo()
    text.add_text("Raw profile type exif", f"\nexif\n{len(block):8}\n{block.hex()}\n", zip=True)
    yield "exif-as-text.PNG", saved(rgb, "PNG", pnginfo=text)
    plain = saved(rgb, "PNG")
    yield "exif-after-pixels.PNG", plain[:-12] + png_chunk(b"eXIf", block[6:]) + plain[-12:]


def png_chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def pngs() -> Files:
    depths = {0: (1, 2, 4, 8, 16), 2: (8, 16), 3: (1, 2, 4, 8), 4: (8, 16), 6: (8, 16)}
    channels = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
    for colour, bits in ((kind, each) for kind in depths for each in depths[kind]):
        values = noise(bits, channels[colour])
        data, key = rows(values, bits), values[0, 0]
        extras = {"plain": b"", "gamma": png_chunk(b"gAMA", struct.pack(">I", 100000))}
        if colour in (0, 2):
            extras["key"] = png_chunk(b"tRNS", struct.pack(f">{len(key)}H", *key))
        if colour == 3:
            extras["alpha"] = png_chunk(b"tRNS", random.bytes(2))
        head = png_chunk(b"IHDR", struct.pack(">IIBBBBB", WIDTH, HEIGHT, bits, colour, 0, 0, 0))
        palette = png_chunk(b"PLTE", random.bytes(3 << bits)) if colour == 3 else b""
        pixels = png_chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in data)))
        for name, extra in extras.items():
            middle = extra + palette if name == "gamma" else palette + extra
            content = b"\x89PNG\r\n\x1a\n" + head + middle + pixels + png_chunk(b"IEND", b"")
            file = f"type-{colour}-{bits}-bit-{name}.PNG", content
            if name == "key" and bits != 8:  # Pillow scales the samples, but not the key.
                scaled = values >> 8 if bits == 16 else values * 255 // ((1 << bits) - 1)
                shown = np.where((values == key).all(axis=2, keepdims=True), 255, scaled)
                yield *file, saved(Image.fromarray(shown.squeeze().astype(np.uint8)), "PNG")
            else:
                yield file


def tiff(order: str, tags: dict[int, list[int]], strips: list[bytes]) -> bytes:
    """Writes every tag as 16-bit numbers. With the tag TileWidth, the strips are tiles."""
    tags = {256: [WIDTH], 257: [HEIGHT], 259: [1], **tags}
    if tags[259] == [8]:
        strips = [zlib.compress(strip) for strip in strips]
    offsets, counts = (324, 325) if 322 in tags else (273, 279)
    tags[counts] = [len(strip) for strip in strips]
    tags[offsets] = list(itertools.accumulate(tags[counts][:-1], initial=8))
    body = b"".join(strips)
    body += b"\0" * (len(body) % 2)
    entries = b""
    for tag, values in sorted(tags.items()):
        field = struct.pack(f"{order}{len(values)}H", *values)
        if len(field) > 4:
            body, field = body + field, struct.pack(order + "I", 8 + len(body))
        entries += struct.pack(order + "HHI", tag, 3, len(values)) + field.ljust(4, b"\0")
    head = (b"II" if order == "<" else b"MM") + struct.pack(order + "HI", 42, 8 + len(body))
    return head + body + struct.pack(order + "H", len(tags)) + entries + bytes(4)


def tiffs() -> Files:
    colours = {0: 1, 1: 1, 2: 3, 3: 1, 5: 4, 6: 3, 8: 3}
    for photometric, bits, extra, planar, order, packing in itertools.product(
        colours, (1, 2, 4, 8, 12, 16), ([], [0], [1], [2], [2, 0]), (1, 2), "<>", (1, 8)
    ):
        samples = colours[photometric] + len(extra)
        if (planar == 2 and samples == 1) or (photometric == 3 and bits > 8):
            continue
        tags = {258: [bits] * samples, 259: [packing], 262: [photometric], 277: [samples]}
        tags |= {338: extra} if extra else {}
        if photometric == 3:
            tags[320] = (random.integers(0, 256, 3 << bits) * 257).tolist()
        if photometric == 6:
            tags[530] = [1, 1]
        values = noise(bits, samples)
        planes = np.split(values, samples if planar == 2 else 1, axis=2)
        step = 5 if order == "<" else HEIGHT
        parts = [plane[top : top + step] for plane in planes for top in range(0, HEIGHT, step)]
        strips = [b"".join(rows(part, bits, order)) for part in parts]
        content = tiff(order, tags | {278: [step], 284: [planar]}, strips)
        # Pillow misreads some separate planes, and does not invert 16 bits whose zero is white.
        if photometric == 0 and bits == 16:
            tags[262], values[..., 0] = [1], 65535 - values[..., 0]
        name = f"photometric-{photometric}-{bits}-bit-extra-{''.join(map(str, extra)) or 'none'}"
        name += f"-planar-{planar}-{'II' if order == '<' else 'MM'}-compression-{packing}.TIFF"
        yield name, content, tiff(order, tags, [b"".join(rows(values, bits, order))])
    pixels = random.bytes(3 * HEIGHT * WIDTH)
    rgb = {258: [8] * 3, 259: [8], 262: [2], 277: [3]}
    yield "predictor.TIFF", tiff("<", rgb | {317: [2]}, [pixels])
    yield "tiles.TIFF", tiff("<", rgb | {322: [16], 323: [16]}, [pixels[:768], pixels[-768:]])
    yield "subsampled.TIFF", tiff("<", rgb | {262: [6], 530: [2, 2]}, [pixels[: len(pixels) // 2]])
    yield "no-extra-samples.TIFF", tiff("<", {258: [8] * 4, 262: [2], 277: [4]}, [pixels * 2])
    yield "fill-order.TIFF", tiff("<", {258: [1], 262: [1], 266: [2]}, [pixels[:48]])
    # libtiff takes a colour map with no value above 255 for one of 8 bits, as old programs wrote.
    colour_map = random.integers(0, 256, 768)
    maps = ({258: [8], 262: [3], 320: (colour_map * scale).tolist()} for scale in (1, 257))
    yield "8-bit-colour-map.TIFF", *(tiff("<", tags, [pixels[: HEIGHT * WIDTH]]) for tags in maps)


def bmps() -> Files:
    def bmp(bits: int, packing: int, height: int, masks: list[int], size: int = 40) -> bytes:
        data = b"".join(row + bytes(-len(row) % 4) for row in rows(noise(1, bits), 1))
        if packing == 1:
            data = (
                b"".join(bytes([10, k, WIDTH - 10, 2 * k, 0, 0]) for k in range(HEIGHT)) + b"\0\1"
            )
        head = struct.pack("<IiiHHII", size, WIDTH, height, 1, bits, packing, len(data)) + bytes(16)
        head = (head + struct.pack(f"<{len(masks)}I", *masks)).ljust(size, b"\0")
        if bits <= 8:
            head += b"".join(random.bytes(3) + b"\0" for _ in range(1 << bits))
        start = 14 + len(head)
        return b"BM" + struct.pack("<III", start + len(data), 0, start) + head + data

    for bits in (1, 4, 8, 16, 24, 32):
        yield f"{bits}-bit.BMP", bmp(bits, 0, HEIGHT, [])
        yield f"{bits}-bit-top-down.BMP", bmp(bits, 0, -HEIGHT, [])
    yield "run-length.BMP", bmp(8, 1, HEIGHT, [])
    yield "565.BMP", bmp(16, 3, HEIGHT, [0xF800, 0x7E0, 0x1F])
    yield "masks.BMP", bmp(32, 3, HEIGHT, [0xFF0000, 0xFF00, 0xFF])
    yield "masks-without-alpha.BMP", bmp(32, 3, HEIGHT, [0xFF0000, 0xFF00, 0xFF, 0], 124)
    yield "masks-with-alpha.BMP", bmp(32, 3, HEIGHT, [0xFF0000, 0xFF00, 0xFF, 0xFF000000], 124)
    yield "32-bit-version-5.BMP", bmp(32, 0, HEIGHT, [], 124)


def ppms() -> Files:
    for (magic, channels), bits in itertools.product({"P5": 1, "P6": 3}.items(), (8, 16)):
        head = f"{magic}\n# a comment\n{WIDTH} {HEIGHT}\n{(1 << bits) - 1}\n".encode()
        yield f"{magic}-{bits}-bit.PPM", head + b"".join(rows(noise(bits, channels), bits))


def all_kinds() -> Files:
    return itertools.chain(pillow_modes(), orientations(), pngs(), tiffs(), bmps(), ppms())
