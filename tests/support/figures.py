"""What a reader sees in a figure."""

import pytest
from matplotlib.text import Text


def drawn_texts(figure):
    """Each text with its box."""
    found, draw = [], Text.draw

    def record(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text():
            found.append((text.get_text(), Text.get_window_extent(text, renderer)))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", record)
        figure.draw_without_rendering()
    return found


def words(figure):
    return " ".join(" ".join(text for text, _ in drawn_texts(figure)).split())


def names(axes):
    """The texts that name the points of a scatter plot."""
    return {text.get_text(): text for text in axes.texts if text.xycoords == "data"}
