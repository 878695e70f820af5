"""Pages and pictures that tell whether to trust results."""

from cle_fft._report.calibration import write_calibration
from cle_fft._report.figure import write_picture
from cle_fft._report.page import write_page

__all__ = ["write_calibration", "write_page", "write_picture"]
