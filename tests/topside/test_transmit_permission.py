import pytest

from adrost_base.errors import InputError
from modem.protocol.quiet import QuietState
from topside.transmit_permission import TransmitPermission


def create_silenced_permission():
    """Return a permission under a silence from 1000 s to 1600 s."""
    permission = TransmitPermission(True, QuietState(1))
    permission.start_silence(permission.build_silence(10, 1000))
    return permission


def count_announcements(permission, wall_s):
    return sum(permission.may_transmit(wall_s) and permission.pop_quiet_entry(wall_s).is_announcement for _ in range(9))


def test_unarmed_station_does_not_transmit_and_refuses_a_silence():
    assert not TransmitPermission(False, QuietState(1)).may_transmit(0)
    with pytest.raises(InputError, match="listening only"):
        TransmitPermission(False, QuietState(1)).build_silence(10, 1000)


def test_silence_is_announced_three_times_and_again_to_a_vehicle_that_transmits():
    permission = create_silenced_permission()
    assert count_announcements(permission, 1000) == 3
    permission.observe_vehicle_frame(1100)
    assert count_announcements(permission, 1100) == 1
    assert (permission.may_transmit(1599), permission.may_transmit(1600)) == (False, True)
    assert permission.get_last_silent_at_s(5000) == 1600


def test_ending_a_silence_early_records_when_it_ended():
    permission = create_silenced_permission()
    permission.start_silence(permission.build_silence(0, 1200))
    assert count_announcements(permission, 1200) == 3
    assert (permission.may_transmit(1200), permission.get_last_silent_at_s(5000)) == (True, 1200)


def test_queries_do_not_change_the_quiet_state():
    permission = create_silenced_permission()
    assert [permission.get_remaining_silence_s(wall_s) for wall_s in (9000, 0, 1100)] == [0, 600, 500]
    assert permission.quiet_state == QuietState(1, 1, 1000, 1600)
