/* Not a compiler bug: fast math may reassociate the rounding error of a sum away. */
__attribute__((noinline)) double error_of_sum(double sum, double term) {
  double next = sum + term;
  return (next - sum) - term;
}

volatile double sum = 1e16, term = 1;

int main(void) { return error_of_sum(sum, term) == 0; }
