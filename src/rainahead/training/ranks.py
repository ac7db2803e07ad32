"""Which of several training processes this is. It loads no torch."""

import sys


def is_first_process() -> bool:
    """With several devices, all processes run the whole program. Only the first writes and reports."""
    group = sys.modules.get("torch.distributed")
    return not (group and group.is_available() and group.is_initialized() and group.get_rank())
