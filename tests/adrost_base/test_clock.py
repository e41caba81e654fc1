from types import SimpleNamespace

from adrost_base import clock


def test_accelerated_wall_time_is_continuous_at_utc_midnight(monkeypatch):
    def get_wall_s(real_s):
        monkeypatch.setattr(clock, "time", SimpleNamespace(time=lambda: real_s, monotonic=lambda: real_s - 5000))
        return clock.Clock(25).get_wall_s()

    assert get_wall_s(86_401) - get_wall_s(86_399) == 50
