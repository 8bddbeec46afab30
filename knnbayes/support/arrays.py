"""Names for the array types in signatures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Record = dict[str, Any]
"""What is saved of an object: arrays, tuples of text, single values and further records, by their names in the file."""
