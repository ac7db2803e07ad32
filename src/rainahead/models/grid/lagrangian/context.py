"""What the network is told besides the rain, built the same way in training and in forecasts."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

CHANNELS_PER_PREDICTOR = 2
_CHANGE_GAIN = 4


def context_of(step_minutes: np.ndarray, cell_km: np.ndarray, issue_times: np.ndarray | None) -> np.ndarray:
    """(case, 4). Only a model fitted to one region is told the time of day."""
    clock = np.zeros((2, len(step_minutes)))
    if issue_times is not None:
        angle = 2 * np.pi * ((issue_times - issue_times.astype("datetime64[D]")) / np.timedelta64(1, "D"))
        clock = np.array([np.sin(angle), np.cos(angle)])
    return np.stack([step_minutes, cell_km, *clock], axis=1).astype(np.float32)


def predictor_channels(last_two_frames: Sequence[Tensor], *, like: Tensor) -> Tensor:
    """Each scaled predictor's latest value and change. What was not seen takes its mean, 0."""
    channels = [like[:, :0]]
    for frames in last_two_frames:
        before, now = frames.chunk(2, dim=1)
        channels += [torch.where(now.isnan(), before, now), _CHANGE_GAIN * (now - before)]
    return torch.cat(channels, dim=1).nan_to_num(0)
