"""Whether a photo is finer than a model needs, judged from its recorded height and lens."""

import math

from skysift.media.pose import Pose

# Height is recorded above the take-off point. Near that level it says little about the ground.
_LOWEST_TRUSTED = 15.0
_LARGE = {"car", "van", "truck", "bus"}


def finest_for(things: set[str], finest: float | None) -> float | None:
    """The metres a pixel that `things` need. Lone people are lost at what is enough for cars."""
    return finest if finest is None or things <= _LARGE else finest / 2


def can_halve(pose: Pose, finest: float) -> bool:
    """Whether, at half its size, even the photo's farthest part has `finest` metres a pixel.

    It is never reduced further, because the ground may lie well below the take-off point.
    """
    if pose.lens is None or pose.pitch is None or (pose.height or 0) < _LOWEST_TRUSTED:
        return False
    assert pose.height is not None
    focal, down = min(pose.lens.focal), math.radians(-pose.pitch)
    # How steeply the highest corner's ray can descend, for each unit along the lens's axis.
    descent = math.sin(down) - abs(math.cos(down)) * math.hypot(*pose.lens.size) / 2 / focal
    return descent > 0 and 2 * pose.height / descent / focal <= finest
