"""Interrupt a fit from its callback, as Ctrl-C would."""

import pytest


def interrupt(run):
    """A callback that interrupts at the first record after any update."""
    if run.steps:
        raise KeyboardInterrupt


def interrupted(model, *data, callback=interrupt, **options):
    """`model`, as it is left by a `fit` that its callback interrupts."""
    with pytest.raises(KeyboardInterrupt):
        model.fit(*data, callback=callback, **options)
    return model
