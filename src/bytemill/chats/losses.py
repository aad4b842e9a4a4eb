"""The kinds of things that a chat can lose on its way to ids, and what the user is told of them."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from bytemill.errors import Error, option

_OTHER_TEMPLATE = f"give a template that writes it with {option('chat_template')}"
# Each of these makes a record bad, unless the user allows it. The values say how to keep what would be lost.
KINDS = {
    "content": _OTHER_TEMPLATE,
    "system": _OTHER_TEMPLATE,
    "reasoning": _OTHER_TEMPLATE,
    "calls": _OTHER_TEMPLATE,
    "results": _OTHER_TEMPLATE,
    "tools": _OTHER_TEMPLATE,
    "documents": _OTHER_TEMPLATE,
    "names": _OTHER_TEMPLATE,
    "untrained": "put {% generation %} and {% endgeneration %} around it in the template",
    "media": "",
    "label": "",
    "weights": "",
}
# These two are meant, by the template and by the user. They are only counted and reported.
EARLIER_REASONING, UNANSWERED = "earlier_reasoning", "unanswered"


class Loss(NamedTuple):
    kind: str
    cause: str  # such as "the chat template leaves out the reasoning of message 2"
    remedy: str | None = None  # if it is not the usual one for this kind


def read_kinds(given: str | Iterable[str]) -> frozenset[str]:
    """Returns the kinds of loss that a user names, in a collection or with commas between them."""
    if not isinstance(given, Iterable):
        raise TypeError(f"allow_loss takes the names of kinds, such as ['reasoning'], not {given!r}")
    names = [given] if isinstance(given, str) else given
    kinds = frozenset(kind.strip() for name in names for kind in name.split(",")) - {""}
    if unknown := sorted(kinds - KINDS.keys()):
        raise Error(f"{option('allow_loss')} takes {', '.join(KINDS)}; not {unknown[0][:80]!r}")
    return kinds


def refuse_unless_allowed(losses: Iterable[Loss], allowed: Collection[str]) -> None:
    """Raises an `Error` that says what is lost and how to go on, if any of it makes the record bad."""
    bad = [loss for loss in losses if loss.kind in KINDS and loss.kind not in allowed]
    if not bad:
        return
    first_of_kind = {loss.kind: loss for loss in reversed(bad)}
    named = [loss for loss in bad if first_of_kind[loss.kind] is loss]
    remedies = [KINDS[loss.kind] if loss.remedy is None else loss.remedy for loss in named]
    kinds = ",".join(sorted({*allowed, *first_of_kind}))
    ways = [
        *dict.fromkeys(filter(None, remedies)),
        f"leave such records out with {option('on_error', 'skip')}",
        f"or accept the loss with {option('allow_loss', kinds)}",
    ]
    raise Error(f"{'; '.join(loss.cause for loss in named)}. To go on, {', '.join(ways)}")


def describe(kind: str, count: int) -> str:
    """Returns a sentence for the user on how much of one kind was lost."""
    plural = "" if count == 1 else "s"
    if kind == EARLIER_REASONING:
        return (
            f"the chat template drops the reasoning of {count:,} earlier turn{plural}; "
            f"{option('each_turn', True)} makes an example for each answer, with its reasoning"
        )
    if kind == UNANSWERED:
        return f"left out {count:,} message{plural} that no answer to train on follows"
    return f"lost {count:,} part{plural} of the kind {kind!r}, as {option('allow_loss')} allows"
