import signal
import threading
from contextlib import suppress

import pytest

from rainahead.live.running import stopping_on_signals


@pytest.mark.parametrize("kind", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_watch_even_inside_code_that_swallows_every_exception(kind):
    stop, earlier = threading.Event(), signal.getsignal(kind)
    with stopping_on_signals(stop):
        with suppress(BaseException):
            signal.raise_signal(kind)
        assert stop.wait(10)
    assert signal.getsignal(kind) is earlier


def test_a_second_ctrl_c_does_not_wait():
    with stopping_on_signals(threading.Event()):
        signal.raise_signal(signal.SIGINT)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
