from itertools import product

from bench.studies.search import Proposals

SPACE = {"a": list(range(9)), "b": list(range(9)), "kind": ["x", [1, 2], None]}
FIRST = {"a": 0, "b": 8, "kind": None}


def score(point):
    return -abs(point["a"] - 6) - abs(point["b"] - 2)


def walk(space, first, count):
    search, points = Proposals(space, [first]), []
    while len(points) < count and (point := search.propose()) is not None:
        search.report(score(point))
        points.append(point)
    return points


def test_it_starts_at_the_defaults_repeats_itself_and_follows_the_scores():
    points = walk(SPACE, FIRST, 30)
    assert points[0] == FIRST
    assert points[:12] == walk(SPACE, FIRST, 12)
    # Uniform draws have a mean of -5.3, and the mean of 15 a standard error of 0.6.
    assert sum(map(score, points[15:])) / 15 > -3.3


def test_it_visits_each_point_of_a_small_space_once():
    points = walk({"a": [0, 1, 2], "b": [7, 8, 9]}, FIRST, 99)
    assert sorted((p["a"], p["b"]) for p in points) == list(product([0, 1, 2], [7, 8, 9]))
