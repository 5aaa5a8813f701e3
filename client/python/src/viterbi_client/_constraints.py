"""The `constraints` option: {step or range of steps: state or states}."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from . import proto
from ._errors import invalid

# Keys are steps or ranges of steps. A state is an index, a name or a label.
Constraints = Mapping[Any, int | str | Iterable[int | str]]


def read_constraints(constraints: Constraints | None, integers: Any) -> list[proto.Constraint]:
    if constraints is None:
        return []
    if not hasattr(constraints, "items"):
        raise invalid("constraints must be a dict such as {5: [0, 2], range(10, 20): 'Sunny'}")
    return [_read(steps, states, integers) for steps, states in constraints.items()]


def _read(steps: Any, states: Any, integers: Any) -> proto.Constraint:
    constraint = proto.Constraint(integers=integers)
    try:
        if not isinstance(steps, range):
            steps = range(operator.index(steps), operator.index(steps) + 1)
        if steps.step != 1:
            raise ValueError("a range must hold consecutive steps")
        constraint.first_step, constraint.end_step = steps.start, steps.stop
        for state in states if np.iterable(states) and not isinstance(states, str) else [states]:
            if isinstance(state, str):
                constraint.names.append(state)
            elif isinstance(state, bool | np.bool_):
                raise TypeError("list the allowed states, not a mask")
            else:
                constraint.states.append(operator.index(state))
    except (TypeError, ValueError) as cause:
        raise invalid(
            f"the constraint at {steps!r} must map a step or a range to state indices or names: "
            f"{cause}"
        ) from None
    return constraint


def constraints_size(constraints: Iterable[proto.Constraint]) -> int:
    return sum(constraint.ByteSize() + 6 for constraint in constraints)
