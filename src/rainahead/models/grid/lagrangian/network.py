"""The network: one U-Net in the rain's own frame of reference, and a light head for each lead.

Nothing in it looks further than a fixed distance, and it has no normalisation over the grid, so tiles
give the same result as one pass.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rainahead.models.grid.lagrangian.distribution import KNOTS_MMH
from rainahead.models.grid.lagrangian.warping import enlarge, sample, trace_back
from rainahead.runtime.options import Options

HISTORY = 10
_DRIZZLE_MMH = 0.2
_LOG_SCALE = 2.5
_EMBEDDING = 64
_STAYING = 16  # coarse features that the head also reads where the cell is, not where its rain is from


class Shape(Options):
    patch: int = 2
    """Cells along each side that share the finest features. The detail within is advected as it is."""
    widths: tuple[int, int, int, int] = (24, 48, 80, 112)
    predictors: int = 0
    dropout: float = 0.1
    learns_motion: bool = True

    @property
    def block(self) -> int:
        """Cells along each side that share a velocity."""
        return 4 * self.patch

    @property
    def multiple(self) -> int:
        """Grids are padded to a multiple of this."""
        return 8 * self.patch

    @property
    def encoder_reach(self) -> int:
        return 88 * self.patch

    @property
    def decoder_reach(self) -> int:
        return 24 * self.patch


class Inputs(NamedTuple):
    rain: Tensor
    """(case, frame, y, x) in mm/h, NaN where not seen."""
    velocity: Tensor
    """(case, [rightward, downward], block row, block column) in cells per step."""
    context: Tensor
    """(case, [step in minutes, cell size in km, sine and cosine of the time of day])."""
    predictors: Tensor
    """(case, channel, y, x), scaled."""


class Features(NamedTuple):
    detail: Tensor
    """Per cell: the latest rain less its patch's mean, and whether it was seen."""
    fine: Tensor
    middle: Tensor
    coarse: Tensor
    corrections: Tensor
    """To the motion: for short leads, then for long ones."""


class Outlook(NamedTuple):
    """Each is (case, lead, channel, y, x)."""

    logits: Tensor
    """Of reaching each of the knots."""
    log_mean: Tensor
    shift: Tensor
    """From each cell back to where its rain is at the issue time."""
    from_seen: Tensor


class _Block(nn.Module):
    """A residual block whose middle is scaled and shifted by the conditions."""

    def __init__(self, width: int, *, dropout: float = 0, dilation: int = 1) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.condition = _Condition(width)
        self.dropout = nn.Dropout2d(dropout)
        self.second = _zeroed(nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation))

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        return self.second(self.dropout(self.condition(self.first(F.silu(x)), embedding))) + x


