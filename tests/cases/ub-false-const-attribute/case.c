/* UB: a function that reads a variable is declared to read none. */
static volatile int ticks;

__attribute__((const, noinline)) int now(void) { return ticks; }

__attribute__((noinline)) int elapsed(void) {
  int start = now();
  ticks = 5;
  return now() - start;
}

int main(void) { return elapsed() != 5; }
