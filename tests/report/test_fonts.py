"""Names in scripts that matplotlib's font lacks. The test makes the only font that has them."""

import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import get_data_path
from matplotlib.font_manager import fontManager

from bench.report import fonts
from bench.report.style import add_heading, new_figure, save

NAME = "图采样"
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def installed(monkeypatch):
    paths, own = [], [f for f in fontManager.ttflist if f.fname.startswith(get_data_path())]
    monkeypatch.setattr(fontManager, "ttflist", own)
    monkeypatch.setattr(fonts, "findSystemFonts", lambda: paths)
    for name in ("_families_for", "_installed_fonts", "_note_boxes"):
        monkeypatch.setattr(fonts, name, fonts.cache(getattr(fonts, name).__wrapped__))
    return paths


def write_font(path):
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((500, 800))
    pen.lineTo((1000, 0))
    pen.closePath()
    glyphs = dict.fromkeys([".notdef", "triangle"], pen.glyph())
    font = FontBuilder(1000)
    font.setupGlyphOrder(list(glyphs))
    font.setupCharacterMap(dict.fromkeys(map(ord, NAME), "triangle"))
    font.setupGlyf(glyphs)
    font.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": "Triangles", "styleName": "Regular", "psName": "Triangles"})
    font.setupOS2()
    font.setupPost()
    font.save(path)
    return str(path)


def draw(folder, name):
    with new_figure(1, 2) as figure:
        add_heading(figure, name)
        figure.subplots().set_yticks([0], [name])
    return save(figure, folder / "figure")[1].read_bytes()


def test_an_installed_font_is_used(installed, tmp_path, capsys, caplog):
    installed.append(write_font(tmp_path / "triangles.ttf"))
    pdf = draw(tmp_path, f"My {NAME}")
    assert b"Triangles" in pdf and b"LastResort" not in pdf
    assert (capsys.readouterr().err, caplog.messages) == ("", [])


def test_without_one_there_is_one_note(installed, tmp_path, capsys):
    for name in (NAME, "グラフ"):
        draw(tmp_path, name)
    (note,) = capsys.readouterr().err.splitlines()
    assert "no installed font" in note
