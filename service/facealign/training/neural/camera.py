"""Light and camera faults: exposure, shadow, colour, blur and noise."""

import torch
from torch import Tensor
from torch.nn import functional

from facealign.training.neural.tensors import Dice


def photograph(pictures: Tensor, views: int = 1, *, coarsest: int = 4) -> Tensor:
    """Pictures (n * views, 3, s, s) from 0 to 1, as some camera would have taken them.

    The views of one picture share a camera, but not its noise. A few lose so much detail that
    they are in effect `coarsest` times smaller.
    """
    dice = Dice(len(pictures) // views, pictures.device)
    side = pictures.shape[-1]

    def shared(draw: Tensor) -> Tensor:
        return draw.repeat_interleave(views, 0)

    def sometimes(share: float, draw: Tensor) -> Tensor:
        return shared(draw * dice.chance(share, 1, 1, 1))

    def enlarged(small: Tensor) -> Tensor:
        return functional.interpolate(small, side, mode="bilinear")

    fade = sometimes(0.5, dice.uniform(-0.4, 0.5, 1, 1, 1))
    fade = torch.where(shared(dice.chance(0.2, 1, 1, 1)), 1.0, fade)
    pictures = torch.lerp(pictures, pictures.mean(1, keepdim=True), fade).clamp(1e-4, 1)
    pictures = pictures ** sometimes(0.7, dice.normal(0.3, 1, 1, 1)).exp()
    shadow = enlarged(sometimes(0.35, dice.normal(0.3, 1, 4, 4)))
    dusk = dice.chance(0.1, 1, 1, 1) * dice.uniform(0.4, 1.8, 1, 1, 1)
    gain = dice.normal(0.18, 1, 1, 1) - 0.05 - dusk
    cast = sometimes(0.6, dice.normal(0.09, 3, 1, 1)) * (fade < 1)
    haze = sometimes(0.2, dice.uniform(0, 0.35, 1, 1, 1))
    pictures = (pictures * (1 - haze) + haze * 0.6) * (shadow + shared(gain) + cast).exp()
    pictures = pictures.clamp(0, 1)

    for factor, share in ((2, 0.25), (coarsest, 0.07)):
        blurred = enlarged(functional.avg_pool2d(pictures, factor))
        amount = sometimes(share, dice.uniform(0.2, 1.4, 1, 1, 1).clamp(max=1))
        pictures = torch.lerp(pictures, blurred, amount)
    grain = torch.randn_like(pictures[:, :1]) + torch.randn_like(pictures) * (fade < 1) * 0.7
    level = sometimes(0.4, dice.uniform(0, 0.17, 1, 1, 1) ** 2) * shared(gain).exp().sqrt()
    return (pictures + grain * level).clamp(0, 1)
