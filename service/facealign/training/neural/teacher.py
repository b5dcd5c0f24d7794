"""A network that is too slow to serve, but labels faces better than the served one could.

DINOv2 (Oquab et al.) already knows a hand from a cheek, so a few thousand faces are enough.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from facealign.errors import BadParameter
from facealign.photos.light import CONTRAST
from facealign.training.neural.networks import PeakHead, Peaks, Residual, conv

LEAST_FLAGGED_FACES = 50
_GRID, _CHANNELS = 16, 256


class Teacher(nn.Module):
    """Takes and gives what `LandmarkNetwork` does."""

    def __init__(self, name: str) -> None:
        """`name` is a DINOv2 model on the Hugging Face hub, or its folder."""
        from transformers import Dinov2Model

        super().__init__()
        try:
            self.pretrained = Dinov2Model.from_pretrained(
                name, drop_path_rate=0.1, dtype=torch.float32
            )
        except (OSError, ValueError) as error:
            raise BadParameter(f"The teacher {name} cannot be loaded: {error}") from error
        config = self.pretrained.config
        self._side, depth = _GRID * config.patch_size, config.num_hidden_layers
        self._read_layers = depth // 2, depth * 3 // 4, depth
        # The lowest layers see only textures, which need no teaching.
        self.pretrained.requires_grad_(False).encoder.layer[depth // 6 :].requires_grad_()
        width = len(self._read_layers) * config.hidden_size
        self.neck = nn.Sequential(conv(width, _CHANNELS, 1), Residual(_CHANNELS))
        self.head = PeakHead(_CHANNELS, config.hidden_size, _GRID)

    def forward(self, crops: Tensor) -> Peaks:
        pixels = functional.interpolate(crops / CONTRAST, self._side, mode="bilinear")
        layers = self.pretrained(pixels, output_hidden_states=True).hidden_states
        read = [functional.layer_norm(layers[i], layers[i].shape[2:]) for i in self._read_layers]
        grid = torch.unflatten(torch.cat(read, 2)[:, 1:], 1, (_GRID, _GRID)).permute(0, 3, 1, 2)
        peaks: Peaks = self.head(self.neck(grid), read[-1][:, 0])
        return peaks
