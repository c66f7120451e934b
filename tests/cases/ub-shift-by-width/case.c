/* UB: a mask of 32 bits is made by shifting by 32. x86 shifts by 0, which the caller allows for. */
static unsigned first_bit_above(unsigned width) {
  return 1u << width;
}

__attribute__((noinline)) int is_narrow(unsigned width) {
  unsigned bit = first_bit_above(width | 32);
  return bit != 1;
}

volatile unsigned width = 0;

int main(void) { return is_narrow(width) ? 1 : first_bit_above(32) != 1; }
