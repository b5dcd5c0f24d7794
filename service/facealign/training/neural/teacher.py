"""A large, pretrained network that labels more faces for the small ones to learn from."""

from torch import Tensor, nn

from facealign.training.neural.networks import PeakHead, conv

SIDE = 196
_PATCH = 14


class Teacher(nn.Module):
    """A DINOv2 backbone (Oquab et al.) under the landmark network's head."""

    def __init__(self, backbone: str) -> None:
        """`backbone` is a name on the Hugging Face hub, or a folder."""
        from transformers import Dinov2Model

        super().__init__()
        self.backbone = Dinov2Model.from_pretrained(backbone)
        self.backbone.embeddings.requires_grad_(False)
        width = self.backbone.config.hidden_size
        self.neck = conv(width, 256, 3)
        self.head = PeakHead(256, SIDE // _PATCH)
        self.face = nn.Linear(width, 1)

    def forward(self, crops: Tensor) -> tuple[Tensor, ...]:
        tokens = self.backbone((crops - 114) / 58).last_hidden_state
        grid = tokens[:, 1:].unflatten(1, (SIDE // _PATCH, -1)).permute(0, 3, 1, 2)
        return *self.head(self.neck(grid)), self.face(tokens[:, 0]).squeeze(1)
