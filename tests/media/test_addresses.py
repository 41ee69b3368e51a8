from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skysift.errors import UsageError
from skysift.media.addresses import public_name, stream_address


@given(st.text("@/:?#=&%x ", max_size=5), st.text("@/:?#=%x ", max_size=5))
def test_no_part_of_a_password_is_in_the_name(anywhere, in_a_value):
    for address in (
        f"rtsp://admin:SEC{anywhere}RET@camera:554/live",
        f"srt://camera:9000?passphrase=SEC{in_a_value}RET&mode=caller",
        f"rtsp://camera/user=admin&password=SEC{in_a_value}RET&channel=1",
    ):
        assert "SEC" not in public_name(address)
        assert "RET" not in public_name(address)


def test_the_name_still_says_which_camera():
    assert public_name("rtsp://admin:p@ss/1@camera:554/live") == "rtsp://camera:554/live"


def test_addresses_are_told_from_files():
    assert stream_address(Path("RTSP://a:b@camera/live")) == "rtsp://a:b@camera/live"
    assert [stream_address(name) for name in ("C:/flight/a.mp4", "10:30/a.mp4")] == [None, None]
    with pytest.raises(UsageError, match="cannot read ftp://camera/a:"):
        stream_address("ftp://admin:secret@camera/a")
