import logging

import matplotlib as mpl
from hypothesis import settings

mpl.use("Agg")
logging.getLogger("numba").setLevel(logging.WARNING)
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")
