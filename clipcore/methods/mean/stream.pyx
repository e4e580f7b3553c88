"""The mean's pass over the rows: hold the long ones exactly, and fold the others into moments."""

import numpy as np

from clipcore.methods import level
from clipcore.methods.mean import scatter
from clipcore.methods.mean.solver import Solver
from clipcore.methods.mean.state import MeanState
from clipcore.oracles import Mean

cimport cython
from libc.math cimport exp, log
from libc.stdint cimport int64_t

from clipcore._core.loop cimport Learner, require_finite
from clipcore._core.memory cimport data
from clipcore._core.rows cimport Columns, Stretch, Tile, skip
from clipcore.methods.mean.folder cimport Folder
from clipcore.methods.mean.held cimport HeldRows
from clipcore.methods.mean.moments cimport Column, Moments, fit_cell
from clipcore.methods.mean.products cimport Products
from clipcore.methods.mean.ranking cimport greatest_shares
from clipcore.methods.mean.source cimport require_whole, source_row

cdef Py_ssize_t NARROW = 32  # up to this width, sparse rows are faster made dense
cdef Py_ssize_t BLOCK_CELLS = 1 << 16  # a block stays in the cache, in case it is read again,
cdef Py_ssize_t WIDE_BLOCK_ROWS = 256  # but the work on each column is shared by this many
cdef Py_ssize_t COLUMN_BLOCK_ROWS = 2048  # or by this many, for long reads down the columns
cdef Py_ssize_t FEWEST_COLUMN_ROWS = 16  # fewer are faster gathered into rows
cdef Py_ssize_t BLOCK_SHRINKAGE = 4  # after a block that was too long
cdef Py_ssize_t ENTRIES_PER_COLUMN = 16  # a sparse block needs these, to pay for its O(d) work
cdef Py_ssize_t SINGLE_ROWS = 64  # sparse rows that are folded singly, between tries of a block
cdef Py_ssize_t ROWS_PER_REFRESH = 4  # refresh when the rows have grown by one in this many
cdef Py_ssize_t COLUMN_SIZE = sizeof(Column) // sizeof(double)
cdef double PRODUCT_RANGE = 1e100
cdef double MOST_SENTINELS = level.MOST_SENTINELS
cdef double MOST_COPIES = 1e18  # over all the rows


cdef double sum_of_logs(const double* values, Py_ssize_t n) noexcept nogil:
    """Multiplying is far cheaper than a logarithm for each."""
    cdef Py_ssize_t i
    cdef double total = 0, product = 1
    for i in range(n):
        if 1 / PRODUCT_RANGE < product * values[i] < PRODUCT_RANGE:
            product *= values[i]
        else:
            total, product = total + log(product) + log(values[i]), 1
    return total + log(product)


