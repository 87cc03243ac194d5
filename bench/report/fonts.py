"""Fonts for the characters that matplotlib's own lacks, such as Chinese and Japanese."""

import logging
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

from matplotlib.font_manager import findfont, findSystemFonts, fontManager, get_font
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text


def add_fallback_fonts(texts: Iterable[Text]) -> None:
    """Give the texts that need them installed fonts to fall back on."""
    lacking = {text: codes for text in texts if (codes := _lacking(text))}
    if lacking:
        families = _families_for(frozenset().union(*lacking.values()))
        for text in lacking:
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *families])))


@contextmanager
def without_font_warnings() -> Iterator[None]:
    """Silence matplotlib's warnings of missing characters and of fallback fonts without bold."""
    log = logging.getLogger("matplotlib.font_manager")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"Glyph \d+ .*missing|Matplotlib currently does not")
            yield
    finally:
        log.setLevel(level)


def _lacking(text: Text) -> set[int]:
    """The code points of `text` that its font has no glyph for."""
    if text.get_text().isascii():
        return set()
    font = get_font(findfont(text.get_fontproperties()))
    codes = (ord(character) for character in text.get_text() if character.isprintable())
    return {code for code in codes if not font.get_char_index(code)}


@cache
def _families_for(codes: frozenset[int]) -> list[str]:
    """Installed font families that cover `codes`: few, so that a label is set in one style."""
    has: dict[str, set[int]] = {}
    for name, path in _installed_fonts().items():
        with suppress(OSError, RuntimeError):  # removed since matplotlib listed it
            font = FT2Font(path)
            has[name] = {code for code in codes if font.get_char_index(code)}
    families, missing = [], set(codes)
    while useful := {name: len(has[name] & missing) for name in has if has[name] & missing}:
        families.append(max(useful, key=lambda name: (useful[name], "Sans" in name)))
        missing -= has[families[-1]]
    if missing:
        _note_boxes()
    return families


@cache
def _installed_fonts() -> dict[str, str]:
    """A file for each installed font family.

    matplotlib lists the fonts once, at its first start, so any installed since are added.
    """
    for path in sorted(set(findSystemFonts()) - {font.fname for font in fontManager.ttflist}):
        with suppress(OSError, RuntimeError, ValueError):  # such as a font of bitmaps
            fontManager.addfont(path)
    fonts = sorted(fontManager.ttflist, key=lambda font: (font.name, font.fname))
    # The Last Resort font claims every character, but draws each as a box.
    return {font.name: font.fname for font in fonts if "lastresort" not in _squeezed(font.name)}


def _squeezed(name: str) -> str:
    return name.replace(" ", "").lower()


@cache
def _note_boxes() -> None:
    """Tell the user, once, that some characters will show as boxes."""
    print(
        "note: no installed font has some characters of the names, so the figures show boxes; "
        "install one (for Chinese, Japanese and Korean, Noto Sans CJK) and draw them again",
        file=sys.stderr,
    )
