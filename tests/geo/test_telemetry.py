import pytest
from geo.runs import subtitles

from skysift.errors import InputError
from skysift.media.pose import Lens
from skysift.media.telemetry import read_telemetry

SIZE = (1920, 1080)
PLACE = "[latitude: 47.371000] [longitude: 8.541000]"
FULL = f"[focal_len: 24.00] {PLACE} [rel_alt: 42.0 abs_alt: 460.0] "
FULL += "[gb_yaw: 75.0 gb_pitch: -60.0 gb_roll: 0.0]"
P4 = "GPS (8.541000, 47.371000, 19), HOME (8.5, 47.3, 9m), H 42.0m, "
P4 += "F.PRY (1.0°, 0.5°, 70.0°), G.PRY (-60.0°, 0.0°, 75.0°)"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "clip.SRT").write_bytes(text.encode(encoding))
        return read_telemetry(tmp_path / "clip.SRT")

    return read


def lens(millimetres):
    return Lens.from_35mm(SIZE, millimetres)


@pytest.mark.parametrize(
    ("cue", "expected"),
    [
        (
            "HOME(8.5400,47.3700)\nGPS(8.5410,47.3710,17) BAROMETER:42.0",
            {"height": 42, "home": (47.37, 8.54)},
        ),
        ("GPS(8.5410,47.3710,17) Hb:42.0 Hs:0.0", {"height": 42}),
        (
            "DZOOM 1.000, GPS (8.5410, 47.3710, 18), D 90.0m, H 42.0m, H.S 3.0m/s",
            {"height": 42, "pitch": None},
        ),
        (P4, {"height": 42, "yaw": 75, "pitch": -60, "flight_yaw": 70, "home": (47.3, 8.5)}),
        (P4.replace("GPS", "RTK").replace("42.0m", "100.0ft"), {"height": 30.48}),
        ("GPS(47.3710,8.5410,0.0M) BAROMETER:42.0M", {"height": 42}),
        (
            "[focal_len : 280] [latitude : 47.371000] [longtitude : 8.541000] [altitude: 460.0]",
            {"height": None, "altitude": 460, "lens": lens(28)},
        ),
        (f"[focal_len : 240] [dzoom_ratio: 20000, delta:0],{PLACE}", {"lens": lens(48)}),
        (f"[focal_len: 162.00] {PLACE}", {"lens": lens(162)}),
        (
            f'<font size="28">{FULL} </font>',
            {"height": 42, "altitude": 460, "yaw": 75, "pitch": -60},
        ),
        (f"{PLACE} [gb_yaw: 0.0 gb_pitch: 0.0 gb_roll: 0.0]", {"yaw": None, "pitch": None}),
    ],
)
def test_every_generation(read, cue, expected):
    pose = read(subtitles([cue] * 2)).pose_at(0.5, SIZE)
    assert (pose.lat, pose.lon) == pytest.approx((47.371, 8.541))
    assert {name: getattr(pose, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("name", "time", "expected"),
    [
        ("air2s.srt", 0, (41.424724, 2.234156, None, 117, None)),
        ("m2zoom.SRT", 0, (31.452012, 74.398751, None, 213.983002, None)),
        ("matrice_300.srt", 5, (36.6146, -6.112, 8.4, None, None)),
        ("mavic_air.SRT", 0, (None,) * 5),
        ("mavic_mini.SRT", 0, (48.0771, -121.7458, 200.7, None, None)),
        ("mavic_pro.SRT", 1, (-20.2533, 149.0251, 1.9, None, None)),
        ("p4_rtk.SRT", 0, (-34.237922, -58.851745, 85.8, None, -24.4)),
    ],
)
def test_real_files(data, name, time, expected):
    pose = read_telemetry(data / "telemetry" / name).pose_at(time, SIZE)
    assert (pose.lat, pose.lon, pose.height, pose.altitude, pose.pitch) == pytest.approx(expected)


def test_angles_and_longitudes_go_the_short_way_round(read):
    cues = [
        FULL.replace("75.0", yaw).replace("8.541000", lon)
        for yaw, lon in (("170", "179.9999"), ("-170", "-179.9997"))
    ]
    pose = read(subtitles(cues)).pose_at(0.75, SIZE)
    assert (pose.yaw % 360, pose.lon) == pytest.approx((185, -179.9998), abs=1e-7)


def test_nothing_is_made_up_where_the_fix_is_lost_or_the_file_ends(read):
    lost = FULL.replace("47.371000", "0.000000").replace("8.541000", "0.000000")
    telemetry = read(subtitles([FULL, *[lost] * 5, FULL]))
    assert [telemetry.pose_at(time, SIZE).lat for time in (0.5, 3, 6.5, 9)] == [
        47.371,
        None,
        47.371,
        None,
    ]


def test_coarse_positions_widen_the_error(read):
    fine, coarse = (
        read(subtitles([cue])).pose_at(0, SIZE) for cue in (PLACE, "GPS(8.5410,47.3710,17)")
    )
    assert fine.position_error < 1.6 < 3.5 < coarse.position_error


@pytest.mark.parametrize("cue", [FULL, P4, "GPS(8.5410,47.3710,17) BAROMETER:42.0"])
def test_a_last_cue_cut_anywhere_changes_nothing(read, cue):
    text = subtitles([cue] * 2)
    clean = read(text).pose_at(1, SIZE)
    for end in range(len(text) // 2, len(text)):
        assert read(text[:end]).pose_at(1, SIZE) == clean


def test_files_saved_on_windows(read):
    text = subtitles([P4] * 2)
    clean = read(text).pose_at(0.5, SIZE)
    assert read(text.replace("\n", "\r\n"), "utf-8-sig").pose_at(0.5, SIZE) == clean
    assert read(text, "cp1252").pose_at(0.5, SIZE) == clean
    assert read(text, "utf-16").pose_at(0.5, SIZE) == clean
    with pytest.raises(InputError, match="no subtitles"):
        read("")


def test_decimal_commas_do_not_round_a_position_to_whole_degrees(read):
    clean = read(subtitles([FULL] * 2)).pose_at(0.5, SIZE)
    assert read(subtitles([FULL.replace(".", ",")] * 2)).pose_at(0.5, SIZE) == clean
