/* Stands in for a compiler bug: the answer is wrong only once the optimiser has
 * worked out the argument. */
static int twice(int value) {
  return __builtin_constant_p(value) ? value : value + value;
}

int main(void) { return twice(21) == 42 ? 0 : 1; }
