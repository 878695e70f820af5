"""The widgets from which the Assistant takes its operations."""

from magicgui import magic_factory

from cle_fft import assistant

convolve = magic_factory(assistant.convolve)
restore = magic_factory(assistant.restore)
richardson_lucy = magic_factory(assistant.richardson_lucy, background={"max": 1e9})
richardson_lucy_gaussian = magic_factory(
    assistant.richardson_lucy_gaussian, background={"max": 1e9}
)
power_spectrum = magic_factory(assistant.power_spectrum)
band_pass = magic_factory(assistant.band_pass)
gaussian_band_pass = magic_factory(assistant.gaussian_band_pass)
match_template = magic_factory(assistant.match_template)
align = magic_factory(assistant.align)
