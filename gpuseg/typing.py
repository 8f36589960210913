"""The types of the public functions' options and results, for type checkers.

A variable that holds an option needs its alias, as in `backend: gpuseg.typing.BackendName = "cpu"`.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, Protocol, TypeAlias, TypeVar, cast, overload

if TYPE_CHECKING:  # the command line starts without NumPy
    import numpy as np
    from numpy.typing import NDArray

BackendName = Literal["auto", "cpu", "cuda"]
RuleName = Literal["psis", "srm"]
Order = Literal["auto", "difference", "gradient"]
Criterion = Literal["contour", "ward", "kl", "bhattacharyya"]
Model = Literal["iid", "markov"]
ColorSpace = Literal["ycbcr", "native"]
Style = Literal["mean", "random", "image"]

Labels: TypeAlias = "NDArray[np.int32]"
Table: TypeAlias = "dict[str, NDArray[Any]]"

_All = ParamSpec("_All")
_Rest = ParamSpec("_Rest")
_Result = TypeVar("_Result", covariant=True)


class DeviceArray(Protocol):
    """An array of a library that can hold it on a GPU, such as CuPy or PyTorch."""

    @property
    def __cuda_array_interface__(self) -> Any: ...


class DeviceAware(Protocol[_All, _Result]):
    """A function whose result has its declared type, unless its first argument may be on a GPU."""

    __name__: str

    @overload
    def __call__(
        self: "DeviceAware[Concatenate[Any, _Rest], Any]",
        first: DeviceArray | Iterator[DeviceArray] | Sequence[DeviceArray],
        /,
        *args: _Rest.args,
        **kwargs: _Rest.kwargs,
    ) -> Any: ...

    @overload
    def __call__(self, *args: _All.args, **kwargs: _All.kwargs) -> _Result: ...


def device_aware(function: Callable[_All, _Result]) -> DeviceAware[_All, _Result]:
    """Tell type checkers that device input gives CuPy arrays, not the declared NumPy ones. Nothing else changes."""
    return cast("DeviceAware[_All, _Result]", function)
