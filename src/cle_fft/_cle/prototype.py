"""The adapter for pyclesperanto-prototype, whose queue and arrays are pyopencl's."""

import functools
import importlib
import inspect
import sys
from types import ModuleType
from typing import Any

import pyopencl as cl
import pyopencl.array as cl_array
from wrapt import wrap_function_wrapper

from cle_fft._cle.operations import CATEGORIES, Image
from cle_fft._device import libraries
from cle_fft._device.cpu_name import name_unknown_cpu
from cle_fft._device.hardware import NO_DEVICE

NAME = "pyclesperanto_prototype"


class Prototype:
    """Where the prototype is installed, cle-fft runs on its queue and returns its arrays."""

    @functools.cached_property
    def _cle(self) -> ModuleType:
        return importlib.import_module(NAME)

    @property
    def array_type(self) -> type[cl_array.Array]:
        return self._cle._tier0._pycl.OCLArray

    def queue(self) -> cl.CommandQueue:
        core = self._cle._tier0
        backend = core._backends.Backend.get_instance().get()
        if not isinstance(backend, core._opencl_backend.OpenCLBackend):
            raise RuntimeError(
                "cle is using its CuPy back end, and cle-fft runs on OpenCL. Start again and pass "
                "cle.select_device() a name from cle.available_device_names() that is not CuPy's."
            )
        try:
            return self._cle.get_device().queue
        except (cl.Error, IndexError) as error:
            raise RuntimeError(NO_DEVICE) from error

    def select(self, device: cl.Device) -> None:
        # Its own choice by name cannot tell two equal cards apart.
        self._cle.select_device(score_key=lambda candidate: candidate == device)


def bypass() -> None:
    """Spare a process that returns no arrays the import of the prototype, if that is still due."""
    if isinstance(libraries.owner, Prototype) and NAME not in sys.modules:
        libraries.owner = libraries.OwnQueue()


def has_started() -> bool:
    devices = sys.modules.get(f"{NAME}._tier0._device")
    return devices is not None and devices._current_device._instance is not None


def attach(cle: ModuleType) -> None:
    """Have `plugin_function` mark the operations as the prototype's own, and add them to it.

    Its wrapper is left off. That would push each `Image` argument as float32, which drops imaginary
    parts and leaves a NumPy destination unfilled.
    """
    for operation, categories in CATEGORIES.items():
        # It recognises its `Image` by identity, in a signature that it does not unwrap.
        function = inspect.unwrap(operation)
        operation.__annotations__ = function.__annotations__ = {
            name: cle._tier0.Image if kind is Image else kind
            for name, kind in function.__annotations__.items()
        }
        vars(operation)["__signature__"] = inspect.signature(operation)
        cle._tier0.plugin_function(operation, categories=list(categories))
        setattr(cle, operation.__name__, operation)
    cle.operations._all = None
    _name_unknown_cpus(cle._tier0._device)


def _name_unknown_cpus(devices: ModuleType) -> None:
    """Its own kernels may run before any of ours, on the PoCL that we have brought along."""

    def on_new_device(init: Any, instance: Any, arguments: Any, options: Any) -> None:
        init(*arguments, **options)
        name_unknown_cpu(instance.device)

    wrap_function_wrapper(devices, "Device.__init__", on_new_device)
    if current := devices._current_device._instance:
        name_unknown_cpu(current.device)
