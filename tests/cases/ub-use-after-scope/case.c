/* UB: a pointer to a block's array is kept after the block. */
__attribute__((noinline)) void fill(int *values, int value) {
  for (int i = 0; i < 8; i++)
    values[i] = value;
}

__attribute__((noinline)) int first_of_defaults(void) {
  int *chosen;
  {
    int defaults[8];
    fill(defaults, 1);
    chosen = defaults;
  }
  int scratch[8];
  fill(scratch, 2);
  return chosen[0];
}

int main(void) { return first_of_defaults() != 1; }
