"""The score by which the members' noise is fitted: the CRPS of what users take from members.

That is the total and the peak over areas, and the rain's texture and its change from step to step. The
network's chances stay as they are, so only the way that cells and steps go together is learned.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

from rainahead.models.grid.lagrangian.crops import Batch
from rainahead.models.grid.lagrangian.distribution import LEAST_FALL, LOG_KNOTS
from rainahead.models.grid.lagrangian.fields import as_numpy
from rainahead.models.grid.lagrangian.members import as_logit
from rainahead.models.grid.lagrangian.network import Network
from rainahead.models.grid.lagrangian.noise import FIELDS, UNFITTED, Draw, Noise, logits_seen
from rainahead.models.grid.lagrangian.passes import Inputs, decode, encode, survey
from rainahead.models.grid.lagrangian.scatter import Scatter

_MEMBERS = 4
_TEXTURE_SCALES = 5
_FAINT = 0.005


def member_losses(network: Network, scatter: Scatter, batch: Batch) -> dict[str, Tensor]:
    """The batch must have every step as a lead."""
    losses: dict[str, Tensor] = {}
    for case, steps in enumerate(batch.steps):
        count = int(steps.max())
        inputs, observed = (
            Inputs(*(part[case : case + 1] for part in batch.inputs)),
            batch.targets[case, :count],
        )
        members = _members(network, scatter, inputs, steps[:count])
        rain = torch.cat([observed.nan_to_num(0)[None], members * (observed == observed)])
        for name, weight, values in _measures(rain):
            losses[name] = losses.get(name, 0) + weight * _fair_crps(values[1:], values[0]) / len(batch.steps)
    return losses


def differentiable_members(logits: Tensor, noise: Draw) -> Tensor:
    """(member, y, x), as `members.draw_members` gives them."""
    positions = (noise.places + noise.offsets[:, None, None]) % noise.fields.shape[1]
    read = noise.fields[:, torch.as_tensor(positions, device=logits.device)]
    whole = noise.wholes[:, None, None] * noise.weights[FIELDS]
    drawn = as_logit((read * noise.weights[:FIELDS, None]).sum(dim=0) + whole)
    passed, log_knots = (logits[:, None] >= drawn).sum(dim=0), logits.new_tensor(LOG_KNOTS)
    below = (passed - 1).clamp(0, len(LOG_KNOTS) - 2)
    upper, lower = logits.gather(0, below), logits.gather(0, below + 1)
    along = ((upper - drawn) / (upper - lower).clamp(min=LEAST_FALL)).clamp(0, 1)
    return (log_knots[below] + along * log_knots.diff()[below]).exp() * (passed > 0)


def _members(network: Network, scatter: Scatter, inputs: Inputs, steps: Tensor) -> Tensor:
    """(member, step, y, x)"""
    with torch.no_grad():
        features, (rows, columns) = encode(network, inputs), inputs.rain.shape[2:]
        scene, whole = survey(network, features), (slice(0, rows), slice(0, columns))
        logits = decode(network, features, scene.region, inputs, steps[None].float(), whole).logits
    with torch.autocast(logits.device.type, enabled=False):
        context = inputs.context[0]
        noise = Noise(
            {name: getattr(scatter, name) for name in UNFITTED},
            as_numpy(features.velocity(inputs)),
            block=network.shape.block,
            members=_MEMBERS,
            step_minutes=float(context[0]),
            cell_km=float(context[1]),
            seed=torch.randint(2**31, (1,)).tolist(),
        )
        shares = scatter.mix(
            scene.statistics, logits_seen(logits, network.shape.multiple), steps * context[0], context
        )
        draws = (noise.at(step, own) for step, own in enumerate(shares, start=1))
        return torch.stack([differentiable_members(*pair) for pair in zip(logits, draws, strict=True)], dim=1)


def _measures(rain: Tensor) -> Iterator[tuple[str, float, Tensor]]:
    """Names, weights and values, from rain (member, step, y, x). Logarithms let light rain count too."""
    total, peak = rain.mean(dim=1), _pooled(rain, 16, highest=True).amax(dim=1)
    for side in (1, 16, 64):
        yield "total", 3.0, torch.log1p(_pooled(total, side) / 2)
    for side in (1, 4, 12):
        yield "peak", 0.3, torch.log1p(_pooled(peak, side, highest=True) / 2)

    ends = sorted({rain.shape[1] // 6, rain.shape[1] // 2, rain.shape[1] - 1})
    field = rain[:, ends]
    for scale in range(_TEXTURE_SCALES):
        blurred = _blurred(field)
        power = _pooled((field - blurred).square(), 64 >> scale)
        yield "texture", 0.07, torch.log1p(power / _FAINT)
        field = _pooled(blurred, 2)
        yield "rate", 0.2, torch.log1p(field / 2)
    if rain.shape[1] > 1:
        change = torch.log1p(rain).diff(dim=1).abs()
        yield "change", 0.15, torch.log1p(_pooled(change, 32).mean(dim=1) / _FAINT)


def _pooled(field: Tensor, side: int, *, highest: bool = False) -> Tensor:
    return (F.max_pool2d if highest else F.avg_pool2d)(field, side, ceil_mode=True)


def _blurred(field: Tensor) -> Tensor:
    """By a binomial filter, which parts the scales more sharply than pooling does."""
    field = F.pad(field, (2, 2, 2, 2), mode="replicate")
    for _ in range(4):
        field = F.avg_pool2d(field, 2, stride=1)
    return field


def _fair_crps(members: Tensor, observed: Tensor) -> Tensor:
    apart = (members[:, None] - members).abs().mean() * len(members) / (len(members) - 1)
    return (members - observed).abs().mean() - apart / 2
