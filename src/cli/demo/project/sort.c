void insertion_sort(int *values, int count) {
  for (int next = 1; next < count; next++) {
    int value = values[next], place = next;
    for (; place > 0 && values[place - 1] > value; place--)
      values[place] = values[place - 1];
    values[place] = value;
  }
}

int check_sort(void) {
  int values[31];
  for (int i = 0; i < 31; i++)
    values[i] = i * 12 % 31;
  insertion_sort(values, 31);
  for (int i = 0; i < 31; i++)
    if (values[i] != i)
      return 1;
  return 0;
}
