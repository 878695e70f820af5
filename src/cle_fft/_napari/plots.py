"""The live estimate and the stopping curve."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QImage, QPainter, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

_MARGIN = 6


class EstimateView(QWidget):
    """A plane of the estimate, while a run lasts."""

    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(180)
        self.setToolTip("The middle of the stack or tile that is being restored")
        self.plane: np.ndarray | None = None
        self.hide()

    def show_plane(self, plane: np.ndarray | None) -> None:
        if plane is not self.plane:
            self.plane = plane
            self.setVisible(plane is not None)
            self.update()

    def paintEvent(self, _event: Any) -> None:
        if self.plane is None:
            return
        low, high = np.percentile(self.plane, [0.1, 99.9])
        grey = np.uint8(255 * np.clip((self.plane - low) / ((high - low) or 1), 0, 1))
        height, width = self.plane.shape
        image = QImage(grey.tobytes(), width, height, width, QImage.Format.Format_Grayscale8).copy()
        # It fills the widget and is cut off, never shrunk.
        zoom = max(min(self.width() / width, self.height() / height), 1)
        target = QRectF(0, 0, zoom * width, zoom * height)
        target.moveCenter(QRectF(self.rect()).center())
        with QPainter(self) as painter:
            painter.drawImage(target, image)


class CurvePlot(QWidget):
    """What the stopping rule follows, over the iterations."""

    def __init__(self, caption: str, tooltip: str) -> None:
        super().__init__()
        self.setFixedHeight(70)
        self.setToolTip(tooltip)
        self._caption = caption
        self.history: Sequence[float] = ()
        self.hide()

    def show_history(self, history: Sequence[float]) -> None:
        self.history = history
        self.setVisible(len(history) > 1)
        self.update()

    def paintEvent(self, _event: Any) -> None:
        if len(self.history) < 2:
            return
        logs = np.log(np.maximum(self.history, 1e-30))
        area = QRectF(self.rect()).adjusted(_MARGIN, _MARGIN, -_MARGIN, -_MARGIN)
        xs = np.linspace(area.left(), area.right(), len(logs))
        ys = area.bottom() - area.height() * (logs - logs.min()) / (np.ptp(logs) or 1)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(self.palette().text().color(), 1.5))
            painter.drawPolyline(QPolygonF([QPointF(x, y) for x, y in zip(xs, ys, strict=True)]))
            painter.drawText(
                area, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignTop, self._caption
            )
