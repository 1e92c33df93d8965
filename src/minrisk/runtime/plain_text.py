"""Preparation of user-supplied labels and names for display."""


def truncate_label(label: object, max_length: int) -> str:
    """Return `label` as at most `max_length` printable characters.

    Other characters become spaces, so that a bidirectional override cannot reorder the surrounding text.
    """
    text = "".join(character if character.isprintable() else " " for character in str(label))
    return text if len(text) <= max_length else text[: max_length - 1] + "…"
