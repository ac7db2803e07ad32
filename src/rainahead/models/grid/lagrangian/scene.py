"""What the rain of a whole region has been doing: how fast each scale decays, and whether it grows or stands.

Sums are taken on squares of 8 x 8 patches, tile by tile. They are then pooled over two windows and turned
into ratios. A region has a fixed size, so that a continent is not one scene and a crop changes little.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

SQUARE = 8
WINDOWS = (5, 17)
"""In squares along a side."""
MOVED_AGES, UNMOVED_AGES = (1, 3, 6, 9), (3, 9)
"""The frames that the newest is compared with, in steps."""
_PAIRS = len(MOVED_AGES) + len(UNMOVED_AGES)
_SCALES = 4
_LEVELS = (0.15, 0.5, 1.0, 1.5, 2.0)  # squashed rain: about 0.1, 0.5, 2, 8 and 30 mm/h
_LITTLE = 2e-4
STATISTICS = len(WINDOWS) * (_PAIRS * (_SCALES + 1) + _SCALES + len(_LEVELS) + 2)


def square_sums(newest: Tensor, earlier: Tensor, roughness: Tensor, speed: Tensor) -> Tensor:
    """All are per patch. `newest` and `earlier` are (case, frame, [squashed rain, seen], y, x)."""
    seen = newest[:, :, 1] * earlier[:, :, 1]
    now, before, latest = newest[:, :, 0] * seen, earlier[:, :, 0] * seen, newest[:, :, 0]
    by_scale = []
    for scale in range(_SCALES):
        if scale:
            now, before, latest = (F.avg_pool2d(field, 2) for field in (now, before, latest))
        squares = ((now - before).square(), now.square() + before.square(), latest.square())
        by_scale.append([F.avg_pool2d(field, SQUARE >> scale) for field in squares])
    changes, powers, own_powers = zip(*by_scale, strict=True)
    rain = newest[:, :, 0]
    others = [newest[:, :, 1], rain, rain * speed, roughness, *((rain > level).float() for level in _LEVELS)]
    pooled = F.avg_pool2d(torch.cat(others, dim=1), SQUARE)
    return torch.cat([*changes, *powers, *own_powers, now - before, now + before, pooled], dim=1)


def regional_statistics(sums: Tensor) -> Tensor:
    """(case, STATISTICS, square row, square column), all 0 where a region is dry."""
    return torch.cat([_ratios(window_mean(sums, side)) for side in WINDOWS], dim=1)


def window_mean(field: Tensor, side: int) -> Tensor:
    """Beyond the grid, the field counts as 0."""
    field = F.pad(field, (side // 2,) * 4)
    return F.avg_pool2d(F.avg_pool2d(field, (side, 1), stride=1), (1, side), stride=1)


def _ratios(sums: Tensor) -> Tensor:
    sizes = [_PAIRS * _SCALES] * 2 + [_SCALES, _PAIRS, _PAIRS, 1, 1, 1, 1, len(_LEVELS)]
    changes, powers, own, growth, amount, seen, rain, travel, roughness, areas = sums.split(sizes, dim=1)

    def bands(values: Tensor, width: int) -> Tensor:
        """What each scale holds and the next coarser one does not."""
        return (values - F.pad(values[:, width:], (0, 0, 0, 0, 0, width))).clamp(min=0)

    decay = bands(changes, _PAIRS) / (bands(powers, _PAIRS) + _LITTLE)
    texture = torch.cat([roughness, bands(own, 1)], dim=1) / (own[:, :1] + _LITTLE)
    shares = areas / (seen + _LITTLE)
    return torch.cat(
        [
            2 * decay,
            4 * growth / (amount + 10 * _LITTLE),
            torch.log1p(30 * texture),
            torch.log1p(300 * shares) / 2,
            travel / (rain + _LITTLE),
        ],
        dim=1,
    )
