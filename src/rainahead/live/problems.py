"""What goes wrong while the watch runs."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from rainahead.runtime.errors import RainaheadError

log = logging.getLogger(__name__)


class SetupError(RainaheadError):
    """A mistake in the watch file that shows only with the data. It ends the watch."""


class Problems(dict[str, str]):
    """By task. Each is said once, is shown on the page while it lasts, and stops nothing else."""

    @contextmanager
    def noting(self, task: str) -> Iterator[None]:
        try:
            yield
        except SetupError:
            raise
        except Exception as error:
            is_expected = isinstance(error, RainaheadError | OSError)
            self.report(task, str(error) if is_expected else repr(error), with_trace=not is_expected)
        else:
            self.pop(task, None)

    def report(self, task: str, problem: str, *, with_trace: bool = False) -> None:
        if self.get(task) != problem:
            log.warning("%s: %s", task[:1].upper() + task[1:], problem, exc_info=with_trace)
        self[task] = problem


@contextmanager
def fatal_if(is_fatal: bool, preface: str = "") -> Iterator[None]:
    """What never worked is to be fixed now. What worked before must not take the other alerts down."""
    try:
        yield
    except RainaheadError as error:
        if is_fatal:
            raise SetupError(f"{preface}{error}") from None
        raise
