"""The PSFs that a command would take for a stack."""

from typing import NamedTuple

from cle_fft import notes, options, pipeline


class Choice(NamedTuple):
    stack: object
    kernels: list
    notes: list
    warnings: list


def choose(stack, command=options.DeconvolveOptions, **given):
    with notes.collecting() as told:
        (setup,) = pipeline.Pipeline(command(**given)).plan([stack]).setups
    remarks = [note for note in told if not note.is_warning and note.code != "psf_chosen"]
    return Choice(setup.stack, setup.kernels, remarks, [note for note in told if note.is_warning])
