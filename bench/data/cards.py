"""Dataset cards: where a dataset comes from, and the settings that suit it."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    model_validator,
)

from bench.config.settings import METRIC_PATTERN, Direction
from bench.config.yaml_text import read_yaml, without_nulls
from bench.data.read_keys import ReadKeys
from bench.errors import BadInput, shorten, unknown

# These become names of files and folders.
PlainName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Format = Literal[
    "planetoid",
    "tables",
    "ogb",
    "ogb-binary",
    "ogb-typed",
    "graphsaint",
    "dgl-reddit",
    "heterophilous",
    "packed-npz",
    "graphbolt",
    "saved-graphs",
    "generated",
]
Share = Annotated[float, Field(ge=0, lt=1)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")
    _empty = model_validator(mode="before")(without_nulls)


class Recipe(_Section):
    """Settings for one task, with the keys of `--set`, and how they were chosen."""

    source: Literal["tuned", "published", "default"] = "default"
    settings: dict[str, Any] = {}
    splits: dict[str, "Recipe"] = {}  # by split: a recipe to use instead of this one


class Counts(_Section):
    """What the dataset must hold. A count that is left out is not checked.

    `edges` are distinct undirected pairs, and `listed_edges` the entries in the publisher's file.
    The split's sizes count nodes, or held-out edges in a link set.
    """

    nodes: int | None = None
    edges: int | None = None
    listed_edges: int | None = None
    features: int | None = None
    classes: int | None = None
    train: int | None = None
    valid: int | None = None
    test: int | None = None


class Download(_Section):
    """One file to fetch. A `.zip` is unpacked.

    A file that differs from `sha256` is refused. `reported_sha256` comes from third parties and not
    from the publisher, so a difference from it only warns.
    """

    url: str = Field(pattern=r"^https?://\S+$")
    file: PlainName
    sha256: Sha256 | None = None
    reported_sha256: Sha256 | None = None


class Generator(_Section):
    """A synthetic graph. Communities are the classes, and each is made of small circles."""

    nodes: PositiveInt
    edges: PositiveInt
    features: PositiveInt
    communities: PositiveInt
    train: NonNegativeInt = 0
    valid: PositiveInt
    test: PositiveInt
    negatives: NonNegativeInt = 0  # for a link set: shared pairs, or targets a source for MRR
    in_circle: Share = 0.5
    in_community: Share = 0.25
    in_district: Share = 0  # a district has one circle of each community
    signal: float = 2.0  # the length of a community's mean, in units of the features' noise
    label_noise: Share = 0.06

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.edges + self.held_out_edges > self.nodes**2 // 16:
            raise ValueError("there may be at most nodes² / 16 edges")
        if not self.negatives and self.train + self.valid + self.test > self.nodes:
            raise ValueError("the split holds more nodes than the graph")
        if self.in_circle + self.in_community + self.in_district >= 1:
            raise ValueError("in_circle, in_community and in_district should add up to less than 1")
        return self

    @property
    def held_out_edges(self) -> int:
        return self.valid + self.test if self.negatives else 0


class Card(_Section):
    """A YAML file that describes a dataset. Pass it as `--dataset`, or put it in `datasets/`.

    Attributes:
        name: The dataset's name.
        description: One line about it.
        format: A format, or a list of them. By default it is detected.
        folder: Where the files are, relative to the card. By default `NAME` in the data root or
            beside the card, or else the card's own folder.
        read: The `read` keys of its tables.
        metric: Its default metric.
        direction: Its default direction, where the files do not say.
        target: The validation score to race to, on its default task, split and model.
        synthetic: Marks every row and figure as synthetic.
        generator: With `format: generated`, the sizes of a synthetic graph.
        downloads: A list of `{file, url}`, where a `.zip` is unpacked. A file that differs from its
            `sha256` is refused, and one that differs from `reported_sha256` gives a warning.
        counts: Any of `nodes`, `edges`, `listed_edges`, `features`, `classes`, `train`, `valid` and
            `test`, which are checked on loading.
        fingerprint: As `inspect` prints it for the first format, to recognise a copy that is given
            by path.
        recipes: For `node` or `link`: the `settings`, their `source` (`default`, `tuned` or
            `published`), and under `splits` the recipes that take its place on those.
        recipes_of: The name of a card whose recipes it borrows.
    """

    name: PlainName
    description: str
    format: Format | tuple[Format, ...] = ()
    folder: str | None = None
    read: ReadKeys = ReadKeys()
    metric: str | None = Field(default=None, pattern=METRIC_PATTERN)
    direction: Direction | None = None
    target: float | None = Field(default=None, ge=0, le=1)
    synthetic: bool = False
    generator: Generator | None = None
    downloads: tuple[Download, ...] = ()
    counts: Counts = Counts()
    fingerprint: str | None = None
    recipes: dict[Literal["node", "link"], Recipe] = {}
    recipes_of: str | None = None

    @property
    def formats(self) -> tuple[str, ...]:
        return (self.format,) if isinstance(self.format, str) else self.format

    @model_validator(mode="after")
    def _check_generator(self) -> Self:
        if ("generated" in self.formats) != (self.generator is not None):
            raise ValueError("`format: generated` and `generator` go together")
        if self.generator and not self.synthetic:
            raise ValueError("a generated graph needs `synthetic: true`")
        return self


@cache
def all_cards() -> Mapping[str, Card]:
    paths = [path for path in files("bench.datasets").iterdir() if path.name.endswith(".yaml")]
    cards = {card.name: card for card in map(_parse_card, paths)}
    return {name: _with_recipes(cards[name], cards) for name in sorted(cards)}


def read_card(path: Traversable) -> Card:
    """Read a user's card, which may borrow a built-in card's recipes."""
    return _with_recipes(_parse_card(path), all_cards())


def _parse_card(path: Traversable) -> Card:
    try:
        return Card.model_validate(read_yaml(path))
    except ValidationError as error:
        fault = error.errors()[0]
    place = ".".join(shorten(part) for part in fault["loc"] if "[" not in str(part)) or "the card"
    raise BadInput(f"{path} is not a valid dataset card: {place}: {fault['msg']}")


def _with_recipes(card: Card, others: Mapping[str, Card]) -> Card:
    """The card with the recipes of its `recipes_of`, for the tasks that it has none for."""
    if card.recipes_of is None:
        return card
    if card.recipes_of not in others:
        raise unknown("dataset in recipes_of", card.recipes_of, others)
    borrowed = _with_recipes(others[card.recipes_of], others).recipes
    return card.model_copy(update={"recipes": borrowed | card.recipes})
