"""Stands in for `reference.py` in `machinery.py`: the state is passed as a plain named tuple."""

from numba.extending import intrinsic


@intrinsic
def refer(typing_context, target):
    def generate(context, builder, signature, arguments):
        context.nrt.incref(builder, target, arguments[0])
        return arguments[0]

    return target(target), generate


def Pinned(target):
    return target