class _Condition(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = _zeroed(nn.Linear(_EMBEDDING, 2 * width))

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        gain, offset = self.linear(embedding)[..., None, None].chunk(2, dim=1)
        return F.silu(torch.addcmul(offset, x, gain + 1))


class Network(nn.Module):
    knot_gaps: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        w0, w1, w2, w3 = shape.widths
        self.carried = (w0, w1 * 2 // 3, w2 * 4 // 5)
        c0, c1, c2 = self.carried
        self.embed_context, self.embed_lead = _embedder(2), _embedder(5)
        self.embed_clock = _zeroed(nn.Linear(2, _EMBEDDING, bias=False))
        self.stem = nn.Conv2d(2 * HISTORY + 6, w0, 3, padding=1)
        if shape.predictors:
            self.predictor_stem = _zeroed(nn.Conv2d(shape.predictors, w0, 3, padding=1, bias=False))
        self.down = nn.ModuleList(nn.Conv2d(a, b, 2, stride=2) for a, b in ((w0, w1), (w1, w2), (w2, w3)))
        self.up = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in ((w3, w2), (w2, w1), (w1, w0)))
        self.blocks = nn.ModuleList(
            _Block(width, dropout=shape.dropout * (width >= w2)) for width in (w0, w1, w2, w3, w3, w2, w1)
        )
        self.carry = nn.ModuleList(
            [nn.Conv2d(w0, c0 - 1, 3, padding=1), nn.Conv2d(w1, c1, 1), nn.Conv2d(w2, c2, 1)]
        )
        self.correct_motion = _zeroed(nn.Conv2d(w3, 4, 3, padding=1))

        self.join = nn.Conv2d(c2 + _STAYING + 1, c2, 1)
        self.coarse_head = _Block(c2, dropout=shape.dropout, dilation=2)
        self.lift = nn.ModuleList([nn.Conv2d(c2, c1, 1), nn.Conv2d(c1, c0, 3, padding=1)])
        self.conditions = nn.ModuleList([_Condition(c1), _Condition(c0)])
        self.mix = nn.Conv2d(c0, c0, 1)
        self.emit = _zeroed(nn.Conv2d(c0, len(KNOTS_MMH) + 5, 1))
        self.register_buffer(
            "knot_gaps", _squash(torch.tensor(KNOTS_MMH)).diff()[:, None, None], persistent=False
        )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, inputs: Inputs, steps: Tensor) -> Outlook:
        """The outlook for `steps` (case, lead) ahead."""
        rows, columns = inputs.rain.shape[-2:]
        return self.decode(self.encode(inputs), inputs, steps, (slice(0, rows), slice(0, columns)))

    def encode(self, inputs: Inputs) -> Features:
        stack, latest, detail = self._in_rain_frame(inputs)
        embedding = F.silu(
            self.embed_context(_scales(inputs.context)) + self.embed_clock(inputs.context[:, 2:])
        )
        x = self.stem(_channels_last(stack))
        if self.shape.predictors:
            x = x + self.predictor_stem(_channels_last(F.avg_pool2d(inputs.predictors, self.shape.patch)))
        fine = self.blocks[0](x, embedding)
        middle = self.blocks[1](self.down[0](fine), embedding)
        coarse = self.blocks[2](self.down[1](middle), embedding)
        bottom = self.blocks[4](self.blocks[3](self.down[2](coarse), embedding), embedding)
        coarse = self.blocks[5](coarse + enlarge(self.up[0](bottom), 2), embedding)
        middle = self.blocks[6](middle + enlarge(self.up[1](coarse), 2), embedding)
        fine = fine + enlarge(self.up[2](middle), 2)

        corrections = enlarge(self.correct_motion(F.silu(bottom)).float(), 2) * self.shape.learns_motion
        fine, middle, coarse = (
            carry(F.silu(level)).float().contiguous()
            for carry, level in zip(self.carry, (fine, middle, coarse), strict=True)
        )
        return Features(detail, torch.cat([latest, fine], dim=1), middle, coarse, corrections)

    def decode(
        self, features: Features, inputs: Inputs, steps: Tensor, window: tuple[slice, slice]
    ) -> Outlook:
        """The outlook within a window of cells. Its rain may come from anywhere on the grid."""
        (cases, leads), patch, block = steps.shape, self.shape.patch, self.shape.block
        each = inputs.context.repeat_interleave(leads, dim=0)
        steps = steps.flatten().float()
        hours = steps * each[:, 0] / 60
        lead = torch.stack([steps.log() / 2, hours.log() / 2, 1 / steps], dim=1)
        embedding = F.silu(
            self.embed_lead(torch.cat([lead, _scales(each)], dim=1)) + self.embed_clock(each[:, 2:])
        )

        velocities = features.corrections + inputs.velocity.repeat(1, 2, 1, 1)
        short, long = velocities.repeat_interleave(leads, dim=0).chunk(2, dim=1)
        velocity = torch.lerp(short, long, (steps / (steps + 6))[:, None, None, None])
        shift, beyond = trace_back(velocity, steps, block, window)
        rows, columns = (slice(part.start // block, part.stop // block) for part in window)
        staying = features.coarse[:, :_STAYING, rows, columns].repeat_interleave(leads, dim=0)

        def carried(level: Tensor, size: int, padding: str = "border") -> Tensor:
            return sample(level, enlarge(shift, block // size), size, window, padding=padding)

        x = self.join(_channels_last(torch.cat([carried(features.coarse, block), staying, beyond], dim=1)))
        x = enlarge(self.lift[0](self.coarse_head(x, embedding)), 2)
        x = self.conditions[0](x + carried(features.middle, 2 * patch).to(x.dtype), embedding)
        x, fine = enlarge(self.lift[1](x), 2), carried(features.fine, patch)
        x = self.conditions[1](x + fine.to(x.dtype), embedding)
        parameters = self._distribution(self.emit(F.silu(self.mix(x)) + x).float().contiguous(), fine[:, :1])

        shift = enlarge(shift, block)
        detail, from_seen = sample(features.detail, shift, 1, window, padding="zeros").chunk(2, dim=1)
        logits, log_mean, detail_gains = enlarge(parameters, patch).split([len(KNOTS_MMH), 1, 2], dim=1)
        logits = torch.addcmul(logits, detail, detail_gains[:, :1])
        log_mean = torch.addcmul(log_mean, detail, detail_gains[:, 1:]).clamp(max=math.log(KNOTS_MMH[-1]))
        return Outlook(*(part.unflatten(0, (cases, leads)) for part in (logits, log_mean, shift, from_seen)))

    def _distribution(self, raw: Tensor, advected: Tensor) -> Tensor:
        """Logits that fall from knot to knot, the log of the mean, and how much detail each takes."""
        centre, sharpness, trust, log_mean, detail, detail_in_mean, gaps = raw.split(
            [1] * 6 + [len(KNOTS_MMH) - 1], 1
        )
        sharpness = F.softplus(4 * sharpness + 3) + 0.5
        advected = advected * (0.6 + trust)
        first = sharpness * (advected + centre - 0.5)
        falls = (sharpness * self.knot_gaps * (F.softplus(2 * gaps + 0.5) + 0.05)).cumsum(dim=1)
        log_mean = _LOG_SCALE * (advected + log_mean) - 2
        return torch.cat([first, first - falls, log_mean, sharpness * detail, detail_in_mean], dim=1)

    @torch.no_grad()
    def _in_rain_frame(self, inputs: Inputs) -> tuple[Tensor, Tensor, Tensor]:
        """The past frames moved to the issue time; the latest rain per patch; and the detail within."""
        patch, block = self.shape.patch, self.shape.block
        (cases, frames, rows, columns), velocity = inputs.rain.shape, inputs.velocity
        window = (slice(0, rows), slice(0, columns))
        rain = _squash(inputs.rain).flatten(0, 1)[:, None]
        seen = (inputs.rain == inputs.rain).flatten(0, 1)[:, None].float()

        newest, before = (
            torch.cat([rain[at::frames], seen[at::frames]], dim=1) for at in (frames - 1, frames - 2)
        )
        stand_in = sample(before, -enlarge(velocity, block), 1, window, padding="zeros")
        latest, latest_seen = torch.lerp(stand_in, newest, newest[:, 1:]).chunk(2, dim=1)
        latest_mean = F.avg_pool2d(latest, patch)

        past = torch.cat([F.avg_pool2d(rain, patch), F.avg_pool2d(seen, patch)], dim=1)
        velocity = enlarge(velocity, block // patch)
        ages = torch.arange(frames - 1, -1, -1, device=rain.device)[:, None, None, None]
        moved = sample(past, (velocity[:, None] * -ages).flatten(0, 1), patch, window, padding="zeros")
        unmoved = past[:, 0].unflatten(0, (cases, frames))
        standing = unmoved.mean(dim=1, keepdim=True)
        # Motion enters only where there is rain, so that any dry tile gives the same features.
        course = torch.asinh(velocity / 2) * torch.tanh(4 * standing)
        others = [latest_mean, F.max_pool2d(latest, patch), standing, unmoved[:, -2:-1], course]
        stack = torch.cat([moved.reshape(cases, 2 * frames, *moved.shape[2:]), *others], dim=1)
        return stack, latest_mean, torch.cat([latest - enlarge(latest_mean, patch), latest_seen], dim=1)


def _squash(rain: Tensor) -> Tensor:
    """Unseen cells count as dry here; a channel of their own says where they are."""
    return rain.nan_to_num(0).div_(_DRIZZLE_MMH).log1p_().div_(_LOG_SCALE)


def _scales(context: Tensor) -> Tensor:
    return torch.stack([(context[:, 0] / 10).log(), (context[:, 1] / 2).log()], dim=1) / 2


def _embedder(size: int) -> nn.Module:
    return nn.Sequential(nn.Linear(size, _EMBEDDING), nn.SiLU(), nn.Linear(_EMBEDDING, _EMBEDDING))


def _zeroed(layer: nn.Module) -> nn.Module:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def _channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)
