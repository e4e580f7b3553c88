"""The compiled part of the Newton solver. Each included file has one job."""

from concurrent.futures import wait

import numpy as np

from clipcore.oracles import Huber, Logistic, Quantile, Softmax, Squared, Tweedie

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, copysign, exp, fabs, isfinite, log, pow, sqrt
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, qsort, realloc
from libc.string cimport memcpy, memset

from clipcore._core cimport blas
from clipcore._core.clamp cimport clamp, larger, smaller
from clipcore._core.kernels cimport PAD, PANEL, Kernels, fused, prefetch
from clipcore._core.memory cimport Memory, data, to_array
from clipcore._core.newton_kernels cimport (
    CATEGORY_STRIDE, MAX_BLOCK_ROWS, MAX_GROUP_SIZE, MAX_SQUARE, ROW_MULTIPLE, LossKernel,
    LossParameters, Moments, NewtonKernels, SparseBlock,
)
from clipcore._core.select cimport select
from clipcore.oracles cimport EXPANDED, Local, Loss

cnp.import_array()

include "vectors.pxi"
include "row_list.pxi"
include "block_arrow.pxi"
include "design_matrix.pxi"
include "loss.pxi"
include "problem.pxi"
include "row_pass.pxi"
include "winsorized_sum.pxi"
include "column_moments.pxi"
include "feature_outliers.pxi"
include "linear_system.pxi"
include "schur_cholesky.pxi"
include "principal_components.pxi"
include "block_jacobi.pxi"
include "cost_model.pxi"
include "priority_sample.pxi"
include "loss_pass.pxi"
include "clipping.pxi"
include "lbfgs.pxi"
include "objective.pxi"
include "line_search.pxi"
include "convergence.pxi"
include "newton.pxi"
include "huber.pxi"
include "row_values.pxi"
include "least_squares.pxi"
include "interior_point.pxi"
include "sign_pass.pxi"
include "selection.pxi"
