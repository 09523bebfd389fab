-I "." -DX=1
#pragma once
#include "mandelbrot.cl" /* a
comment */
void k(global int* const a) __attribute__((x));
kernel void k(global float8* const a) { float8 x = (float8)(get_group_id(0)); // \
  char c = '"'; }