@cython.final
cdef class MeanStream(Learner):
    """Which rows are held depends only on their sequence, and not on chunks or layout."""

    cdef Moments moments
    cdef HeldRows held
    cdef Folder folder  # None while every row is held
    cdef Products products  # None if the mean keeps none
    cdef const int64_t* positions  # these two are the present call's, or NULL
    cdef const int64_t* clusters
    cdef bint counts_copies  # whether weights are frequencies
    cdef readonly long long n_repeats  # the copies after each row's first, which `n_rows` counts
    cdef double delta, total_rows
    cdef double log_weight  # the sum of the logarithms of the weights
    cdef long long n_given  # rows in earlier calls, with those of weight 0
    cdef long long next_refresh
    cdef Py_ssize_t block_rows, most_block_rows

    def __cinit__(self, Py_ssize_t d, double delta, double total_rows, bint counts_copies):
        self.setup(d, Mean())
        self.delta, self.total_rows, self.counts_copies = delta, total_rows, counts_copies
        self.keeps_sparse = d > NARROW and not counts_copies
        self.keep_products(scatter.blank(d, False))
        self.moments, self.held = Moments(d), HeldRows(d)

    cdef int keep_products(self, state) except -1:
        self.products = None if state is None else Products(state)
        self.takes_stretches = self.keeps_sparse and self.products is None
        self.takes_columns = self.products is None or not self.products.is_clustered
        return 0

    cdef int bind_extras(self, extras) except -1:
        Learner.bind_extras(self, extras)
        if self.counts_copies and self.rows.weights != NULL:
            self.check_counts()
        self.positions = self.clusters = NULL
        if extras is None:
            return 0
        if extras.positions is not None:
            self.positions = <int64_t*>data(extras.positions)
        if extras.clusters is not None:
            self.clusters = <int64_t*>data(extras.clusters)
            if self.n_rows == 0:
                self.keep_products(scatter.blank(self.d, True))
        return 0

    cdef int check_counts(self) except -1:
        cdef Py_ssize_t i
        cdef double total = self.n_rows
        for i in range(self.rows.n):
            total += self.rows.weights[i]
            require_whole(self.rows.weights[i])
        if total > MOST_COPIES:
            raise ValueError(f"the frequency weights add up to more than {MOST_COPIES:g}")
        return 0

    cdef int consume(self) except -1:
        cdef bint ends_pass = self.rows.position + self.rows.remaining == self.rows.n_kept
        if self.rows.n_runs:
            ends_pass = self.rows.n_turns == self.rows.n_runs
        self.most_block_rows = max(WIDE_BLOCK_ROWS, BLOCK_CELLS // self.d)
        if self.takes_stretches and self.rows.has_stretches:
            self.most_block_rows = self.rows.n
        elif self.takes_columns and self.rows.has_columns:
            self.most_block_rows = max(self.most_block_rows, COLUMN_BLOCK_ROWS)
        self.block_rows = self.most_block_rows
        self.memory.saved_size = self.d * COLUMN_SIZE  # what a copy of the state costs
        if self.products is not None:
            self.memory.saved_size += self.products.n_open * self.d
        Learner.consume(self)
        if ends_pass:  # so that the shares of one pass, once merged, count its rows once
            self.n_given += self.rows.n
        return 0

    cdef Py_ssize_t take(self, const Tile* tile) except -1 nogil:
        cdef Py_ssize_t n
        if self.counts_copies and tile.weights != NULL:
            self.take_copies(tile)
            return 1
        self.tend()
        n = 0 if self.folder is None else self.fold_short_rows(tile)
        if n == 0:
            self.hold(tile, source_row(self.rows, tile, 0))
            n = 1
        elif self.products is not None:
            self.note_rows(tile, n)
        if tile.weights != NULL:
            self.log_weight += sum_of_logs(tile.weights, n)
        self.n_rows += n
        return n

    cdef Py_ssize_t take_stretch(self, const Stretch* rows) except -1 nogil:
        self.tend()
        if self.folder is None:
            return 0
        cdef Py_ssize_t n = self.fold_short_stretch(rows)
        if rows.weights != NULL:
            self.log_weight += sum_of_logs(rows.weights, n)
        self.n_rows += n
        return n

    cdef Py_ssize_t take_columns(self, const Columns* rows) except -1 nogil:
        self.tend()
        if self.folder is None:
            return 0
        cdef Py_ssize_t n = min(rows.n, self.next_refresh - self.n_rows, self.block_size())
        while n >= FEWEST_COLUMN_ROWS:
            if self.folder.fold_columns_if_short(rows, n):
                if self.products is not None:
                    self.products.add_columns(rows, n)
                self.grow_blocks()
                self.n_rows += n
                return n
            n = self.block_rows = n // BLOCK_SHRINKAGE
        return 0

    cdef int take_copies(self, const Tile* tile) except -1 nogil:
        """Take a dense row as often as its weight says: one by one, until a copy is short."""
        cdef Py_ssize_t source = source_row(self.rows, tile, 0)
        cdef long long copies = <long long>tile.weights[0]
        cdef bint is_long = False
        cdef Tile row = tile[0]
        row.weights = NULL
        require_finite(row.values, self.d)
        self.n_repeats += copies - 1
        while copies:
            self.tend()
            if self.folder is not None and self.folder.fold_if_short(&row):
                self.folder.fold_copies(row.values, copies - 1)
                break
            if copies > MOST_SENTINELS:  # so many equal rows are never clipped
                with gil:
                    self.make_way_for(row.values)
                self.folder.fold_copies(row.values, copies)
                is_long = True
                break
            self.hold(&row, source)
            self.n_rows += 1
            copies -= 1
        if copies:
            self.note(&row, self.cluster_of(source), copies)
            self.n_rows += copies
        if is_long:
            self.refresh()
        return 0

    cdef int make_way_for(self, const double* cells) except -1:
        """Fit the units to a long row of weight 1, which is to be folded."""
        cdef Py_ssize_t j
        for j in range(self.d):
            if self.moments.weight == 0:
                self.moments.columns[j].centre = cells[j]
            fit_cell(self.moments.columns + j, cells[j])
        self.moments.fit_weight(1)
        if self.folder is None:
            self.folder = Folder(self.moments, self.delta)
        return 0

    cdef inline int hold(self, const Tile* row, Py_ssize_t source) except -1 nogil:
        cdef int64_t position = self.n_given + source
        if self.positions != NULL:
            position = self.positions[source]
        return self.held.append(row, position, self.cluster_of(source))

    cdef inline int64_t cluster_of(self, Py_ssize_t source) noexcept nogil:
        return 0 if self.clusters == NULL else self.clusters[source]

    cdef inline int note(self, const Tile* row, int64_t cluster, double copies) except -1 nogil:
        """Add a row that was just folded to the products."""
        if self.products is not None:
            self.products.anchor(self.moments)
            self.products.add(row, cluster, copies)
        return 0

    cdef int note_rows(self, const Tile* tile, Py_ssize_t n) except -1 nogil:
        cdef Py_ssize_t i
        cdef Tile row = tile[0]
        if self.clusters == NULL and n > 1:
            self.products.add_block(tile, n)
            return 0
        for i in range(n):
            self.note(&row, self.cluster_of(source_row(self.rows, tile, i)), 1)
            skip(&row, 1)
        return 0

    cdef inline int tend(self) except -1 nogil:
        """Do what is due before the next row."""
        while self.held.is_full():
            with gil:
                self.fold_shorter_half()
        if self.n_rows >= self.next_refresh and self.folder is not None:
            self.refresh()
        return 0

    cdef Py_ssize_t fold_short_rows(self, const Tile* tile) noexcept nogil:
        """Fold some of the tile's first rows, and say how many: none if the first is long."""
        cdef Py_ssize_t i, n = min(tile.n, self.next_refresh - self.n_rows)
        cdef Tile row = tile[0]
        if n > 1 and tile.weights == NULL:
            n = min(n, self.block_size())
            while n > 1:
                if self.folder.fold_block_if_short(tile, &n):
                    self.grow_blocks()
                    return n
                n = self.block_rows = n // BLOCK_SHRINKAGE
            n, self.block_rows = 1, 2
        for i in range(n):
            if not self.folder.fold_if_short(&row):
                return i
            skip(&row, 1)
        return n

    cdef Py_ssize_t fold_short_stretch(self, const Stretch* rows) noexcept nogil:
        """The same for sparse rows."""
        cdef Py_ssize_t most = min(rows.n, self.next_refresh - self.n_rows)
        cdef Py_ssize_t n = min(most, self.block_size())
        cdef Py_ssize_t fewest_entries = ENTRIES_PER_COLUMN * self.d
        while rows.weights == NULL and rows.starts[n] - rows.starts[0] >= fewest_entries:
            if self.folder.fold_stretch_if_short(rows, n):
                self.grow_blocks()
                return n
            n = self.block_rows = n // BLOCK_SHRINKAGE
        n = self.folder.fold_while_short(rows, min(most, max(self.block_rows, SINGLE_ROWS)))
        self.block_rows = min(self.block_rows + n // BLOCK_SHRINKAGE, self.most_block_rows)
        return n

    cdef inline void grow_blocks(self) noexcept nogil:
        self.block_rows = min(2 * self.block_rows, self.most_block_rows)

    cdef inline Py_ssize_t block_size(self) noexcept nogil:
        """At most half of the ordinary rows that would together be long."""
        return min(self.block_rows, <Py_ssize_t>(self.n_rows * self.folder.short_share / 2))

    cdef int fold_shorter_half(self) except -1:
        cdef Py_ssize_t i
        cdef Tile row
        shares = greatest_shares(self.held, self.moments, log(1 / self.delta))
        order = np.argsort(shares, kind="stable")
        if self.folder is None:
            self.folder = Folder(self.moments, self.delta)
        for i in np.sort(order[:self.held.n // 2]).tolist():
            row = self.held.row(i)
            self.folder.fold(&row)
            self.note(&row, self.held.clusters[i], 1)
            self.held.weights[i] = 0
        self.held.drop_weightless()
        self.refresh()
        return 0

    cdef int refresh(self) except -1 nogil:
        """Measure by the rows folded so far, and let go of the held rows that are now short."""
        cdef Py_ssize_t i, n = self.held.n
        cdef Tile row
        self.folder.refresh()
        for i in range(n):
            row = self.held.row(i)
            if self.folder.fold_if_short(&row):
                self.note(&row, self.held.clusters[i], 1)
                self.held.weights[i] = 0
        self.held.drop_weightless()
        if ROWS_PER_REFRESH * (n - self.held.n) > self.n_rows:
            self.folder.refresh()
        self.next_refresh = self.n_rows + self.n_rows // ROWS_PER_REFRESH + 1
        return 0

    def merge(self, states):
        """Make a new stream stand for the rows of other streams' states."""
        parts = [state.scatter for state in states]
        with np.errstate(all="ignore"):
            self.keep_products(scatter.united(parts) if all(parts) else None)
        for state in states:
            self.absorb(state)

    cdef absorb(self, state):
        """Learn all that another stream's state holds, but for its scatter."""
        cdef Py_ssize_t i
        cdef Tile row
        cdef Moments moments = Moments(self.d)
        cdef HeldRows held = HeldRows(self.d)
        moments.restore(state)
        held.restore(state.held)
        with self.lock:
            self.n_rows += state.n_rows - held.n
            if moments.weight > 0:
                self.moments.add(moments, state.n_rows - held.n)
                self.folder, self.next_refresh = Folder(self.moments, self.delta), 0
            for i in range(held.n):
                self.tend()
                row = held.row(i)
                if self.folder is not None and self.folder.fold_if_short(&row):
                    self.note(&row, held.clusters[i], 1)
                else:
                    self.held.append(&row, held.positions[i], held.clusters[i])
                self.n_rows += 1
            self.n_clipped += state.n_clipped
            self.n_given += state.n_given
            self.n_repeats += state.n_repeats
            self.log_weight += state.log_weight

    def solved(self):
        """The state with every held row clipped and folded in, centred on the estimate.

        Its scatter lacks those rows, so they follow it, and then their factors.
        """
        with self.lock:
            usual_weight = exp(self.log_weight / max(self.n_rows, 1))
            solver = Solver(self.moments, self.held, self.n_rows, usual_weight, self.delta,
                            self.total_rows)
            held, factors, n_clipped = self.held.state(), solver.held_factors(), solver.n_clipped
            if self.counts_copies:
                n_clipped = len(np.unique(held.positions[factors < 1]))
            return self.state_of(solver.moments, None, self.n_clipped + n_clipped, 0), held, factors

    cdef object state_of(self, Moments moments, held, n_clipped, next_refresh):
        return MeanState(
            *moments.state(), self.log_weight, self.n_rows, self.n_given, n_clipped, next_refresh,
            held, self.n_repeats, None if self.products is None else self.products.state(),
        )

    def state(self):
        with self.lock:
            return self.state_of(self.moments, self.held.state(), self.n_clipped, self.next_refresh)

    def restore(self, state):
        """Take on a state that has passed its `check`."""
        cdef Moments moments = Moments(self.d)
        cdef HeldRows held = HeldRows(self.d)
        moments.restore(state)
        if state.held is not None:
            held.restore(state.held)
        with self.lock:
            self.moments, self.held = moments, held
            self.folder = Folder(moments, self.delta) if moments.weight > 0 else None
            self.n_rows, self.n_clipped = state.n_rows, state.n_clipped
            self.n_given, self.next_refresh = state.n_given, state.next_refresh
            self.log_weight, self.n_repeats = state.log_weight, state.n_repeats
            self.keep_products(state.scatter)
