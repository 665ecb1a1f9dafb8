"""PRM's loss (Song et al., 2026):

    L = mean over the batch and the steps t of  1 - cos(x̂[t+1], sg(x[t+1]))

x[t] is the latent of frame t. x̂[t+1] is predicted from the latents and the actions up to t.
sg stops the gradient.
"""

import torch.nn.functional as F
from torch import Tensor


def prediction_loss(predicted: Tensor, target: Tensor, stop_gradient: bool = True) -> Tensor:
    """L, for x̂ and x of shape (B, T, D). The paper's ablation turns `stop_gradient` off."""
    target = target.detach() if stop_gradient else target
    return (1 - F.cosine_similarity(predicted, target, dim=-1)).mean()
