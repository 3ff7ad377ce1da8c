"""A base for what a chain remembers from draw to draw."""

import numpy as np


class Memory:
    """Numbers and arrays that compare by value, as PyMC compares the parts of a step's state."""

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return False
        theirs = vars(other)
        return all(np.array_equal(value, theirs[name]) for name, value in vars(self).items())
