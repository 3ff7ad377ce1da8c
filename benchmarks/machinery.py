"""What the extensions of Numba in `_kernels/compiler` earn, and the CPU of a first use.

Each alternative is a copy of the package with one part replaced, compiled from empty caches.
"installed" is the package as a wheel holds it, if that was built on this machine.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from common import arguments, report

import pymc_gibbsprior

BY_VALUE = """
from numba.extending import intrinsic
@intrinsic
def refer(typing_context, target):
    def generate(context, builder, signature, arguments):
        context.nrt.incref(builder, target, arguments[0])
        return arguments[0]
    return target(target), generate
def Pinned(target):
    return target
"""
FIT = """
import json, sys, time
import numpy as np, pymc as pm
if sys.argv[1] == "pymc-bart":
    from pymc_bart import BART
    options = {"draws": 1, "tune": 0}
else:
    from pymc_gibbsprior import GibbsBART as BART
    options = {"draws": 20, "tune": 20, "pgbart_gibbs": {"sweeps": 50}}
rng, clock = np.random.default_rng(0), []
X = rng.random((250, 100))
y = 10 * X[:, :5].sum(1) + rng.standard_normal(250)
with pm.Model():
    pm.Normal("y", BART("mu", X, y), pm.HalfNormal("sigma", y.std()), observed=y)
    note = lambda **_: clock.append(time.process_time())
    pm.sample(chains=1, quiet=True, random_seed=0, callback=note, **options)
sweep = 1e6 * np.median(np.diff(clock)) / 50 if len(clock) > 1 else np.nan
print(json.dumps({"first_draw_s": clock[0], "sweep_us": sweep}))
"""


def run(variant, folder):
    caches = {"NUMBA_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
    command = [sys.executable, "-c", FIT, variant]
    return json.loads(subprocess.check_output(command, env=os.environ | caches, cwd=folder))


def copy_package(variant, folder):
    source = Path(pymc_gibbsprior.__file__).parent
    if variant == "installed":
        build = ["build", "--quiet", "--wheel", "--no-isolation", "--outdir", folder, source.parent]
        subprocess.run([sys.executable, "-m", *build], check=True)
        shutil.unpack_archive(next(Path(folder).glob("*.whl")), folder, "zip")
        return
    copy = Path(folder, source.name)
    shutil.copytree(source, copy, ignore=shutil.ignore_patterns("prebuilt"))
    compiler = copy / "_kernels" / "compiler"
    if variant == "by_value":
        (compiler / "reference.py").write_text(BY_VALUE)
    if variant == "undeferred":
        plain = "from numba.core.compiler import Compiler\n"
        plain += "EntryCompiler = InlineCompiler = InnerCompiler = Compiler"
        (compiler / "deferred.py").write_text(plain)


def measure(variant):
    with tempfile.TemporaryDirectory() as folder:
        copy_package(variant, folder)
        first, later = (run(variant, folder) for _ in range(2))
    later["later_s"] = later.pop("first_draw_s")
    return {"variant": variant} | first | later


if __name__ == "__main__":
    variants = ["installed", "source", "pymc-bart", "by_value", "undeferred"]
    report(map(measure, arguments(__doc__, variants=variants).variants), "variant")
