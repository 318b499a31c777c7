"""From the bytes of a text file to UTF-8."""

import re

from bellfit.base.errors import InputError

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")

# Almost any bytes decode as Windows-1252. These are what another encoding leaves there, and Western text does not.
_GARBLED = re.compile(
    r"[Â-ÅÎ-Ñ][¡-¿€‚ƒ„†‡ˆ‰Š‹ŒŽ˜™š›œžŸ]|[ÂÃ]\xa0|â[€‚„]|ï»¿"  # UTF-8
    r"|(?![ÄÖÜäöüßÅÆØåæøáàâãçéèêíîïñóôõúœÉÇÃÕ]{3})[À-ÿ][À-ÿ¸]{2}"  # a word of another script
    r"|(?=[¡-ÿ]{4}).{0,3}[±¸¹¼½¾¯¬¦¨¤]"  # Chinese and Korean
    r"|(?:[ƒ‚ˆ‰Œ].){3}"  # Japanese
    r"|[a-z][³¹¿¯£¥¼¾][a-z]"  # Polish
)
_NOT_ASCII = re.compile(r".?[^\0-\x7f](?:.?[^\0-\x7f])*.?")  # with its neighbours


def as_utf8(raw: bytes, name: str) -> bytes:
    """Return the text as UTF-8 with plain line ends, and without the NULs that fixed-width exports leave."""
    if not raw or raw.isspace():
        raise InputError(f"{name} is empty. Export the table again.")
    text = raw if raw.isascii() and b"\0" not in raw else _decoded(raw, name).encode().replace(b"\0", b"")
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _decoded(raw: bytes, name: str) -> str:
    import chardet

    encoding = chardet.detect(raw, max_bytes=len(raw), include_encodings=_ENCODINGS)["encoding"] or "utf-8"
    try:
        text = raw.decode(encoding)
    except UnicodeError as error:
        raise _unsupported(raw, name) from error
    if encoding == "Windows-1252" and any(map(_GARBLED.search, set(_NOT_ASCII.findall(text)))):
        raise _unsupported(raw, name)
    return text


def _unsupported(raw: bytes, name: str) -> InputError:
    text = raw.decode(errors="replace")
    line = text.count("\n", 0, max(0, text.find("\ufffd"))) + 1
    return InputError(
        f"{name}, line {line} holds a byte that is not UTF-8, and the file is not text in UTF-16 or Windows-1252 "
        "either. Correct that line, or save the file as UTF-8 CSV."
    )
