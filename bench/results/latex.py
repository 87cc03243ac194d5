"""Any text as LaTeX that compiles, under pdfLaTeX too."""

import re
import unicodedata

from bench.results.groups import one_line

_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
# Accented letters and signs that pdfLaTeX's default fonts have.
_LATIN = "àáâãäåæçèéêëìíîïñòóôõöøùúûüýÿćčěğıłńňőœřśşšůűźżž"
_UNKNOWN = re.compile(f"[^ -~{_LATIN}{_LATIN.upper()}ß…—°×µ·’]+")


def _greek(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return rf"$\{name.lower() if letter.islower() else name.title()}$"


_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After a row's closing backslashes, a bare [ or * would be read as their argument.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {letter: _greek(letter) for letter in _GREEK}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "†": r"$^\dagger$",
        "‡": r"$^\ddagger$",
        "∞": r"$\infty$",
        "–": "--",
    }
)


def escape(text: str) -> str:
    return _UNKNOWN.sub(_by_engine, one_line(text).translate(_ESCAPES))


def _by_engine(found: re.Match[str]) -> str:
    """XeLaTeX and LuaLaTeX get the characters. pdfLaTeX would stop, so it gets their numbers."""
    numbers = "".join(f"(U+{ord(character):04X})" for character in found[0])
    return rf"\ifdefined\Umathcode{{}}{found[0]}\else{{}}{numbers}\fi{{}}"
