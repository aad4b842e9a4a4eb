"""The names of the devices that can encode."""

import re

from bytemill.errors import Error, option


def card_number(device: str) -> int | None:
    """Returns the number of the GPU that a device's name stands for, or None for the processor."""
    named = re.fullmatch(r"cpu|(cuda)(?::([0-9]{1,4}))?", str(device))  # str, for a torch.device
    if not named:
        raise Error(f"{option('device')} must be cpu, cuda or cuda:N, not {device!r}")
    return int(named[2] or 0) if named[1] else None


def refuse_on_gpu(device: str, **options: object) -> None:
    """Raises an error if the device is a GPU, and one of these options is not None."""
    if card_number(device) is not None:
        for name, value in options.items():
            if value is not None:
                raise Error(f"{option(name)} works only on the processor: leave out {option('device')}")
