enum { LIMIT = 1000 };

int count_primes(void) {
  char composite[LIMIT] = {0};
  int count = 0;
  for (int n = 2; n < LIMIT; n++) {
    if (composite[n])
      continue;
    count++;
    for (int multiple = n * n; multiple < LIMIT; multiple += n)
      composite[multiple] = 1;
  }
  return count;
}

int check_primes(void) { return count_primes() != 168; }
