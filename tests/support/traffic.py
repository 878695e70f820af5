"""Counting what crosses between the host and the device."""

import numpy as np
import pyopencl as cl


class Traffic:
    """Records the size of every copy to or from the host, mapping and allocation."""

    def __init__(self, monkeypatch):
        self.copies, self.mappings, self.allocations = [], [], []
        copy, map_buffer, buffer_type = cl.enqueue_copy, cl.enqueue_map_buffer, cl.Buffer
        traffic = self

        def counted_copy(queue, target, source, **options):
            self.copies += [end.nbytes for end in (target, source) if isinstance(end, np.ndarray)]
            return copy(queue, target, source, **options)

        def counted_map(*arguments, **options):
            view, event = map_buffer(*arguments, **options)
            self.mappings.append(view.nbytes)
            return view, event

        class CountedBuffer(buffer_type):
            def __init__(self, context, flags, size=0, hostbuf=None):
                super().__init__(context, flags, size, hostbuf)
                traffic.allocations.append(self.size)
                if flags & cl.mem_flags.COPY_HOST_PTR:
                    traffic.copies.append(self.size)

        monkeypatch.setattr(cl, "enqueue_copy", counted_copy)
        monkeypatch.setattr(cl, "enqueue_map_buffer", counted_map)
        monkeypatch.setattr(cl, "Buffer", CountedBuffer)

    @property
    def bytes_crossed(self):
        return sum(self.copies + self.mappings)
