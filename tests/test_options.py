"""One declaration gives an option's keyword, its flag, its documentation and its record."""

import dataclasses
import inspect
import re

import pytest

import cle_fft
from cle_fft import batch, options
from cle_fft._cli import main
from cle_fft._model.kinds import Number

COMMANDS = [options.RestoreOptions, options.DeconvolveOptions, options.ConvolveOptions]


@pytest.mark.parametrize("declared", COMMANDS)
def test_each_option_is_a_documented_keyword_and_a_flag(declared, capsys):
    function = getattr(batch, declared.command)
    with pytest.raises(SystemExit):
        main([declared.command, "--help"])
    flags, keywords = capsys.readouterr().out, inspect.signature(function).parameters
    for name, option in declared.declared().items():
        assert keywords[name].default == option.default
        assert re.search(rf"^{name}\b", function.__doc__, re.M)
        assert re.search(rf"--{name.replace('_', '-')}\b", flags)


def test_the_calls_have_the_batchs_options_but_those_of_files():
    for name in ("restore", "deconvolve"):
        ours, theirs = (
            inspect.signature(getattr(one, name)).parameters for one in (cle_fft, batch)
        )
        assert theirs.keys() - ours.keys() == {"inputs", "listener", *options.Files.declared()}


def test_a_new_option_is_recorded_only_where_it_is_set():
    @dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
    class More(options.RestoreOptions):
        group = "more"
        strength: float = options.option(Number(), "how strong", 2.0, recorded="if set")

    assert More().record() == options.RestoreOptions().record()
    assert More(strength=3).record()["strength"] == 3
    with pytest.raises(ValueError, match="strength must be finite and above zero"):
        More(strength=-1)


def test_checked_values_pass_again():
    first = options.RestoreOptions(pinhole="50 µm", mode="Confocal", gain=[2, None], memory="1GiB")
    assert vars(dataclasses.replace(first)) == vars(first)
