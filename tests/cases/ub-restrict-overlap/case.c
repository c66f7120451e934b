/* UB: two restrict pointers are given the same counter. */
__attribute__((noinline)) int transfer(int *restrict from, int *restrict to) {
  *from = 1;
  *to = 2;
  return *from;
}

int counter;
int *volatile same = &counter;

int main(void) { return transfer(&counter, same) != 2; }
