"""A wrong candidate. It passes on the problem's own inputs, and overflows on larger ones."""

import torch


class ModelNew(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        powers = torch.exp(x)
        return powers / powers.sum(dim=1, keepdim=True)
