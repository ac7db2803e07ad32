"""The network: one U-Net in the rain's own frame of reference, and a light head for each lead.

Nothing in it looks further than a fixed distance, and it has no normalisation over the grid, so tiles
give the same result as one pass.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rainahead.models.grid.lagrangian import scene
from rainahead.models.grid.lagrangian.distribution import KNOTS_MMH
from rainahead.models.grid.lagrangian.layers import (
    EMBEDDING,
    Block,
    Condition,
    WideBlock,
    channels_last,
    embedder,
    zeroed,
)
from rainahead.models.grid.lagrangian.noise import Scatter
from rainahead.models.grid.lagrangian.past import LOG_SCALE, MOVED_CHANNELS, UNMOVED_CHANNELS, past_of, squash
from rainahead.models.grid.lagrangian.warping import enlarge, sample, trace_back
from rainahead.runtime.options import Options

# In the loss. Heavy rain is rare and matters most, and weights per threshold keep a score proper.
_GAP_WEIGHTS = (0.4, 0.9, 1.5, 2.5, 3.5, 5.0, 8.0)
_STAYING = 16  # coarse features that the head also reads where the cell is, not where its rain is from
_STANDING = (8, 16)  # features that only stay, per patch and per 2 x 2 patches
_DEEPER_BLOCKS = (2, 4, 3)  # at the middle, coarse and bottom levels
_SCENE, _SCENE_LEARNED, _SCENE_HIDDEN = 32, 24, 128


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
        return 120 * self.patch

    @property
    def scene_reach(self) -> int:
        return (scene.WINDOWS[-1] // 2 + 1) * self.multiple

    @property
    def decoder_reach(self) -> int:
        return 32 * self.patch


class Inputs(NamedTuple):
    rain: Tensor
    """(case, frame, y, x) in mm/h, NaN where not seen."""
    velocity: Tensor
    """(case, [rightward, downward], block row, block column) in cells per step."""
    context: Tensor
    """(case, 6), from `context_of`."""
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
    standing_fine: Tensor
    standing_middle: Tensor
    sums: Tensor
    """For the statistics of the scene."""
    summary: Tensor
    """Learned features, which are pooled over the scene too."""

    def velocity(self, inputs: Inputs) -> Tensor:
        """With the correction for short leads."""
        return inputs.velocity + self.corrections[:, :2]


class Outlook(NamedTuple):
    """Each is (case, lead, channel, y, x)."""

    logits: Tensor
    """Of reaching each of the knots."""
    log_mean: Tensor
    from_seen: Tensor


class _Refinements(nn.Module):
    """Branches that add nothing until they are trained, so that weights without them forecast the same."""

    def __init__(self, shape: Shape, carried: tuple[int, int, int]) -> None:
        super().__init__()
        w0, w1, w2, w3 = shape.widths
        self.sun, self.sun_at_lead = embedder(2), embedder(9)
        zeroed(self.sun[-1])
        zeroed(self.sun_at_lead[-1])
        self.stem = zeroed(nn.Conv2d(UNMOVED_CHANNELS, w0, 3, padding=1, bias=False))
        self.middle, self.coarse, self.bottom = (
            nn.ModuleList(WideBlock(width, dropout=shape.dropout * (width >= w2)) for _ in range(count))
            for width, count in zip((w1, w2, w3), _DEEPER_BLOCKS, strict=True)
        )
        self.standing_fine = nn.Conv2d(w0, _STANDING[0], 3, padding=1)
        self.standing_middle = nn.Conv2d(w1, _STANDING[1], 1)
        self.summary = nn.Conv2d(w3, _SCENE_LEARNED, 1)
        self.scene = nn.Sequential(
            nn.Conv2d(scene.STATISTICS + _SCENE_LEARNED, _SCENE_HIDDEN, 1),
            nn.SiLU(),
            nn.Dropout2d(shape.dropout),
            nn.Conv2d(_SCENE_HIDDEN, _SCENE, 1),
        )
        self.join_fine, self.join_middle, self.join_scene = (
            zeroed(nn.Conv2d(a, b, 1, bias=False)) for a, b in zip((*_STANDING, _SCENE), carried, strict=True)
        )
        self.head = WideBlock(carried[2], dropout=shape.dropout)


class Network(nn.Module):
    knot_gaps: Tensor
    log_knots: Tensor
    gap_weights: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        w0, w1, w2, w3 = shape.widths
        self.carried = (w0, w1 * 2 // 3, w2 * 4 // 5)
        c0, c1, c2 = self.carried
        self.embed_context, self.embed_lead = embedder(2), embedder(5)
        self.embed_clock = zeroed(nn.Linear(2, EMBEDDING, bias=False))
        self.stem = nn.Conv2d(MOVED_CHANNELS, w0, 3, padding=1)
        if shape.predictors:
            self.predictor_stem = zeroed(nn.Conv2d(shape.predictors, w0, 3, padding=1, bias=False))
        self.down = nn.ModuleList(nn.Conv2d(a, b, 2, stride=2) for a, b in ((w0, w1), (w1, w2), (w2, w3)))
        self.up = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in ((w3, w2), (w2, w1), (w1, w0)))
        self.blocks = nn.ModuleList(
            Block(width, dropout=shape.dropout * (width >= w2)) for width in (w0, w1, w2, w3, w3, w2, w1)
        )
        self.carry = nn.ModuleList(
            [nn.Conv2d(w0, c0 - 1, 3, padding=1), nn.Conv2d(w1, c1, 1), nn.Conv2d(w2, c2, 1)]
        )
        self.correct_motion = zeroed(nn.Conv2d(w3, 4, 3, padding=1))

        self.join = nn.Conv2d(c2 + _STAYING + 1, c2, 1)
        self.coarse_head = Block(c2, dropout=shape.dropout, dilation=2)
        self.lift = nn.ModuleList([nn.Conv2d(c2, c1, 1), nn.Conv2d(c1, c0, 3, padding=1)])
        self.conditions = nn.ModuleList([Condition(c1), Condition(c0)])
        self.mix = nn.Conv2d(c0, c0, 1)
        self.emit = zeroed(nn.Conv2d(c0, len(KNOTS_MMH) + 5, 1))
        self.refine = _Refinements(shape, self.carried)
        self.scatter = Scatter().requires_grad_(False)  # it is fitted afterwards, on its own
        knots = torch.tensor(KNOTS_MMH)[:, None, None]
        self.register_buffer("knot_gaps", squash(knots).diff(dim=0), persistent=False)
        self.register_buffer("log_knots", knots.log(), persistent=False)
        self.register_buffer("gap_weights", torch.tensor(_GAP_WEIGHTS), persistent=False)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, inputs: Inputs, steps: Tensor) -> Outlook:
        """The outlook for `steps` (case, lead) ahead."""
        rows, columns = inputs.rain.shape[-2:]
        features = self.encode(inputs)
        whole = (slice(0, rows), slice(0, columns))
        region = self.survey(features, scene.regional_statistics(features.sums))
        return self.decode(features, region, inputs, steps, whole)

    def encode(self, inputs: Inputs) -> Features:
        past, refine, context = (
            past_of(inputs.rain, inputs.velocity, self.shape.patch),
            self.refine,
            inputs.context,
        )
        embedding = F.silu(
            self.embed_context(_scales(context))
            + self.embed_clock(context[:, 2:4])
            + refine.sun(context[:, 4:])
        )

        def deeper(blocks: nn.ModuleList, x: Tensor) -> Tensor:
            for block in blocks:
                x = block(x, embedding)
            return x

        x = self.stem(channels_last(past.moved)) + refine.stem(channels_last(past.unmoved))
        if self.shape.predictors:
            x = x + self.predictor_stem(channels_last(F.avg_pool2d(inputs.predictors, self.shape.patch)))
        fine = self.blocks[0](x, embedding)
        middle = deeper(refine.middle[:1], self.blocks[1](self.down[0](fine), embedding))
        coarse = deeper(refine.coarse[:2], self.blocks[2](self.down[1](middle), embedding))
        bottom = self.blocks[4](
            deeper(refine.bottom, self.blocks[3](self.down[2](coarse), embedding)), embedding
        )
        coarse = deeper(refine.coarse[2:], self.blocks[5](coarse + enlarge(self.up[0](bottom), 2), embedding))
        middle = deeper(refine.middle[1:], self.blocks[6](middle + enlarge(self.up[1](coarse), 2), embedding))
        fine = fine + enlarge(self.up[2](middle), 2)
        fine, middle, coarse, bottom = map(F.silu, (fine, middle, coarse, bottom))

        corrections = enlarge(self.correct_motion(bottom).float(), 2) * self.shape.learns_motion
        carried = [
            carry(level).float().contiguous()
            for carry, level in zip(self.carry, (fine, middle, coarse), strict=True)
        ]
        wetness = torch.tanh(8 * F.avg_pool2d(past.latest, scene.SQUARE))
        return Features(
            detail=past.detail,
            fine=torch.cat([past.latest, carried[0]], dim=1),
            middle=carried[1],
            coarse=carried[2],
            corrections=corrections,
            standing_fine=refine.standing_fine(fine),
            standing_middle=refine.standing_middle(middle),
            sums=past.sums,
            summary=torch.cat([wetness, wetness * refine.summary(bottom).float()], dim=1),
        )

    def survey(self, features: Features, statistics: Tensor) -> Tensor:
        """What the head is told of each block's region, from the whole grid's features and statistics."""
        pooled = scene.window_mean(features.summary, scene.WINDOWS[-1])
        both = torch.cat([statistics, pooled[:, 1:] / (pooled[:, :1] + 0.01)], 1)
        return enlarge(self.refine.scene(channels_last(both)), 2)

    def decode(
        self, features: Features, region: Tensor, inputs: Inputs, steps: Tensor, window: tuple[slice, slice]
    ) -> Outlook:
        """The outlook within a window of cells. Its rain may come from anywhere on the grid."""
        (cases, leads), patch, block = steps.shape, self.shape.patch, self.shape.block
        each = inputs.context.repeat_interleave(leads, dim=0)
        steps = steps.flatten().float()
        embedding, refine = self._lead_embedding(steps.clamp(min=1), each), self.refine

        velocities = features.corrections + inputs.velocity.repeat(1, 2, 1, 1)
        short, long = velocities.repeat_interleave(leads, dim=0).chunk(2, dim=1)
        velocity = torch.lerp(short, long, (steps / (steps + 6))[:, None, None, None])
        shift, beyond = trace_back(velocity, steps, block, window)

        def staying(level: Tensor, size: int) -> Tensor:
            rows, columns = (slice(part.start // size, part.stop // size) for part in window)
            return (
                level[..., rows, columns].repeat_interleave(leads, dim=0)
                if leads > 1
                else level[..., rows, columns]
            )

        def carried(level: Tensor, size: int, padding: str = "border") -> Tensor:
            return sample(level, enlarge(shift, block // size), size, window, padding=padding)

        coarse = [carried(features.coarse, block), staying(features.coarse[:, :_STAYING], block), beyond]
        x = self.join(channels_last(torch.cat(coarse, dim=1))) + refine.join_scene(staying(region, block))
        x = enlarge(self.lift[0](refine.head(self.coarse_head(x, embedding), embedding)), 2)
        x += refine.join_middle(staying(features.standing_middle, 2 * patch))
        x = self.conditions[0](x.add_(carried(features.middle, 2 * patch).to(x.dtype)), embedding)
        x, fine = enlarge(self.lift[1](x), 2), carried(features.fine, patch)
        x += refine.join_fine(staying(features.standing_fine, patch))
        x = self.conditions[1](x.add_(fine.to(x.dtype)), embedding)
        parameters = self._distribution(self.emit(F.silu(self.mix(x)) + x).float().contiguous(), fine[:, :1])

        shift = enlarge(shift, block)
        detail, from_seen = sample(features.detail, shift, 1, window, padding="zeros").chunk(2, dim=1)
        logits, others = (enlarge(part, patch) for part in parameters)
        log_mean, detail_gains = others.split([1, 2], dim=1)
        logits.addcmul_(detail, detail_gains[:, :1])
        log_mean = torch.addcmul(log_mean, detail, detail_gains[:, 1:]).clamp(max=math.log(KNOTS_MMH[-1]))
        return Outlook(*(part.unflatten(0, (cases, leads)) for part in (logits, log_mean, from_seen)))

    def _lead_embedding(self, steps: Tensor, context: Tensor) -> Tensor:
        hours = steps * context[:, 0] / 60
        lead = torch.cat([torch.stack([steps.log() / 2, hours.log() / 2, 1 / steps], 1), _scales(context)], 1)
        (sine, cosine), turn = context[:, 4:].T, hours * (math.pi / 12)
        sun_then = [sine * turn.cos() + cosine * turn.sin(), cosine * turn.cos() - sine * turn.sin()]
        with_sun = torch.cat([lead, context[:, 4:], torch.stack(sun_then, dim=1)], dim=1)
        return F.silu(
            self.embed_lead(lead) + self.embed_clock(context[:, 2:4]) + self.refine.sun_at_lead(with_sun)
        )

    def _distribution(self, raw: Tensor, advected: Tensor) -> tuple[Tensor, Tensor]:
        """Logits that fall from knot to knot; and the log of the mean, with how much detail each takes."""
        centre, sharpness, trust, log_mean, detail, detail_in_mean, gaps = raw.split(
            [1] * 6 + [len(KNOTS_MMH) - 1], 1
        )
        sharpness = F.softplus(4 * sharpness + 3) + 0.5
        advected = advected * (0.6 + trust)
        first = sharpness * (advected + centre - 0.5)
        falls = (sharpness * self.knot_gaps * (F.softplus(2 * gaps + 0.5) + 0.05)).cumsum(dim=1)
        log_mean = LOG_SCALE * (advected + log_mean) - 2
        return torch.cat([first, first - falls], 1), torch.cat(
            [log_mean, sharpness * detail, detail_in_mean], 1
        )


def _scales(context: Tensor) -> Tensor:
    return torch.stack([(context[:, 0] / 10).log(), (context[:, 1] / 2).log()], dim=1) / 2
