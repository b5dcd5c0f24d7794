"""dlib's imglab XML: `<image file=…>` holds a `<box>` a face, and that a `<part>` a point."""

import re
from collections.abc import Iterator
from contextlib import suppress
from xml.parsers import expat

from facealign.datasets.files import Unusable
from facealign.datasets.formats.base import Entry, Label, quoted, to_points
from facealign.shape import scheme

_CHUNK = 256 * 1024
_MAX_DEPTH = 32
_FILE_NAME = re.compile(rb"(<image file=')([^<\r\n]*?)(?='(?:\s+\w+=|\s*/?>))")
_BARE_AMPERSAND = re.compile(rb"&(?!(?:amp|lt|gt|quot|apos|#[0-9]+|#x[0-9a-fA-F]+);)")


def parse_imglab(data: bytes) -> Iterator[Entry]:
    """Each box's points. The XML is read as a stream, so no tree of it is built."""
    reader = _Reader()
    count = fed = 0
    for chunk, last in _chunks(data):
        try:
            reader.parser.Parse(chunk, last)
        except (expat.ExpatError, LookupError, ValueError) as error:
            raise Unusable(f"The XML cannot be read: {error}.") from None
        # Expat reads an unfinished tag again with each chunk.
        if reader.parser.CurrentByteIndex < fed - _CHUNK:
            raise Unusable(f"The XML has a tag or comment of over {_CHUNK:,} bytes.")
        fed += len(chunk)
        count += len(reader.entries)
        yield from reader.entries
        reader.entries.clear()
    if not count:
        raise Unusable("The XML has no <box> in an <image>, as dlib's imglab writes them.")


def _chunks(data: bytes) -> Iterator[tuple[bytes, bool]]:
    """Pieces that end between tags, with the `&` and `'` that dlib writes raw escaped."""
    start, as_dlib_writes = 0, b"<image" in data
    while start <= len(data):
        end = start + _CHUNK
        if end < len(data) and (tag := data.rfind(b"<", start, end)) > start:
            end = tag
        chunk = data[start:end]
        if as_dlib_writes:
            chunk = _BARE_AMPERSAND.sub(b"&amp;", chunk)
            chunk = _FILE_NAME.sub(lambda name: name[1] + name[2].replace(b"'", b"&apos;"), chunk)
        yield chunk, end > len(data)
        start = end


class _Reader:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.EntityDeclHandler = _refuse_entity
        self._depth = 0
        self._photo: str | None = None
        self._size = 0, 0
        self._line = 0
        self._ignored = False
        self._count = 0
        self._parts: dict[str, tuple[str, str]] = {}

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise Unusable(f"The XML nests more than {_MAX_DEPTH} elements deep.")
        if tag == "image":
            self._photo, self._size = _photo_name(attributes), _size(attributes)
        elif tag == "box":
            self._line = self.parser.CurrentLineNumber
            self._ignored = attributes.get("ignore") == "1"
            self._count, self._parts = 0, {}
        elif tag == "part":
            self._count += 1
            if self._count <= scheme.COUNT:
                name = attributes.get("name", "").strip().lstrip("0") or "0"
                self._parts[name] = attributes.get("x", ""), attributes.get("y", "")

    def _end(self, tag: str) -> None:
        self._depth -= 1
        if tag == "image":
            self._photo = None
        elif tag == "box" and self._photo is not None:
            try:
                label: Label | str = self._label()
            except Unusable as fault:
                label = str(fault)
            self.entries.append(Entry(self._line, self._photo, label, stored_size=self._size))

    def _label(self) -> Label:
        if self._ignored:
            raise Unusable("The box is marked to be ignored.")
        first = 0 if "0" in self._parts else 1
        names = [str(first + i) for i in range(scheme.COUNT)]
        # dlib lets a part be absent. The first and the last show that the scheme is still ours.
        whole_range = {"0", names[-1]} <= self._parts.keys() <= set(names)
        if not (whole_range and self._count == len(self._parts)):
            if self._count != scheme.COUNT:
                raise Unusable(f"The label has {self._count} points; it needs {scheme.COUNT}.")
            if absent := [name for name in names if name not in self._parts]:
                raise Unusable(f"No <part> is named {quoted(absent[0])}.")
        return Label(to_points([c for name in names for c in self._parts.get(name, ("", ""))]))


def _photo_name(image: dict[str, str]) -> str | None:
    """dlib declares ISO-8859-1, yet writes a name's own bytes, which are UTF-8 on most systems."""
    if name := image.get("file"):
        with suppress(UnicodeError):
            return name.encode("latin-1").decode()
    return name


def _size(image: dict[str, str]) -> tuple[int, int]:
    try:
        return int(image["width"]), int(image["height"])
    except KeyError, ValueError:
        return 0, 0


def _refuse_entity(*_: object) -> None:
    raise Unusable("The XML declares an entity, which label files may not.")
