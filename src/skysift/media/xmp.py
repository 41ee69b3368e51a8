"""An XMP packet as a flat table."""

import io
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import iterparse

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"


def read_xmp(packet: bytes) -> dict[str, str]:
    """Values by lower-case `prefix:name`, or `prefix:name/field` inside a structure.

    Attributes and elements read alike, since editors rewrite one as the other. Pillow's own
    reader drops the prefixes, and makers use the same names for different things.
    """
    prefixes: dict[str, str] = {}
    values: dict[str, str] = {}

    def extend(key: str, tag: str) -> str:
        space, _, name = tag.lstrip("{").rpartition("}")
        if tag.startswith(_RDF) or space == "adobe:ns:meta/":
            return key
        return (f"{key}/{name}" if key else f"{prefixes.get(space)}:{name}").lower()

    def walk(element: Element, key: str) -> None:
        key = extend(key, element.tag)
        for name, value in element.attrib.items():
            if not name.startswith(_RDF):
                values.setdefault(extend(key, name), value)
        if text := (element.text or "").strip():
            values.setdefault(key, text)
        for child in element:
            walk(child, key)

    try:
        parser = iterparse(io.BytesIO(packet.strip(b"\0 \r\n\t")), ["start-ns"])
        prefixes.update((space, prefix) for _, (prefix, space) in parser)
        walk(parser.root, "")
    except (ParseError, ValueError, LookupError, RecursionError):
        return {}  # the caller then names what it is missing
    return values
