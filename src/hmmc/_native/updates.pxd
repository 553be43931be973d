cdef void share_out(double *row, const double *old, Py_ssize_t size, double least) noexcept
