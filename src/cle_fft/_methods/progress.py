"""The bar that counts iterations for a caller in Python."""

from typing import Any


def progress_bar(description: str, total: int | None, *, shown: bool) -> Any:
    if shown:
        from tqdm.auto import tqdm  # It draws a widget in notebooks.
    else:
        from tqdm import tqdm
    return tqdm(total=total, desc=description, disable=not shown)
