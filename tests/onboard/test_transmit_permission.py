import pytest

from modem.protocol.quiet import QuietState
from onboard.transmit_permission import TransmitPermission


@pytest.fixture
def permission():
    return TransmitPermission(is_persistently_armed=False, quiet_state=QuietState())


@pytest.mark.parametrize(("depth_m", "expected"), [(None, False), (0.0, False), (0.99, False), (1.0, True)])
def test_depth_decides(permission, depth_m, expected):
    permission.update_depth(depth_m, 0)
    assert permission.may_transmit(0) == expected
    permission.update_depth(None, 1)
    assert permission.is_navigation_lost == expected


def test_lost_depth_arms_until_the_vehicle_could_surface_and_then_only_after_a_station_packet(permission):
    monotonic_s = 0
    permission.attach_clock(lambda: monotonic_s, 0, cycle_s=40)
    permission.update_depth(1000, 0)
    permission.update_depth(None, 0)
    for monotonic_s, expected in ((499, True), (500, False), (9000, False)):
        assert permission.may_transmit(1.8e9 + monotonic_s) == expected
    permission.observe_station_frame(0)
    for monotonic_s, expected in ((9039, True), (9040, False)):
        assert permission.may_transmit(monotonic_s) == expected
    permission.observe_station_frame(0)
    permission.disarm()
    assert not permission.may_transmit(0)


@pytest.mark.parametrize("step_s", [1.8e9, 300, -300, -1.8e9])
def test_clock_step_does_not_change_the_length_of_a_quiet_period(permission, step_s):
    monotonic_s = 0
    permission.attach_clock(lambda: monotonic_s, 2e9, cycle_s=40)
    permission.arm(persistent=True)
    permission.apply_quiet_announcement(7, QuietState(7, 1, 0.0, 600.0).encode(0.0), 2e9)
    for monotonic_s in (400, 599, 600):
        assert permission.get_remaining_quiet_s(2e9 + step_s + monotonic_s) == 600 - monotonic_s
        assert permission.may_transmit(2e9 + step_s + monotonic_s) == (monotonic_s == 600)


def test_repeated_order_restores_a_quiet_period_after_a_clock_step_during_a_restart():
    permission = TransmitPermission(True, QuietState(7, 1, 0.0, 600.0))
    assert permission.may_transmit(1.8e9)
    permission.apply_quiet_announcement(7, QuietState(7, 1, 0.0, 600.0).encode(200.0), 1.8e9)
    assert permission.get_remaining_quiet_s(1.8e9) == 400


@pytest.mark.parametrize("persistent", [False, True])
def test_disarm_cancels_either_kind_of_arming_but_not_depth(permission, persistent):
    assert not permission.may_transmit(0)
    permission.arm(persistent=persistent)
    assert (permission.may_transmit(0), permission.is_persistently_armed) == (True, persistent)
    permission.disarm()
    assert not permission.may_transmit(0)
    permission.update_depth(5.0, 0)
    permission.disarm()
    assert permission.may_transmit(0)


@pytest.mark.parametrize("persistent", [False, True])
def test_only_persistent_arming_expires(permission, persistent):
    permission.arm(persistent=persistent)
    permission.expire_persistent_arming()
    assert permission.may_transmit(0) != persistent


def test_quiet_period_overrides_arming_until_it_ends(permission):
    permission.arm(persistent=True)
    permission.apply_quiet_announcement(7, QuietState(7, 1, 0.0, 600.0).encode(0.0), 100.0)
    assert [permission.may_transmit(wall_s) for wall_s in (100, 699, 700)] == [False, False, True]
