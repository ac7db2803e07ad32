"""A cut of benchmarks/watch_histories.py, and the proof that its checks can fail."""

import pytest
from watch_histories import History


@pytest.mark.parametrize("seed", [*range(30), 152, 232, 332])
def test_every_storm_reaches_each_channel_and_silence_is_an_outage(tmp_path, seed):
    History(seed, tmp_path).run()


def test_so_it_does_with_real_files_and_forecasts(tmp_path):
    assert History(2, tmp_path, is_real=True).run()["storm ticks"]


@pytest.mark.parametrize(
    ("name", "fault", "seed", "said"),
    [
        ("alerts.rule.Rule.meaning", "", 12, "outdated"),
        ("live.alerter.Alerter._share", lambda *_: None, 8, "lacks"),
        ("live.alerter.Alerter.check_silence", lambda *_: None, 22, "silent"),
        ("live.alerter.Alerter.turn_back", lambda *_: None, 12, "no alert"),
        ("live.source.Source._until_a_leap", lambda _, stamps, now: stamps, 38, "no alert"),
    ],
)
def test_a_planted_fault_is_found(tmp_path, monkeypatch, name, fault, seed, said):
    monkeypatch.setattr(f"rainahead.{name}", fault)
    with pytest.raises(AssertionError, match=said):
        History(seed, tmp_path).run()
