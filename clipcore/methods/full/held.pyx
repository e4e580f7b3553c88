"""The sample while the stream adds to it."""

import numpy as np

from clipcore.methods.columns import Entries
from clipcore.methods.full.sample import Sample

cimport cython
from libc.string cimport memcpy

from clipcore._core.loop cimport require_finite
from clipcore._core.memory cimport data
from clipcore._core.rows cimport weight
from clipcore.methods.full.family cimport STEP

cdef enum:  # what is held of a row, beside its cells and scores
    TARGET, WEIGHT, OFFSET, POSITION, CLUSTER, TIME, CHANCE, ODDS, SCALE
FIELDS = "targets weights offsets positions clusters times chances odds scales".split()
cdef Py_ssize_t ENTRY_GROWTH = 4


@cython.final
cdef class Held:
    """A copy of a sample, with `room` for more rows. It is only ever appended to."""

    def __cinit__(self, sample, Py_ssize_t room):
        cdef Py_ssize_t n = len(sample)
        self.n, self.room = n, max(room, n + 1)
        self.d, self.n_scores = sample.rows.shape[1], sample.scores.shape[1]
        self.row_array = np.empty((self.room, self.d))
        self.field_array = np.empty((len(FIELDS), self.room))
        self.score_array = np.empty((self.room, self.n_scores))
        self.start_array = np.empty(self.room + 1, np.int64)
        self.row_array[:n], self.score_array[:n] = sample.rows, sample.scores
        for field, name in zip(self.field_array, FIELDS):
            field[:n] = getattr(sample, name)
        self.start_array[:n + 1] = sample.entries.starts
        self.rows, self.fields = data(self.row_array), data(self.field_array)
        self.scores, self.starts = data(self.score_array), <int64_t*>data(self.start_array)
        self.column_array, self.value_array = sample.entries.columns, sample.entries.values
        self.entry_room = self.starts[n]  # so the first entry to come makes a copy

    cdef int add(self, const Tile* tile, Py_ssize_t i, const Extras* extras, Py_ssize_t source,
                 double time) except -1 nogil:
        """Hold the tile's row i, which is row `source` of the call, as an exact one."""
        cdef double* fields = self.fields + self.n
        cdef Py_ssize_t k, first, count = 0, used = self.starts[self.n]
        require_finite(tile.values + i * tile.stride, self.d)
        memcpy(self.rows + self.n * self.d, tile.values + i * tile.stride, self.d * sizeof(double))
        fields[TARGET * self.room], fields[WEIGHT * self.room] = tile.targets[i], weight(tile, i)
        fields[OFFSET * self.room] = 0 if extras.offsets == NULL else extras.offsets[source]
        fields[POSITION * self.room] = (
            extras.first_position + source if extras.positions == NULL else extras.positions[source]
        )
        fields[CLUSTER * self.room] = cluster_of(extras, source)
        fields[TIME * self.room] = time
        fields[CHANCE * self.room] = fields[ODDS * self.room] = fields[SCALE * self.room] = 1
        for k in range(self.n_scores):
            self.scores[self.n * self.n_scores + k] = 0
        if extras.starts != NULL:
            first, count = extras.starts[source], extras.starts[source + 1] - extras.starts[source]
            if used + count > self.entry_room:
                with gil:
                    self.grow(used, count)
            for k in range(count):
                self.columns[used + k] = extras.columns[first + k]
                self.values[used + k] = extras.values[first + k]
        self.n += 1
        self.starts[self.n] = used + count
        return 0

    cdef void note_folded(self, double chance, double odds, const Points* at,
                          Py_ssize_t i) noexcept nogil:
        """The last row is in the summary too, expanded at point i."""
        cdef Py_ssize_t k, last = self.n - 1
        cdef double* fields = self.fields + last
        fields[CHANCE * self.room], fields[ODDS * self.room] = chance, odds
        fields[SCALE * self.room] = at.scales[i]
        for k in range(self.n_scores):
            self.scores[last * self.n_scores + k] = at.scores[k * STEP + i]

    cdef int grow(self, Py_ssize_t used, Py_ssize_t more) except -1:
        cdef Py_ssize_t size = ENTRY_GROWTH * (used + more)
        columns, values = np.empty(size, np.int32), np.empty(size)
        columns[:used], values[:used] = self.column_array[:used], self.value_array[:used]
        self.column_array, self.value_array, self.entry_room = columns, values, len(values)
        self.columns, self.values = <int32_t*>data(columns), data(values)
        return 0

    def sample(self):
        """A view, which later rows don't change."""
        cdef Py_ssize_t n = self.n, used = self.starts[n]
        entries = Entries(self.start_array[:n + 1], self.column_array[:used],
                          self.value_array[:used])
        fields = dict(zip(FIELDS, self.field_array[:, :n]))
        return Sample(self.row_array[:n], entries, scores=self.score_array[:n], **fields)


def hash_clusters(const int64_t[::1] clusters not None):
    """Return the key that a sample stores for each of these clusters."""
    cdef Py_ssize_t i
    cdef Extras extras
    cdef double[::1] keys = np.empty(len(clusters))
    for i in range(len(clusters)):
        extras.clusters = &clusters[i]
        keys[i] = cluster_of(&extras, 0)
    return keys.base
