/* UB: the leading zeros of 0 are counted, and the result is tested afterwards. */
static int width(unsigned value) {
  return 32 - __builtin_clz(value);
}

__attribute__((noinline)) int is_empty(unsigned value) { return width(value) == 0; }

volatile unsigned value = 0;

int main(void) { return !is_empty(value); }
