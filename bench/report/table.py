"""A table of plain text, and its spelling in Markdown, LaTeX and the terminal."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from bench.results.groups import one_line

_NARROWEST = 12  # characters, for a heading in LaTeX
_MOST_IN_ONE_COLUMN = 4  # a table's columns, in one column of a page


@dataclass(frozen=True)
class Cell:
    """A cell's text, and the number that it is sorted by if it has one."""

    text: str
    value: float | None = None
    bold: bool = False


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    warnings: Sequence[str] = ()

    @property
    def footnotes(self) -> list[str]:
        return list(filter(None, [self.note, *self.warnings]))

    def is_numeric(self, column: int) -> bool:
        return any(row[column].value is not None for row in self.rows)

    def markdown(self) -> str:
        def escaped(text: str, bold: bool = False) -> str:
            text = re.sub(r"[\\`*_\[\]<>|$~&#]", r"\\\g<0>", one_line(text))
            return f"**{text}**" if bold else text

        rule = ["--:" if self.is_numeric(index) else ":--" for index in range(len(self.header))]
        rows = [[escaped(cell.text, cell.bold) for cell in row] for row in self.rows]
        lines = [f"| {' | '.join(row)} |" for row in ([*map(escaped, self.header)], rule, *rows)]
        parts = f"### {escaped(self.title)}", "\n".join(lines), *map(escaped, self.footnotes)
        return "\n\n".join(parts) + "\n"

    def latex(self, label: str) -> str:
        """The table as a LaTeX float that shrinks to fit. It needs booktabs and graphicx."""

        def escaped(text: str, bold: bool = False) -> str:
            return rf"\textbf{{{escape(text)}}}" if bold else escape(text)

        def heading(column: int) -> str:
            width = max(_NARROWEST, *(len(row[column].text) for row in self.rows))
            lines = textwrap.wrap(self.header[column], width, break_long_words=False)
            return r"\shortstack{" + r" \\ ".join(rf"\strut {escaped(x)}" for x in lines) + "}"

        # On a page of two columns, a wide table takes both.
        environment = "table*" if len(self.header) > _MOST_IN_ONE_COLUMN else "table"
        aligned = "".join("r" if self.is_numeric(i) else "l" for i in range(len(self.header)))
        lines = [
            r"% Needs \usepackage{booktabs,graphicx}",
            rf"\begin{{{environment}}}",
            r"\centering",
            rf"\caption{{{escaped(self.title)}.}}",
            rf"\label{{{label}}}",
            r"\smallskip\setlength{\tabcolsep}{4pt}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{aligned}}}",
            r"\toprule",
            " & ".join(map(heading, range(len(self.header)))) + r" \\",
            r"\midrule",
            *(" & ".join(escaped(c.text, c.bold) for c in row) + r" \\" for row in self.rows),
            r"\bottomrule",
            r"\end{tabular}}",
        ]
        if notes := escaped(" ".join(self.footnotes)):
            lines.append(rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {notes}}}")
        return "\n".join([*lines, rf"\end{{{environment}}}"]) + "\n"

    def show(self) -> None:
        """Print it within the terminal's width. Rows of prose wrap, so lines set them apart."""
        lines = not any(map(self.is_numeric, range(len(self.header))))
        style = box.HORIZONTALS if lines else box.SIMPLE_HEAD
        table = RichTable(
            box=style, show_edge=False, show_lines=lines, padding=(0, 0, 0, 1), pad_edge=False
        )
        for index, name in enumerate(self.header):
            justify: Literal["left", "right"] = "right" if self.is_numeric(index) else "left"
            table.add_column(Text(name), justify=justify, overflow="fold")
        for row in self.rows:
            table.add_row(*(Text(one_line(c.text), "bold" if c.bold else "") for c in row))
        note = [Text(self.note)] if self.note else []
        warnings = (Text(line, "yellow") for line in self.warnings)
        Console().print(Text(f"\n{self.title}", "bold"), table, *note, *warnings, sep="\n")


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
    """The text as LaTeX that any engine compiles."""
    return _UNKNOWN.sub(_by_engine, one_line(text).translate(_ESCAPES))


def _by_engine(match: re.Match[str]) -> str:
    """LaTeX that shows the characters under XeLaTeX and LuaLaTeX, and else their code points.

    pdfLaTeX would stop at the characters themselves.
    """
    numbers = "".join(f"(U+{ord(character):04X})" for character in match[0])
    return rf"\ifdefined\Umathcode{{}}{match[0]}\else{{}}{numbers}\fi{{}}"
