/* The bug of instcombine-stale-rotate-range, beside a hash that overflows. -fwrapv cures both. */
int alarm_raised;
int last_status;

int sign_bit(int value) { return value < 0 ? 1 : 0; }
int is_quiet(void) { return alarm_raised ? 0 : 1; }
void publish(signed char status) { last_status = status; }

int encode(int muted) {
  int level = 0;
  if (!muted)
    level = is_quiet() - 2;
  return sign_bit(level) + level + level;
}

volatile int seed = 123456789, digest;

static int hash(int value) { return value * 31337 + 7; }

int main(void) {
  digest = hash(seed);
  publish(encode(0));
  return last_status == -1 ? 0 : 1;
}
