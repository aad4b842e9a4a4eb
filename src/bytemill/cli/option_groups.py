"""Options that several commands share, declared once as the fields of a dataclass.

typer reads a command's options from its signature. A command takes a whole group as one parameter, as in
`def count(..., reading: ReadingOptions)`, and typer is shown the group's fields in that parameter's place.
"""

import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any


def with_groups_spread(command: Callable[..., None]) -> Callable[..., None]:
    """Returns the command as a function that takes each field of its groups as a parameter."""
    spread: list[inspect.Parameter] = []
    groups: dict[str, Any] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(group := parameter.annotation, type) and is_dataclass(group):
            groups[name] = group
            spread += inspect.signature(group).parameters.values()
        else:
            spread.append(parameter)

    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        command(**values)

    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in spread}
    vars(run)["__signature__"] = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in spread])
    return run
