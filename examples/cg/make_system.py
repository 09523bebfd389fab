#!/usr/bin/env python3
"""Writes a banded, positive definite matrix in CSR form and a right-hand side into the working folder.

Usage: make_system.py [ROWS [DIAGONAL]]. The nearer the diagonal is to 6, the more iterations it takes.
"""

import sys

import numpy as np

rows = int(sys.argv[1]) if len(sys.argv) > 1 else 65536
diagonal = float(sys.argv[2]) if len(sys.argv) > 2 else 6.3
offsets = np.array([-1000, -30, -1, 0, 1, 30, 1000], dtype=np.int32)
columns = np.arange(rows, dtype=np.int32)[:, None] + offsets
inside = (columns >= 0) & (columns < rows)
np.save("starts.npy", np.concatenate([[0], inside.sum(axis=1).cumsum()]).astype(np.int32))
np.save("columns.npy", columns[inside])
np.save("values.npy", np.broadcast_to(np.where(offsets == 0, diagonal, -1.0), columns.shape)[inside])
np.save("b.npy", np.random.default_rng(1).standard_normal(rows))
