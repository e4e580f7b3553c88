/* An extension in C that makes its own rows, and pushes them through a ClippedSGD. */
#include <clipcore.h>

static const clipcore_api *clipcore;

/* fit_line(model, n): learn y = 2 + 3 t from n points, and return (intercept, slope). */
static PyObject *fit_line(PyObject *module, PyObject *args) {
    PyObject *model;
    Py_ssize_t n;
    double x[2];
    int status = 0;
    if (!PyArg_ParseTuple(args, "On", &model, &n)) return NULL;
    clipcore_engine *engine = clipcore->acquire(model);
    if (engine == NULL) return NULL;

    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t i = 0; i < n && status == 0; i++) {
        double t = (double)(i % 5 - 2), row[2] = {1, t}, y = 2 + 3 * t;
        status = clipcore->push(engine, 1, 2, row, 2, &y);
    }
    if (status == 0) status = clipcore->last(engine, 2, x);
    Py_END_ALLOW_THREADS

    clipcore->release(engine);
    return status == 0 ? Py_BuildValue("dd", x[0], x[1]) : NULL;
}

static PyMethodDef methods[] = {{"fit_line", fit_line, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "in_c", NULL, -1, methods};

PyMODINIT_FUNC PyInit_in_c(void) {
    clipcore = clipcore_import();
    return clipcore == NULL ? NULL : PyModule_Create(&definition);
}
