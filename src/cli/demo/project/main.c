/* Runs each file's check of itself. A check returns 0 when all is well. */
#include <stdio.h>

typedef int Check(void);
Check check_base64, check_calendar, check_crc32, check_matrix, check_primes,
    check_sample, check_sort;

int main(void) {
  Check *const checks[] = {check_base64, check_calendar, check_crc32,
                           check_matrix, check_primes,   check_sample,
                           check_sort};
  int failures = 0;
  for (size_t i = 0; i < sizeof checks / sizeof *checks; i++)
    failures += checks[i]() != 0;
  printf("%d checks failed\n", failures);
  return failures != 0;
}
