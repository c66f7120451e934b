static int is_leap(int year) {
  return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
}

int days_between(int first_year, int last_year) {
  int days = 0;
  for (int year = first_year; year < last_year; year++)
    days += 365 + is_leap(year);
  return days;
}

int check_calendar(void) { return days_between(1600, 2000) != 146097; }
