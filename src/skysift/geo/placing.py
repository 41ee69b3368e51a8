"""Putting the boxes of each line of `detections.jsonl` on the ground, whatever its source."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from skysift.errors import InputError
from skysift.geo.earth import to_points
from skysift.geo.options import LocateOptions
from skysift.geo.sightings import sight_in_view, sight_on_map
from skysift.geo.terrain import Terrain
from skysift.geo.view import LOWEST_ANGLE, RADIUS_95, UNKNOWN_YAW, YAW, Unplaceable, View, make_view
from skysift.media.exif import read_pose
from skysift.media.headers import open_raster
from skysift.media.pose import GPS_ERROR, Pose
from skysift.media.telemetry import Telemetry, find_telemetry, read_telemetry

Line = Mapping[str, Any]
_CHECKED = ("correction", "spread")  # What matching changes in a view.
_TWO_YAWS = "the gimbal's yaw is far from the aircraft's; if it is wrong, give --flight-yaw"
_TOO_FAR = f"no position for boxes less than {LOWEST_ANGLE} degrees below the horizon"


class Placer:
    """Knows the pose of every source. `remarks` gathers what the user should hear about each."""

    def __init__(self, directory: Path, options: LocateOptions, terrain: Terrain | None) -> None:
        self.directory, self.options, self.terrain = directory, options, terrain
        self.remarks: dict[str, dict[str, None]] = defaultdict(dict)
        self._poses: dict[str, Pose] = {}
        self._photos: dict[str, tuple[View, int, float]] = {}
        self._telemetry = lru_cache(maxsize=8)(self._read_telemetry)
        self._map = lru_cache(maxsize=8)(self._read_map)

    def prepare_photos(
        self, photos: Mapping[str, bool], progress: Callable[[int, int], None]
    ) -> None:
        """Read and cross-check poses. `photos` says of each source whether anything is in it."""
        views = self._views([source for source in photos if photos[source]])
        if views and self.options.match:  # an empty photo can still vouch for its neighbour
            views |= self._views([source for source in photos if not photos[source]])
        sources = [source for source in photos if source in views]
        self._photos = {source: (views[source], -1, 0.0) for source in sources}
        if len(sources) > 1 and self.options.match:
            from skysift.geo.survey import check_photos

            paths = [self.directory / source for source in sources]
            wanted = np.array([photos[source] for source in sources])
            checked = check_photos(paths, [views[source] for source in sources], wanted, progress)
            for source, (photo, remarks) in zip(sources, checked, strict=True):
                group = -1 if photo.misfit is None else photo.group
                self._photos[source] = photo.view, group, photo.misfit or 0.0
                self.remarks[source].update(dict.fromkeys(remarks))
        self.remarks = defaultdict(
            dict, {key: row for key, row in self.remarks.items() if photos[key]}
        )

    def checked_poses(self) -> dict[str, dict[str, Any]]:
        """What `prepare_photos` has worked out, as JSON."""
        return {
            source: {name: getattr(view, name).tolist() for name in _CHECKED}
            | {"group": group, "misfit": misfit}
            for source, (view, group, misfit) in self._photos.items()
        }

    def restore_photos(self, sources: list[str], checked: Mapping[str, Mapping[str, Any]]) -> None:
        """`prepare_photos` without its matching, from the `checked_poses` of an earlier one."""
        for source, view in self._views(sources).items():
            self._photos[source] = view, -1, 0.0
            if pose := checked.get(source):
                fields: dict[str, Any] = {name: np.array(pose[name]) for name in _CHECKED}
                self._photos[source] = replace(view, **fields), pose["group"], pose["misfit"]

    def can_place(self, source: str, kind: str) -> bool:
        """Whether the source has any position at all, even the aircraft's alone."""
        if kind == "photo":
            return source in self._poses and self._poses[source].lat is not None
        return (self._telemetry if kind == "video" else self._map)(source) is not None

    def aircraft(self, line: Line) -> dict[str, float] | None:
        """Where the drone was, which is all that can be said of a box that has no place."""
        pose = self._pose(line)
        if pose is None or pose.lat is None or pose.lon is None:
            return None
        return {"lat": round(pose.lat, 8), "lon": round(pose.lon, 8)}

    def place(self, line: Line) -> np.ndarray | None:
        """A sighting for each of the line's boxes, or None if its camera is not known."""
        source, kind = line["source"], kind_of(line)
        boxes = np.array([found["box"] for found in line["detections"]], float).reshape(-1, 4)
        if kind == "map":
            sight = self._map(source)
            return sight(boxes) if sight else None
        with self._noting(source):
            pose = self._pose(line)
            if pose is None or (kind == "photo" and source not in self._photos):
                return None
            view, group, misfit = self._photos.get(source) or (self._view(pose), -1, 0.0)
            if view.spread[YAW] >= UNKNOWN_YAW:
                raise Unplaceable("missing camera yaw (give --yaw)")
            if view.size != (line.get("width", view.size[0]), line.get("height", view.size[1])):
                raise Unplaceable("the file has changed size since it was searched")
            if group < 0 and self._yaws_disagree(pose):
                self.remarks[source][_TWO_YAWS] = None
            sightings = sight_in_view(view, boxes, misfit)
            sightings["group"] = group
            if np.isnan(sightings["error"]).any():
                beyond = ", or beyond the elevation model" if self.terrain else ""
                self.remarks[source][_TOO_FAR + beyond] = None
            return sightings
        return None

    @contextmanager
    def _noting(self, source: str) -> Iterator[None]:
        try:
            yield
        except (Unplaceable, InputError) as error:
            self.remarks[source][f"no position: {error}"] = None

    def _view(self, pose: Pose) -> View:
        return make_view(pose, self.options, self.terrain)

    def _views(self, sources: list[str]) -> dict[str, View]:
        views = {}
        for source in sources:
            with self._noting(source):
                self._poses[source] = read_pose(self.directory / source)
                views[source] = self._view(self._poses[source])
        return views

    def _pose(self, line: Line) -> Pose | None:
        if kind_of(line) != "video":
            return self._poses.get(line["source"])
        telemetry = self._telemetry(line["source"])
        size = line["width"], line["height"]
        return telemetry.pose_at(line["time"], size) if telemetry else None

    def _yaws_disagree(self, pose: Pose) -> bool:
        overridden = self.options.flight_yaw or self.options.yaw is not None
        if overridden or pose.yaw is None or pose.flight_yaw is None:
            return False
        facing = pose.yaw + (180 if abs(pose.roll) > 90 else 0)
        return abs((facing - pose.flight_yaw + 180) % 360 - 180) > 30

    def _read_telemetry(self, source: str) -> Telemetry | None:
        with self._noting(source):
            path = None if "://" in source else find_telemetry(self.directory / source)
            if path is None:
                raise Unplaceable("there is no .SRT file of the same name beside the video")
            try:
                telemetry = read_telemetry(path)
            except InputError as error:
                raise Unplaceable(f"its .SRT file is unusable: {error}") from error
            if "lat" not in telemetry.series:
                raise Unplaceable("its .SRT file records no GPS position")
            return telemetry
        return None

    def _read_map(self, source: str) -> Callable[[np.ndarray], np.ndarray] | None:
        from pyproj import Transformer
        from pyproj.exceptions import ProjError

        with suppress(OSError, ProjError), open_raster(self.directory / source) as dataset:
            if dataset.crs and not dataset.transform.is_identity:
                grid = np.reshape(dataset.transform, (3, 3))
                convert = Transformer.from_crs(dataset.crs, 4326, always_xy=True).transform

                def points(pixels: np.ndarray) -> np.ndarray:
                    lon, lat = convert(*np.moveaxis(pixels @ grid[:2, :2].T + grid[:2, 2], -1, 0))
                    return to_points(*np.where(np.abs(lat) <= 90, [lat, lon], np.nan))

                error = self.options.gps_error or RADIUS_95 * GPS_ERROR
                return partial(sight_on_map, points, (dataset.width, dataset.height), error=error)
        self.remarks[source]["no position: the raster has no readable place on the earth"] = None
        return None


def kind_of(line: Line) -> str:
    """`video`, `map` or `photo`."""
    return "video" if "frame" in line else "map" if "window" in line else "photo"
