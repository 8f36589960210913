"""A frame's state as plain arrays, from which another process can go on."""

import json
from collections.abc import Mapping

import numpy as np

from gpuseg.data.picture import on_host
from gpuseg.methods.video.follow.identities import Identities
from gpuseg.methods.video.follow.optical_flow import Pyramid
from gpuseg.methods.video.follow.shots import Shot
from gpuseg.methods.video.follow.state import FrameState
from gpuseg.methods.video.follow.tracks import Tracks


def to_arrays(state: FrameState) -> dict[str, np.ndarray]:
    pyramid, shot, basins, identities = (part.result() for part in state.parts)
    numbers = [state.kind, shot.scale, shot.unchecked, identities.last_id, identities.background]
    return {
        "numbers": np.array(json.dumps(numbers)),
        **{f"thumbnail {level}": on_host(thumbnail) for level, thumbnail in enumerate(pyramid.thumbnails)},
        "ranges": shot.ranges,
        "basins": on_host(basins),
        "ids": identities.ids,
        "colours": identities.colours,
        **{f"track {name}": column for name, column in identities.tracks._asdict().items()},
    }


def from_arrays(arrays: Mapping[str, np.ndarray]) -> FrameState:
    kind, scale, unchecked, last_id, background = json.loads(str(arrays["numbers"]))
    thumbnails = [arrays[name] for name in arrays if name.startswith("thumbnail ")]
    tracks = Tracks(*(arrays[f"track {name}"] for name in Tracks._fields))
    state = FrameState(kind)
    state.pyramid.set_result(Pyramid(thumbnails, thumbnails[-1]))
    state.shot.set_result(Shot(arrays["ranges"], scale, unchecked))
    state.basins.set_result(arrays["basins"])
    state.identities.set_result(Identities(arrays["ids"], arrays["colours"], tracks, last_id, background))
    return state
