/* A sum of very many terms, with its rounding error carried beside it. */
#ifndef HMMC_COMPENSATED_H
#define HMMC_COMPENSATED_H

static inline void add_compensated(double *sum, double *error, double term)
{
    double total = *sum + term, share = total - *sum;
    *error += (*sum - (total - share)) + (term - share);
    *sum = total;
}

#endif
