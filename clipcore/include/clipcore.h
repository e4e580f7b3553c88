/* clipcore's C API: push rows through a ClippedSGD from another extension.
 *
 * There is nothing to link: clipcore_import() fetches a table of functions from a capsule.
 * A function that fails returns -1 or NULL, and sets a Python exception on the calling thread. */
#ifndef CLIPCORE_H
#define CLIPCORE_H

#include <Python.h>

/* A later version only adds members to the end of the table. */
#define CLIPCORE_API_VERSION 1

typedef struct clipcore_engine clipcore_engine; /* opaque */

typedef struct {
    int version;

    /* Lock a ClippedSGD for this thread's use. Needs the GIL. */
    clipcore_engine *(*acquire)(PyObject *model);
    /* Unlock it, on the same thread, and free the handle. Needs the GIL; keeps any exception. */
    void (*release)(clipcore_engine *engine);

    /* The rest may be called with or without the GIL. */

    /* The number of coordinates, d. */
    Py_ssize_t (*width)(clipcore_engine *engine);
    /* Take one step for each of n rows of d numbers, which start `stride` numbers apart.
     * y holds n targets, or is NULL if the oracle takes none. Bad input changes nothing. */
    int (*push)(clipcore_engine *engine, Py_ssize_t n, Py_ssize_t d, const double *rows,
                Py_ssize_t stride, const double *y);
    /* Copy the latest iterate, or the average, to d numbers. These take the GIL briefly. */
    int (*last)(clipcore_engine *engine, Py_ssize_t d, double *out);
    int (*average)(clipcore_engine *engine, Py_ssize_t d, double *out);
} clipcore_api;

/* Import clipcore and return its table, which lasts as long as the process. Needs the GIL. */
static inline const clipcore_api *clipcore_import(void) {
    const clipcore_api *api = (const clipcore_api *)PyCapsule_Import("clipcore._C_API", 0);
    if (api != NULL && api->version < CLIPCORE_API_VERSION) {
        PyErr_Format(PyExc_ImportError, "built for version %d of clipcore's C API, but found %d",
                     CLIPCORE_API_VERSION, api->version);
        return NULL;
    }
    return api;
}

#endif
