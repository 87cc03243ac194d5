"""The score of a link from the output rows of its ends, under link_decoder=mlp."""

from torch import Tensor, nn

from bench.errors import ContractError


class MlpDecoder(nn.Module):
    """One hidden layer on the ends' elementwise product, so their order does not matter."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden, self.out = nn.Linear(width, width), nn.Linear(width, 1)

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        if source.shape[1] != self.hidden.in_features:
            raise ContractError(
                f"link_decoder=mlp reads rows of setup.output_width = {self.hidden.in_features} "
                f"numbers, and these have {source.shape[1]}"
            )
        return self.out(self.hidden(source * target).relu_())[:, 0]
