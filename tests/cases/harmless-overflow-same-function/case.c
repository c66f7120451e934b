/* The bug of constraint-elim-coefficient-overflow, beside a hash that overflows. */
#define BASE 3000000
#define COARSE 2000000
#define FINE 2500000

volatile int input = -BASE;
int stages[2];
volatile int digest = 123456789;

__attribute__((noinline)) int scaled_exceeds_offset(int offset) {
  digest = digest * 31337 + offset;
  if (offset >= 0)
    return -1;
  int rebased = offset + BASE;
  stages[0] = rebased;
  int coarse = rebased * -COARSE - 7;
  stages[1] = coarse;
  return coarse * FINE > offset;
}

int main(void) {
  /* The scaled value is -17500000, which is below the offset. */
  return scaled_exceeds_offset(input) == 0 ? 0 : 1;
}
