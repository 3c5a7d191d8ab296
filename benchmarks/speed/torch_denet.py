"""DeNet in PyTorch, with its K samples folded into the batch. Its parts have the names of ours."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import rnn

from benchmarks.speed.torch_layers import Conv

HEADS = 4


class Inputs(NamedTuple):
    """A padded batch. `word_counts` stays on the host, where PyTorch's LSTM wants it."""

    features: Tensor
    valid: Tensor
    words: Tensor
    word_mask: Tensor
    relation: Tensor
    word_counts: Tensor


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x: Tensor, valid: Tensor) -> Tensor:
        heads = (
            project(x).unflatten(-1, (HEADS, -1)).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        mixed = functional.scaled_dot_product_attention(*heads, valid[:, None, None])
        return self.out(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = Conv(width, width, 15), Conv(width, width, 15)
        self.norm1, self.norm2 = nn.BatchNorm1d(width), nn.BatchNorm1d(width)
        self.attention = Attention(width)

    def forward(self, x: Tensor, valid: Tensor, real_rows: Tensor) -> Tensor:
        def normalized(norm: nn.Module, y: Tensor) -> Tensor:
            """Padding enters no statistic, and comes out as zeros."""
            rows = y.flatten(0, 1)
            real = norm(rows.index_select(0, real_rows))
            return torch.zeros_like(rows).index_copy_(0, real_rows, real).view(y.shape)

        hidden = normalized(self.norm1, self.conv1(x * valid[..., None])).relu()
        x = x + normalized(self.norm2, self.conv2(hidden))
        return x + self.attention(x, valid)


class Branch(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.block0, self.block1, self.block2 = (Block(width) for _ in range(3))
        self.pool1, self.pool2 = (
            nn.Linear(width, width // 2, False),
            nn.Linear(width // 2, 1, False),
        )
        self.boundary, self.centre_width = nn.Linear(width, 2), nn.Linear(width, 2)

    def forward(
        self, video: Tensor, queries: Tensor, valid: Tensor, real_rows: Tensor
    ) -> tuple[Tensor, Tensor]:
        """From (K, B, D) queries: both heads' four outputs, and the log of the attention."""
        x = functional.normalize(video * queries[:, :, None], dim=-1).flatten(0, 1)
        samples = torch.arange(len(queries), device=video.device)[:, None]
        real_rows = (samples * valid.numel() + real_rows).flatten()
        valid = valid.repeat(len(queries), 1)
        for block in (self.block0, self.block1, self.block2):
            x = block(x, valid, real_rows)
        logits = self.pool2(self.pool1(x).tanh())[..., 0].float()
        log_attention = logits.masked_fill(~valid, -1e30).log_softmax(-1)
        pooled = (log_attention.exp()[:, None] @ x)[:, 0]
        outputs = (
            torch.cat([self.boundary(pooled), self.centre_width(pooled)], -1).float().sigmoid()
        )
        return outputs.unflatten(0, queries.shape[:2]), log_attention.unflatten(
            0, queries.shape[:2]
        )


class VideoEncoder(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(inputs, width, False), nn.Linear(width, width, False)
        self.position, self.drop = nn.Parameter(torch.randn(128, width)), nn.Dropout(0.5)

    def forward(self, features: Tensor, valid: Tensor) -> Tensor:
        centres = 2 * torch.arange(valid.shape[1], device=valid.device) + 1
        places = (centres * 128 // (2 * valid.sum(1, keepdim=True))).clamp(max=127)
        rows = self.second(self.drop(self.first(features).relu()))
        return rows + functional.embedding(places, self.position)


class DeNet(nn.Module):
    def __init__(self, inputs: int = 1024, width: int = 512) -> None:
        super().__init__()
        self.video = VideoEncoder(inputs, width)
        self.sentence = nn.LSTM(300, width // 2, 2, batch_first=True, bidirectional=True)
        self.single_query, self.multi_query = (nn.Linear(2 * width, width) for _ in range(2))
        self.single, self.multi = Branch(width), Branch(width)

    def forward(self, inputs: Inputs, draws: Tensor) -> list[tuple[Tensor, Tensor]]:
        """The two branches' outputs, for (K, B, D) draws around the modified feature."""
        real_rows = inputs.valid.flatten().nonzero()[:, 0]  # First, as it waits for the device.
        relation, modified = self._phrases(inputs)
        video = self.video(inputs.features, inputs.valid)
        single = self.single_query(torch.cat([relation, modified], -1))[None]
        multi = self.multi_query(torch.cat([relation.expand_as(draws), modified + draws], -1))
        return [
            branch(video, queries, inputs.valid, real_rows)
            for branch, queries in ((self.single, single), (self.multi, multi))
        ]

    def loss(self, inputs: Inputs, draws: Tensor, moment: Tensor) -> Tensor:
        start, end = moment[:, :1], moment[:, 1:]
        target = torch.cat([moment, (start + end) / 2, end - start], -1)
        lengths = inputs.valid.sum(1, keepdim=True)
        rows = torch.arange(inputs.valid.shape[1], device=moment.device)
        inside = (start * lengths <= rows + 0.5) & (rows + 0.5 <= end * lengths)
        inside |= rows == ((start + end) * lengths / 2).floor().minimum(lengths - 1)
        single, multi = (
            (outputs - target).abs().sum(-1) - (log_attention * inside).sum(-1) / inside.sum(-1)
            for outputs, log_attention in self(inputs, draws)
        )
        return single.mean() + 0.02 * multi.min(0).values.mean()

    def _phrases(self, inputs: Inputs) -> list[Tensor]:
        packed = rnn.pack_padded_sequence(inputs.words, inputs.word_counts, True, False)
        words, _ = rnn.pad_packed_sequence(self.sentence(packed)[0], True, 0, inputs.words.shape[1])
        return [
            (words.float() * group[..., None]).sum(1) / group.sum(1, keepdim=True).clamp(min=1)
            for group in (inputs.relation, inputs.word_mask & ~inputs.relation)
        ]
