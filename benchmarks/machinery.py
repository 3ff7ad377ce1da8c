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

ALTERNATIVES = Path(__file__).parent / "alternatives"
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


def run(*command, cpu, folder):
    caches = {"NUMBA_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
    target = {} if cpu == "native" else {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": ""}
    options = {"env": os.environ | caches | target, "cwd": folder, "stdout": subprocess.PIPE}
    return json.loads(subprocess.run([sys.executable, *command], check=True, **options).stdout)


def copy_package(variant, folder):
    source = Path(pymc_gibbsprior.__file__).parent
    if variant == "installed":
        build = ["build", "--quiet", "--wheel", "--no-isolation", "--outdir", folder]
        with tempfile.TemporaryDirectory() as other:
            ignored = shutil.ignore_patterns(".*", "build")
            project = shutil.copytree(source.parent, Path(other, "project"), ignore=ignored)
            subprocess.run([sys.executable, "-m", *build, project], check=True)
        shutil.unpack_archive(next(Path(folder).glob("*.whl")), folder, "zip")
        return
    copy = Path(folder, source.name)
    shutil.copytree(source, copy, ignore=shutil.ignore_patterns("prebuilt"))
    compiler = copy / "_kernels" / "compiler"
    if variant == "by_value":
        shutil.copy(ALTERNATIVES / "by_value.py", compiler / "reference.py")
    if variant == "undeferred":
        plain = "from numba.core.compiler import Compiler\n"
        plain += "EntryCompiler = InlineCompiler = InnerCompiler = Compiler"
        (compiler / "deferred.py").write_text(plain)


def fits(variants, cpus):
    for cpu in cpus:
        for variant in variants:
            with tempfile.TemporaryDirectory() as folder:
                copy_package(variant, folder)
                first, later = (run("-c", FIT, variant, cpu=cpu, folder=folder) for _ in range(2))
            later["later_s"] = later.pop("first_draw_s")
            yield {"cpu": cpu, "variant": variant} | first | later


def loops(cpus):
    for cpu in cpus:
        for n in (256, 10_016):
            with tempfile.TemporaryDirectory() as folder:
                times = run(ALTERNATIVES / "loops.py", str(n), cpu=cpu, folder=folder)
            yield {"cpu": cpu, "rows": n} | times


if __name__ == "__main__":
    variants = ["installed", "source", "pymc-bart", "by_value", "undeferred"]
    options = arguments(__doc__, variants=variants, cpus=["native", "haswell"])
    report(loops(options.cpus), "cpu", "rows")
    report(fits(options.variants, options.cpus), "cpu", "variant")
