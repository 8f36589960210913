"""Find the clips under a folder: video files, animations, and folders of frames."""

import os
import warnings
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from gpuseg.io import buckets
from gpuseg.io.images.formats import is_picture, is_picture_folder
from gpuseg.io.listing import files_in
from gpuseg.io.video.folders import natural_order
from gpuseg.io.video.kinds import is_clip_file, prepare_to_tell
from gpuseg.jobs.outputs.own_results import pictures_in
from gpuseg.jobs.plan import InputKind, Plan, walk


def frames_in(folder: Path, also_read: Collection[Path | str] = ()) -> list[Path]:
    """The still pictures that lie directly in `folder`, in order, less gpuseg's results and inputs such as a mask."""
    auxiliary = set(map(os.path.realpath, also_read))
    stills = (path for path in pictures_in(folder) if not path.is_dir() and not is_clip_file(path))
    return sorted((path for path in stills if os.path.realpath(path) not in auxiliary), key=natural_order)


def _find(root: Path, visited: set[str], plan: Plan) -> list[Path]:
    """A folder is one clip if it holds more frames than clips. A stray picture must not hide a folder's videos."""
    if not root.is_dir():
        return [root]
    if buckets.holds(root):
        prepare_to_tell(files_in(root))
    clips, frames = _sorted_out(root, visited, plan)
    folders = {root / above for folder in {*clips, *frames} for above in _and_above(folder.relative_to(root))}
    for folder in sorted(folders, key=lambda folder: -len(folder.parts)):
        inside = clips.pop(folder, [])
        names = {clip.stem for clip in inside} | {clip.name for clip in inside}
        besides_posters = [frame for frame in frames[folder] if frame.stem not in names]
        if len(besides_posters) > len(inside):
            if inside:
                hidden = f"{min(inside)}" + f" and {len(inside) - 1:,} more" * (len(inside) > 1)
                warnings.warn(f"{folder} is one clip of frames, so {hidden} must be named to count", stacklevel=1)
            inside = [folder]
        else:
            plan.passed_over += len(frames[folder])
        clips[folder if folder == root else folder.parent] += inside
    return sorted(clips[root])


def _sorted_out(
    root: Path, visited: set[str], plan: Plan
) -> tuple[defaultdict[Path, list[Path]], defaultdict[Path, list[Path]]]:
    """The clip files and the still pictures under `root`, by their folders."""
    clips = defaultdict[Path, list[Path]](list)
    frames = defaultdict[Path, list[Path]](list)
    # What is passed over within one argument may be named as the next, so each gets its own record of visits.
    for path in walk(root, set(visited), plan, lambda file: is_picture(file) or is_clip_file(file)):
        is_folder = os.path.isdir(path)  # noqa: PTH112, which unlike the method never raises
        if is_folder and is_picture_folder(path):
            plan.passed_over += 1
        elif is_folder or is_clip_file(path):  # the job reports a folder that it cannot read
            clips[path.parent].append(path)
        elif os.path.realpath(path) not in plan.others:
            frames[path.parent].append(path)
    return clips, frames


def _and_above(relative: Path) -> list[Path]:
    return [relative, *relative.parents]


CLIPS = InputKind("clip", _find, lambda name, clip: name if clip.is_dir() else name.with_suffix(""))
