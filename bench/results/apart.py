"""Which shared settings divide the series of one problem into several comparisons."""

from collections.abc import Mapping, Sequence

# What a swept setting counts as, so that the points of its sweep stay together.
SWEPT = "swept"
_MODEL = ("model", "depth", "hidden", "norm", "residual", "heads", "dropout")


def dividing_keys(series: Sequence[tuple[str, Mapping[str, str]]]) -> list[str]:
    """From each series' method and shared settings: as few keys as tell the comparisons apart.

    Two models are two comparisons. So are two values of another setting if one method has both;
    a method that only departs from the others stays with them, and its label says how.
    """

    def divides(key: str) -> bool:
        pairs = {("" if key in _MODEL else method, values.get(key)) for method, values in series}
        owners = [owner for owner, value in pairs if value != SWEPT]
        return len(set(owners)) < len(owners)

    def distinct(keys: list[str]) -> int:
        return len({tuple(map(values.get, keys)) for _, values in series})

    keys: list[str] = []
    for key in dict.fromkeys([*_MODEL, *sorted(key for _, values in series for key in values)]):
        if divides(key) and distinct([*keys, key]) > distinct(keys):
            keys.append(key)
    return keys
