"""A learned score for a link, from the rows of its two ends."""

from torch import Tensor, nn


class MlpDecoder(nn.Module):
    """One hidden layer on the ends' elementwise product, so their order does not matter."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden, self.out = nn.Linear(width, width), nn.Linear(width, 1)

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        product, width = source * target, self.hidden.in_features
        if product.shape[1] != width:  # a plug-in's rows may have any width, and are folded
            product = nn.functional.pad(product, (0, -product.shape[1] % width))
            product = product.view(len(product), -1, width).sum(dim=1)
        return self.out(self.hidden(product).relu_())[:, 0]
