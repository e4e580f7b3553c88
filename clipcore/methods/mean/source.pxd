from libc.math cimport floor

from clipcore._core.rows cimport Rows, Tile


cdef inline Py_ssize_t source_row(Rows rows, const Tile* tile, Py_ssize_t i) noexcept nogil:
    """The index, in this call's X, of a row of the tile."""
    if rows.n_queued:
        return rows.queue[rows.n_taken - tile.n + i]
    return rows.position - tile.n + i


cdef inline int require_whole(double count) except -1:
    if count != floor(count):
        raise ValueError(f"a mean's frequency weights must be whole numbers, got {count}")
    return 0
