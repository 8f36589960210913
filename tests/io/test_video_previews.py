"""The encoder of video previews."""

from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

from gpuseg.io.video.previews import for_encoder, preview_writer


def test_a_failure_leaves_no_frame_in_the_encoder(tmp_path):
    """Freeing an encoder that is still at work can hang the process."""
    picture = for_encoder(np.zeros((48, 64, 3), np.uint8))
    with pytest.raises(KeyError), preview_writer(tmp_path / "preview.mp4") as write:
        for number in range(3):
            write(
                SimpleNamespace(time=Fraction(number, 25), duration=Fraction(1, 25), pixel_aspect=Fraction(1)), picture
            )
        raise KeyError
    with pytest.raises(EOFError):
        write.__self__._stream.codec_context.encode(None)
