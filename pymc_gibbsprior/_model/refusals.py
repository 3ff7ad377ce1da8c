"""Refusing the methods that would treat a forest as a vector of numbers."""

from pymc.step_methods.compound import BlockedStep

from .private_api import ShowsModelSize, running_calls

_METHODS = {
    "pymc.tuning": "Optimisation, such as `pm.find_MAP`,",
    "pymc.variational": "Variational inference, such as `pm.fit`,",
    "pymc.smc": "Sequential Monte Carlo",
}


def refuse_other_methods(name: str) -> None:
    """Raise an error if anything but our step is preparing to move an ensemble's forest.

    PyMC asks for the start and the density of a variable without saying what for.
    """
    own_names = {name, f"{name}_forest", f"{name}_forest_cached__"}
    for call in running_calls():
        for package, method in _METHODS.items():
            if call.module.startswith(package):
                raise TypeError(
                    f"{method} cannot fit the ensemble {name!r}, whose trees or hinges are not "
                    "continuous parameters. Use `pm.sample`, which assigns it PGBARTGibbs."
                )
        step = call.argument("self") if call.function == "__init__" else None
        if isinstance(step, BlockedStep) and not isinstance(step, ShowsModelSize):
            taken = call.argument("vars")
            taken = taken if isinstance(taken, list | tuple) else [taken]
            if any(getattr(variable, "name", None) in own_names for variable in taken):
                raise TypeError(
                    f"{type(step).__name__} cannot sample the ensemble {name!r}. Give that step "
                    "only the other variables, and `pm.sample` will assign PGBARTGibbs to this one."
                )
