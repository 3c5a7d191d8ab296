"""TACoS as 2D-TAN distributes it: ActivityNet Captions' layout, in frames at each video's `fps`."""

from etils import epath

from owtal_jax.core.annotations import fields, units
from owtal_jax.core.annotations.formats import activitynet, activitynet_captions
from owtal_jax.core.annotations.records import Query

NAME = "TACoS JSON"


def matches(path: epath.Path) -> bool:
    videos = [entry for entry in activitynet.objects_in(path) if "timestamps" in entry]
    return any(map(units.stated_rate, videos)) and not any(map(units.states_seconds, videos))


def read(path: epath.Path, fps: float | None = None) -> list[Query]:
    for key, entry in fields.read_json(path).items():
        if isinstance(entry, dict) and "fps" in entry and fps is None:
            units.frame_rate(entry["fps"], f"{path}, video {key!r}")
    return activitynet_captions.read(path, fps, expects_frames=True)
