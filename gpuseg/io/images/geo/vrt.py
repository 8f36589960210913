"""List the files that a VRT names, and refuse one that could send GDAL anywhere else.

GDAL has a parser of its own, which ignores case and takes an attribute for an element. So whatever the two parsers
might read differently is refused too.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from gpuseg.errors import InputError

_NAMING = ("sourcefilename", "sourcedataset")
_MAY_NAME = re.compile("filename|(?<!^vrt)dataset$|path|geoloc|grids|subclass|relativetovrt")
_RAW = "vrtrawrasterband"
_KINDS = {_RAW, "vrtwarpeddataset", "vrtpansharpeneddataset"} | {
    f"vrt{kind}rasterband" for kind in ("sourced", "derived", "warped", "pansharpened")
}
_OPEN_OPTIONS = ("overview_level", "num_threads", "georef_sources")
_PROSE = ("mdi", "description", "category", "f")
_ADDRESS = re.compile(r"://|(^|::)\s*/vsi", re.IGNORECASE)
_WKT = re.compile(r"\s*[A-Z_]+\[")


class Named(NamedTuple):
    path: Path
    is_raw: bool  # bare samples, which no driver opens
    least_bytes: int = 0  # that those take


def named_by(path: Path) -> list[Named]:
    content = path.read_bytes()
    if re.search(rb"<!(?!--)|<\?", re.sub(rb"^(\xef\xbb\xbf)?<\?xml[\w\s=\"'.-]*\?>", b"", content)):
        raise _refusal("a document type, CDATA or a processing instruction")
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True), encoding="utf-8")
    try:
        root = ElementTree.fromstring(content, parser)
    except ElementTree.ParseError as error:
        raise InputError(f"this is not a VRT, or is damaged ({error})") from None
    if _plain(root.tag) != "vrtdataset":
        raise InputError("this is not a VRT")
    _check(root)
    return list(dict.fromkeys(_sources(root, Path(os.path.realpath(path)).parent)))


def _sources(root: ElementTree.Element, folder: Path) -> Iterator[Named]:
    for parent in root.iter():
        for element in (child for child in parent if isinstance(child.tag, str)):
            if _plain(element.tag) not in _NAMING:
                _check(element)
                continue
            is_raw = _plain(parent.tag) == "vrtrasterband" and _attributes(parent).get("subclass", "").lower() == _RAW
            relative = _attributes(element).get("relativetovrt", "1" if is_raw else "0")
            name = element.text or ""
            if len(element) or relative not in ("0", "1") or not is_local_name(name):
                raise InputError(f"a VRT may name only local rasters, by their paths, and this one names {name!r}")
            place = (folder if relative == "1" else Path.cwd()) / name
            yield Named(place, is_raw, _raw_bytes(root, parent) if is_raw else 0)


def _raw_bytes(root: ElementTree.Element, band: ElementTree.Element) -> int:
    """Where a raw band's last sample ends. GDAL reads zeros past the end of its file."""
    size = _attributes(root)
    width, height = int(size["rasterxsize"]), int(size["rasterysize"])
    settings = {_plain(child.tag): child.text or "" for child in band if isinstance(child.tag, str)} | _attributes(band)
    kind = settings.get("datatype", "Byte")
    sample_bytes = int(re.sub(r"\D", "", kind) or 8) // 8 * (2 if kind.upper().startswith("C") else 1)
    across = int(settings.get("pixeloffset", sample_bytes))
    down = int(settings.get("lineoffset", across * width))
    last = int(settings.get("imageoffset", 0)) + max(down * (height - 1), 0) + max(across * (width - 1), 0)
    return last + sample_bytes


def is_local_name(name: str) -> bool:
    """Not an address, a path in one of GDAL's virtual file systems, a driver's prefix, or XML in place of a name."""
    rest = name[2:] if os.name == "nt" and re.match(r"[A-Za-z]:[/\\]", name) else name
    elsewhere = re.search(r"^[^/]*:|://|[<\x00-\x1f]|^[/\\]{2}|^/vsi", rest, re.IGNORECASE)
    return bool(name) and name == name.strip() and not elsewhere and not (os.name != "nt" and name.startswith("\\"))


def _check(element: ElementTree.Element) -> None:
    tag = _plain(element.tag)
    attributes = _attributes(element)
    for name in (tag, *(name for name in attributes if name != "subclass")):
        if _MAY_NAME.search(name):
            raise _refusal(f"the setting {name}")
    if attributes.get("subclass", _RAW).lower() not in _KINDS:
        raise _refusal(f"a {attributes['subclass']}")
    if tag == "pixelfunctioncode" or "pixelfunctioncode" in attributes or "python" in _language(element):
        raise _refusal("Python code")
    if tag == "ooi" and (list(attributes) != ["key"] or attributes["key"].lower() not in _OPEN_OPTIONS):
        raise _refusal(f"the open option {attributes.get('key')}")
    if any(re.search(r"overview_file|vrt_sources", value, re.IGNORECASE) for value in attributes.values()):
        raise _refusal("metadata that names another raster")
    if tag == "reprojectiontransformer" and os.environ.get("PROJ_NETWORK", "").upper() in ("ON", "YES", "TRUE"):
        raise InputError("this VRT reprojects, and PROJ_NETWORK would let that download grids; unset it")
    texts = [] if tag in _PROSE else [element.text, *(child.tail for child in element)]
    for text in filter(None, (*texts, *attributes.values())):
        if _ADDRESS.search(text) and not _WKT.match(text):
            raise InputError(f"a VRT may name only local rasters, and this one names {text.strip()!r}")


def _language(element: ElementTree.Element) -> str:
    own = element.text if _plain(element.tag) == "pixelfunctionlanguage" else None
    return (own or _attributes(element).get("pixelfunctionlanguage", "")).lower()


def _plain(name: str) -> str:
    return name.rpartition("}")[2].lower()


def _attributes(element: ElementTree.Element) -> dict[str, str]:
    own = {name: value for name, value in element.attrib.items() if not name.startswith("{")}  # GDAL has no namespaces
    folded = {name.lower(): value for name, value in own.items()}
    if len(folded) < len(own):
        raise _refusal("an attribute twice")
    return folded


def _refusal(what: str) -> InputError:
    return InputError(f"this VRT holds {what}, which gpuseg does not allow; convert it with gdal_translate")
