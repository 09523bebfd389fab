from collections.abc import Sequence
from typing import Any, Protocol, SupportsIndex

from numpy.typing import NDArray

_Sizes = Sequence[SupportsIndex] | SupportsIndex

class Error(RuntimeError):
    status: int

class Use: ...

class LocalMemory:
    def __init__(self, size: int) -> None: ...
    @property
    def size(self) -> int: ...

class Kernel:
    def __init__(self, runtime: Runtime, source: str, name: str, options: str, /) -> None: ...
    def __call__(
        self,
        global_size: _Sizes,
        local_size: _Sizes | None,
        *args: object,
        global_offset: _Sizes | None = None,
        split: int | None = None,
    ) -> None: ...

class Runtime:
    def __init__(self, options: object, /) -> None: ...
    def wait(self) -> None: ...
    def fetch(self, array: NDArray[Any]) -> None: ...
    def edit(self, array: NDArray[Any]) -> None: ...
    def finish(self) -> None: ...
    def _close(self) -> None: ...
    def _note_interrupt(self) -> None: ...
    def _summary(self, as_json: bool, /) -> str: ...
    def _multiply(self, m: int, n: int, k: int, a: NDArray[Any], b: NDArray[Any], c: NDArray[Any], /) -> None: ...
    def _solve(self, order: int, a: NDArray[Any], b: NDArray[Any], x: NDArray[Any], /) -> None: ...

def version() -> str: ...
def best_device() -> tuple[int, str]: ...

class _Declare(Protocol):
    def __call__(
        self,
        array: NDArray[Any],
        *,
        slice: int = 0,
        group_slice: int = 0,
        halo: int = 0,
        wrap: bool = False,
        rows: NDArray[Any] | None = None,
    ) -> Use: ...

read: _Declare
write: _Declare
update: _Declare
sum: _Declare
min: _Declare
max: _Declare
