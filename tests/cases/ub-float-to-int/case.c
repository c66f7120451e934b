/* UB: a large value is converted, and x86's result for that is taken as a sign of overflow. */
#include <limits.h>

static int to_pixels(double length) {
  return (int)length;
}

__attribute__((noinline)) int overflows(void) { return to_pixels(1e12) == INT_MIN; }

int main(void) { return !overflows(); }
