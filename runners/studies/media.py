"""Recognising images, sound and other files among an item's values. Only text can be sent."""

import re

_HEADER = re.compile(
    r"(?:decoded|input|question)?(?:image|img|picture|photo|figure|screenshot|audio|video)s?"
    r"(?:\d+|urls?|paths?|files?|bytes|data|base64|b64)?"
)
_ENCODED = re.compile(
    # Bytes that are no UTF-8, a data URI, PNG and JPEG in base 64, and bytes as pandas prints them.
    r"""[\udc80-\udcff]|^\s*data:(?:image|audio|video|application)/[\w.+-]+;base64,"""
    r"""|^(?:iVBORw0KGgo|/9j/4)[\w+/]{20}|^[\[{]+'bytes': |^<PIL\.|^b['"]\\x"""
)
_FILE = re.compile(
    r"(?:\S{1,2000}|\S+(?: \S+){1,3})"
    r"\.(?:png|jpe?g|gif|webp|bmp|tiff?|wav|mp3|flac|ogg|mp4|mov)(?:\?\S*)?",
    re.I,
)


def is_binary(value: object) -> bool:
    """Whether a value holds a file's bytes, or is Hugging Face's record of an image or a sound."""
    if isinstance(value, dict):
        is_record = isinstance(value.get("bytes"), str) or {"array", "sampling_rate"} <= {*value}
        return is_record or any(map(is_binary, value.values()))
    if isinstance(value, list):
        return any(map(is_binary, value))
    return isinstance(value, str) and bool(_ENCODED.search(value))


def names_file(value: object) -> bool:
    """Whether a value is the path or the address of an image, a sound or a video."""
    if isinstance(value, dict | list):
        return any(map(names_file, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(_FILE.fullmatch(value.strip()))


def is_media_header(key: str) -> bool:
    """`key` is a header without its case, spaces and underscores."""
    return bool(_HEADER.fullmatch(key))
