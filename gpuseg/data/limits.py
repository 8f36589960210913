"""The largest input that gpuseg takes."""

from gpuseg.errors import InputError

MAX_PIXELS = 1_400_000_000  # the three edges of each voxel must be numbered in 32 bits
MAX_CHANNELS = 1024


def check_size(pixels: int, channels: int) -> None:
    if pixels > MAX_PIXELS:
        raise InputError(f"the picture has {pixels:,} pixels, and the limit is {MAX_PIXELS:,}")
    if channels > MAX_CHANNELS:
        raise InputError(f"the picture has {channels:,} channels, and the limit is {MAX_CHANNELS:,}")
