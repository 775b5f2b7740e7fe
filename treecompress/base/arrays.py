"""Names for array types. Shapes are given where each is used."""

from typing import Any

from numpy.typing import NDArray

Floats = NDArray[Any]
Ints = NDArray[Any]
Flags = NDArray[Any]
#: A ``scipy.sparse.csr_array``.
Sparse = Any
