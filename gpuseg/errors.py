"""What gpuseg raises and warns about."""


class InputError(ValueError):
    """The picture, file or option is at fault, so trying again will not help."""


class BackendError(RuntimeError):
    """The GPU was asked for and cannot do the work."""


class BackendWarning(RuntimeWarning):
    """A GPU is present, but the CPU did the work."""
