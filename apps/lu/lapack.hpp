#pragma once

// The system's LAPACK and BLAS. Matrices lie column by column, and each call runs on the calling thread.

namespace lu::lapack {

/// Refuses to go on without them. It must come before the others.
void load();

/// LU with partial pivoting. Row i was swapped with the row `swaps[i]`, counted from 1. False if a pivot was zero.
bool getrf(int rows, int columns, double* a, int* swaps);
/// Inverts the part below the diagonal, as that of a matrix with ones on it.
void invert_unit_lower(int order, double* a);
/// BLAS's dtrsm. `form` has its four letters.
void trsm(const char* form, int rows, int columns, const double* a, int a_pitch, double* b, int b_pitch);
/// C -= A B, where all three have the same pitch.
void subtract_product(int m, int n, int k, const double* a, const double* b, double* c, int pitch);
/// The position of the first element with the largest size.
int largest(int count, const double* x);

}  // namespace lu::lapack
