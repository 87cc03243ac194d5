"""The score of a link from the output rows of its ends, under link_decoder=mlp."""

from torch import Tensor, nn

from bench.models.gnn import BatchNorm


class MlpDecoder(nn.Module):
    """One hidden layer on the product of the ends' standardised rows, so their order is free."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # Aggregation leaves all rows much alike, and on a dense graph nearly equal.
        self.norm = BatchNorm(width)
        self.hidden, self.out = nn.Linear(width, width), nn.Linear(width, 1)

    def standardise(self, rows: Tensor) -> Tensor:
        """A plug-in's rows may have any width, and are folded to the decoder's."""
        width = self.norm.num_features
        if rows.shape[1] != width:
            rows = nn.functional.pad(rows, (0, -rows.shape[1] % width))
            rows = rows.view(len(rows), -1, width).sum(dim=1)
        return self.norm(rows)

    def score(self, source: Tensor, target: Tensor) -> Tensor:
        return self.out(self.hidden(source * target).relu_())[:, 0]

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        return self.score(self.standardise(source), self.standardise(target))
