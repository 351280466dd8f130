"""A right candidate. It subtracts each row's maximum, so the exponential cannot overflow."""

import torch


class ModelNew(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        powers = torch.exp(x - x.amax(dim=1, keepdim=True))
        return powers / powers.sum(dim=1, keepdim=True)
