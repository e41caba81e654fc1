"""Converts between latitude and longitude and local metres. Accurate over a few tens of kilometres."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import cast, override

import numpy as np

from adrost_base.arrays import Array

_EQUATORIAL_RADIUS_M = 6_378_137.0  # WGS 84
_ECCENTRICITY_SQUARED = 6.69437999014e-3
_POLAR_RADIUS_OF_CURVATURE_M = _EQUATORIAL_RADIUS_M / math.sqrt(1 - _ECCENTRICITY_SQUARED)
_MIN_POLAR_LAT = 85.0


@dataclass(frozen=True)
class LocalGrid:
    """Metres east and north of the origin at `lat`, `lon`."""

    lat: float
    lon: float

    @cached_property
    def _metres_per_degree(self) -> tuple[float, float]:
        """Eastward and northward, from the ellipsoid's radii of curvature at the origin."""
        lat_rad = math.radians(self.lat)
        curvature_term = 1 - _ECCENTRICITY_SQUARED * math.sin(lat_rad) ** 2
        prime_vertical_m_per_degree = math.radians(_EQUATORIAL_RADIUS_M / math.sqrt(curvature_term))
        return (
            prime_vertical_m_per_degree * max(math.cos(lat_rad), 1e-6),
            prime_vertical_m_per_degree * (1 - _ECCENTRICITY_SQUARED) / curvature_term,
        )

    def to_metres[T: (float, Array)](self, lat: T, lon: T) -> tuple[T, T]:
        """Return `east_m` and `north_m`."""
        east_scale, north_scale = self._metres_per_degree
        return ((lon - self.lon + 180) % 360 - 180) * east_scale, (lat - self.lat) * north_scale

    def to_degrees[T: (float, Array)](self, east_m: T, north_m: T) -> tuple[T, T]:
        """Return `lat` and `lon`."""
        east_scale, north_scale = self._metres_per_degree
        return self.lat + north_m / north_scale, (self.lon + east_m / east_scale + 180) % 360 - 180


class _PolarGrid(LocalGrid):
    """An azimuthal equidistant projection about the nearer pole, translated and rotated to the origin."""

    @property
    def _metres_per_signed_degree(self) -> float:
        return math.copysign(math.radians(_POLAR_RADIUS_OF_CURVATURE_M), self.lat)

    @override
    def to_metres[T: (float, Array)](self, lat: T, lon: T) -> tuple[T, T]:
        pole_lat, scale = math.copysign(90, self.lat), self._metres_per_signed_degree
        radius_m, angle_rad = (pole_lat - lat) * scale, np.radians(lon - self.lon)
        poleward_m = (pole_lat - self.lat) * scale - radius_m * np.cos(angle_rad)
        return radius_m * np.sin(angle_rad), poleward_m * math.copysign(1, self.lat)

    @override
    def to_degrees[T: (float, Array)](self, east_m: T, north_m: T) -> tuple[T, T]:
        pole_lat, scale = math.copysign(90, self.lat), self._metres_per_signed_degree
        from_pole_m = (pole_lat - self.lat) * scale - north_m * math.copysign(1, self.lat)
        lat = pole_lat - np.hypot(east_m, from_pole_m) / scale
        lon = (self.lon + np.degrees(np.arctan2(east_m, from_pole_m)) + 180) % 360 - 180
        return cast("tuple[T, T]", (lat, lon) if np.ndim(lat) else (float(lat), float(lon)))


def create_measuring_grid(lat: float, lon: float) -> LocalGrid:
    """Return a grid that preserves distances near a pole too. The link's positions always use a plain `LocalGrid`."""
    return (_PolarGrid if abs(lat) >= _MIN_POLAR_LAT else LocalGrid)(lat, lon)
