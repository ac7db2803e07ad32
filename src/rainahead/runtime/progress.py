"""Progress bars, on a terminal only."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Report = Callable[..., None]


@contextmanager
def progress(task: str) -> Iterator[Report]:
    """Yield `report(share_done, note="")`."""
    if not sys.stderr.isatty():
        yield lambda share, note="": None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bars:
        bar = bars.add_task(escape(task), total=1)
        yield lambda share, note="": bars.update(bar, completed=share, description=escape(f"{task} {note}"))
