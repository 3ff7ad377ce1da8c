"""Compile the default learner's kernels while the wheel is built, so that a first fit need not.

The result is a cache. Under another processor, Python or Numba it is passed over, and so is a
failure here: the kernels are then compiled at their first use.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PREBUILT = "pymc_gibbsprior/_kernels/prebuilt"
FITS = """
import numpy as np, pymc as pm, pymc_gibbsprior as pgp
X = np.random.default_rng(0).random((40, 3))
for path in ("auto", "general"):
    with pm.Model():
        pm.Bernoulli("y", logit_p=pgp.GibbsBART("mu", X), observed=X[:, 0] > 0.5)
        idata = pm.sample(20, tune=20, chains=1, quiet=True, pgbart_gibbs={"path": path})
with pm.Model():
    pgp.TransformedNormal("y", pgp.GibbsBART("mu", X), observed=np.maximum(X[:, 0], 0.3))
    idata = pm.sample(20, tune=20, chains=1, quiet=True)
pgp.predict(idata, X)
pgp.inclusion(idata)
"""


class CompileKernels(BuildHookInterface):
    """It writes nothing to the checkout, which may be read-only."""

    def initialize(self, version, build_data):
        self._scratch = tempfile.TemporaryDirectory()
        folder = self._scratch.name
        settings = {"PYTENSOR_FLAGS": f"mode=FAST_COMPILE,base_compiledir='{folder}/graphs'"}
        if version != "editable":  # an editable install finds them in its usual cache
            settings["NUMBA_CACHE_DIR"] = f"{folder}/kernels"
        subprocess.run([sys.executable, "-B", "-c", FITS], cwd=self.root, env=os.environ | settings)
        for path in Path(folder, "kernels").glob("compiler_*/*.nbc"):
            build_data["force_include"][str(path)] = f"{PREBUILT}/{path.name}"

    def finalize(self, version, build_data, artifact_path):
        self._scratch.cleanup()
