# One pass over blocks of rows, split over threads, with checks for Ctrl-C.

cdef extern from "<time.h>" nogil:
    struct timespec:
        long tv_sec, tv_nsec
    int TIME_UTC
    int timespec_get(timespec*, int)

cdef double SIGNAL_INTERVAL_SECONDS = 0.05
cdef Py_ssize_t MIN_BLOCKS_PER_THREAD = 32  # fewer do not repay waking a thread


cdef inline double get_seconds() noexcept nogil:
    cdef timespec now
    timespec_get(&now, TIME_UTC)
    return now.tv_sec + 1e-9 * now.tv_nsec


cdef class RowPass:
    """A subclass accumulates sums over rows. Each further thread has an instance, in a list."""

    cdef Problem problem
    cdef DesignMatrix design
    cdef const NewtonKernels* kernels
    cdef RowBlock block
    cdef Memory memory
    cdef RowPass next_thread
    cdef RowSelection selection
    cdef Py_ssize_t first_block, block_count, block_step
    cdef double last_signal_check

    def __init__(self, Problem problem not None):
        self.problem, self.design, self.kernels = problem, problem.design, problem.design.kernels
        self.block, self.memory = RowBlock(problem.design, problem.loss.class_count), Memory()
        self.last_signal_check = get_seconds()

    cdef RowPass create_worker(self):
        """Return an instance for another thread."""
        raise NotImplementedError

    cdef void reset(self, RowPass leader) noexcept nogil:
        """Zero the sums, and copy the leader's options."""

    cdef int process(self) except -1 nogil:
        """Load the block's rows, and add them to the sums."""

    cdef int merge(self, RowPass worker) except -1 nogil:
        """Add another thread's sums."""

    cdef int run(self, RowSelection selection, Py_ssize_t block_step) except -1 nogil:
        """Process every `block_step`-th block of the selection."""
        cdef Py_ssize_t rows_per_step = self.design.block_rows * block_step
        cdef Py_ssize_t block_count = (selection.count + rows_per_step - 1) // rows_per_step
        cdef Py_ssize_t thread_count = min(self.problem.thread_count,
                                           block_count // MIN_BLOCKS_PER_THREAD)
        self.selection, self.block_step = selection, block_step
        self.first_block, self.block_count = 0, block_count
        if thread_count < 2:
            return self.run_part(self)
        with gil:
            return self.run_in_threads(thread_count)

    cdef int run_in_threads(self, Py_ssize_t thread_count) except -1:
        cdef Py_ssize_t index, block_count = self.block_count
        cdef RowPass worker = self
        cdef list workers = [], futures = []
        for index in range(1, thread_count):
            if worker.next_thread is None:
                worker.next_thread = self.create_worker()
            worker = worker.next_thread
            worker.selection, worker.block_step = self.selection, self.block_step
            worker.first_block = block_count * index // thread_count
            worker.block_count = block_count * (index + 1) // thread_count - worker.first_block
            workers.append(worker)
        self.block_count = block_count // thread_count
        try:
            for worker in workers:
                futures.append(self.problem.executor.submit(worker._run_as_worker, self))
            self._run_as_worker(self)
            for future in futures:
                future.result()
        except BaseException:
            self.problem.is_canceled = True
            wait(futures)
            raise
        for worker in workers:
            with nogil:
                self.merge(worker)
        return 0

    def _run_as_worker(self, RowPass leader not None):
        with nogil:
            self.run_part(leader)

    cdef int run_part(self, RowPass leader) except -1 nogil:
        cdef Py_ssize_t index, block_rows = self.design.block_rows
        self.reset(leader)
        for index in range(self.first_block, self.first_block + self.block_count):
            if self.problem.is_canceled:
                break
            self.block.select_rows(&self.selection, index * self.block_step * block_rows,
                                   block_rows)
            self.process()
            if fabs(get_seconds() - self.last_signal_check) > SIGNAL_INTERVAL_SECONDS:
                self.last_signal_check = get_seconds()
                with gil:
                    PyErr_CheckSignals()
        return 0
