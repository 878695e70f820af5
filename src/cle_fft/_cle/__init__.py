"""The cle operations, and adapters for pyclesperanto-prototype and for its successor.

Each cle gets the operations once the program has imported it, before or after this package. Neither
is imported here, since that takes long, and the successor starts OpenCL as it loads.
"""

import importlib.util

from wrapt import register_post_import_hook

from cle_fft._cle import prototype, successor
from cle_fft._device import forking, libraries

if importlib.util.find_spec(prototype.NAME):
    libraries.owner = prototype.Prototype()
    forking.watch(prototype.has_started)
    register_post_import_hook(prototype.attach, prototype.NAME)
register_post_import_hook(successor.attach, successor.NAME)
