"""Built-in methods in front of `encode` and `encode_list`, so that a short text needs no Python frame."""

from bytemill import _kernels


def add_shortcuts(owner: type, slot: str) -> None:
    """Puts the built-in methods in `owner`, whose instances keep their encoder, or None, in `slot`."""
    for name, make in ("encode", _kernels.encode_shortcut), ("encode_list", _kernels.encode_list_shortcut):
        method = getattr(owner, name)
        keywords = ", ".join(f"{keyword}={value!r}" for keyword, value in method.__kwdefaults__.items())
        # This is how a built-in method tells `help` and `inspect` its signature.
        doc = f"{name}($self, /, text, *, {keywords})\n--\n\n{method.__doc__ or ''}"
        setattr(owner, name, make(method, getattr(owner, slot), doc))
