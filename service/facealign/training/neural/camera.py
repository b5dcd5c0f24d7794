"""Light and camera faults: exposure, shadow, colour, blur and noise."""

import torch
from torch import Tensor

from facealign.training.neural.tensors import Dice, blurred, resized


def photograph(pictures: Tensor, views: int = 1, *, coarsest: int = 4) -> Tensor:
    """Pictures (n * views, 3, s, s) from 0 to 1, as some camera would have taken them.

    The views of one picture share a camera, but not its noise. A few lose so much detail that
    they are in effect `coarsest` times smaller.
    """
    dice = Dice(len(pictures) // views, pictures.device)

    def shared(draw: Tensor) -> Tensor:
        return draw.repeat_interleave(views, 0)

    def sometimes(share: float, draw: Tensor) -> Tensor:
        return shared(draw * dice.chance(share, 1, 1, 1))

    fade = sometimes(0.5, dice.uniform(-0.4, 0.5, 1, 1, 1))
    fade = torch.where(shared(dice.chance(0.2, 1, 1, 1)), 1.0, fade)
    pictures = torch.lerp(pictures, pictures.mean(1, keepdim=True), fade).clamp(1e-4, 1)
    pictures = pictures.log_().mul_(sometimes(0.7, dice.normal(0.3, 1, 1, 1)).exp()).exp_()
    shadow = resized(sometimes(0.35, dice.normal(0.3, 1, 4, 4)), pictures.shape[-1])
    dusk = dice.chance(0.1, 1, 1, 1) * dice.uniform(0.4, 1.8, 1, 1, 1)
    gain = dice.normal(0.18, 1, 1, 1) - 0.05 - dusk
    cast = sometimes(0.6, dice.normal(0.09, 3, 1, 1)) * (fade < 1)
    haze = sometimes(0.2, dice.uniform(0, 0.35, 1, 1, 1))
    pictures = torch.addcmul(haze * 0.6, pictures, 1 - haze)
    pictures = pictures.mul_(shadow.exp()).mul_((shared(gain) + cast).exp()).clamp_(0, 1)

    # The costly faults touch only the pictures that get them.
    grouped = torch.unflatten(pictures, 0, (-1, views))
    for factor, share in ((2, 0.25), (coarsest, 0.06)):
        some = dice.some(share)
        sharp = grouped[some]
        amount = Dice(len(some), dice.device).uniform(0.1, 1.4, 1, 1, 1, 1).clamp(max=1)
        soft = blurred(sharp.flatten(0, 1), factor).view_as(sharp)
        grouped.index_copy_(0, some, torch.lerp(sharp, soft, amount))
    some = dice.some(0.35)
    clean = grouped[some]
    level = (dice.uniform(0, 0.2, 1, 1, 1) ** 2 * (gain / 2).exp())[some, None]
    coloured = (fade < 1)[::views][some, None]
    grain = torch.randn_like(clean)
    grain = torch.where(coloured, grain + grain[:, :, :1], grain[:, :, :1] * 1.5) * 0.7
    grouped.index_copy_(0, some, (clean + grain * level).clamp(0, 1))
    return grouped.flatten(0, 1)
