"""What gpuseg raises and warns about."""


class InputError(ValueError):
    """The picture, file or option is at fault, so trying again will not help."""


class BackendError(RuntimeError):
    """The GPU was asked for and cannot do the work."""


class AlignmentWarning(UserWarning):
    """A mask, markers or the like lay on another grid than the picture, and was brought onto it."""


class BackendWarning(RuntimeWarning):
    """A GPU is present, but the CPU did the work."""
