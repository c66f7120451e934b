/* The bug of dse-store-feeding-assume, beside an uninitialised argument that is not needed. */
#define STIR(x) (x) = ((x) * 37u + 11u) ^ ((x) >> 3)
#define STIR4(x) STIR(x); STIR(x); STIR(x); STIR(x)

const char *label_for(unsigned code, const char *fallback) {
  if (code == 0)
    return fallback;
  STIR4(code); STIR4(code); STIR4(code); STIR4(code); STIR4(code); STIR4(code);
  return code & 1 ? "odd" : "even";
}

void require_known_label(unsigned code) {
  char fallback = '-';
  if (*label_for(code, &fallback) == '?')
    __builtin_unreachable();
}

volatile int enabled = 1;

__attribute__((noinline)) void trace(int level) { enabled = enabled || level; }

int main(void) {
  int level;
  trace(level);
  if (enabled) {
    require_known_label(0);
    return 0;
  }
  return 1;
}
