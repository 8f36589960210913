"""A frame's baton as plain arrays, from which another process can go on."""

import json
from collections.abc import Mapping

import numpy as np

from gpuseg.data.picture import on_host
from gpuseg.methods.video.follow.frame import Baton, Shot
from gpuseg.methods.video.follow.naming import Names
from gpuseg.methods.video.follow.optical_flow import Pyramid
from gpuseg.methods.video.follow.tracks import Tracks


def to_arrays(baton: Baton) -> dict[str, np.ndarray]:
    pyramid, shot, basins, names = (part.result() for part in baton.parts)
    numbers = [baton.kind, shot.scale, shot.unchecked, names.last_id, names.background]
    return {
        "numbers": np.array(json.dumps(numbers)),
        **{f"sketch {level}": on_host(sketch) for level, sketch in enumerate(pyramid.sketches)},
        "ranges": shot.ranges,
        "basins": on_host(basins),
        "ids": names.ids,
        "colours": names.colours,
        **{f"track {name}": column for name, column in names.tracks._asdict().items()},
    }


def from_arrays(arrays: Mapping[str, np.ndarray]) -> Baton:
    kind, scale, unchecked, last_id, background = json.loads(str(arrays["numbers"]))
    sketches = [arrays[name] for name in arrays if name.startswith("sketch ")]
    tracks = Tracks(*(arrays[f"track {name}"] for name in Tracks._fields))
    baton = Baton(kind)
    baton.pyramid.set_result(Pyramid(sketches, sketches[-1]))
    baton.shot.set_result(Shot(arrays["ranges"], scale, unchecked))
    baton.basins.set_result(arrays["basins"])
    baton.names.set_result(Names(arrays["ids"], arrays["colours"], tracks, last_id, background))
    return baton
