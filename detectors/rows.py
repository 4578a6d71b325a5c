"""A table of NumPy columns whose rows are handed out and taken back."""

import numpy as np


class Rows:
    """`table["name"]` is a column. It is replaced when the table grows, so do not keep it across `add`."""

    def __init__(self, **columns: tuple[object, tuple[int, ...]] | object) -> None:
        self._columns: dict[str, np.ndarray] = {}
        for name, spec in {"used": bool, **columns}.items():
            dtype, shape = spec if isinstance(spec, tuple) else (spec, ())
            self._columns[name] = np.zeros((0, *shape), dtype)
        self._free: list[int] = []

    def __getitem__(self, name: str) -> np.ndarray:
        return self._columns[name]

    def __len__(self) -> int:
        return len(self["used"]) - len(self._free)

    def add(self, **values: object) -> int:
        if not self._free:
            size = len(self["used"])
            extra = max(size // 2, 16)
            for name, column in self._columns.items():
                self._columns[name] = np.concatenate(
                    [column, np.zeros((extra, *column.shape[1:]), column.dtype)]
                )
            self._free = list(range(size + extra - 1, size - 1, -1))
        row = self._free.pop()
        for name, value in {"used": True, **values}.items():
            self[name][row] = value
        return row

    def remove(self, row: int) -> None:
        for column in self._columns.values():
            column[row] = np.zeros((), column.dtype)
        self._free.append(row)
