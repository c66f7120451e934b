// Notes about bytes of the program's memory, in a table of fixed size.
//
// Code that is not checked writes memory unseen. So each note keeps the value
// that its byte had, and counts only while the byte still has it. Pages that
// collide evict each other's notes. Both can only lose a finding.

#pragma once

#include "log.h"

enum { PAGE = 4096, PAGES = 4096, LONGEST_ACCESS = PAGE };

// A long access in the last page runs on into the spare one.
static Note shmbisect_notes[(PAGES + 1) * PAGE];
static unsigned char shmbisect_values[(PAGES + 1) * PAGE];
static Address shmbisect_pages[PAGES];

// The index of a byte's note, which the next `size` follow.
static Size shmbisect_index(const void *start, Size size) {
  Address first = (Address)start;
  for (Address page = first / PAGE; page <= (first + size) / PAGE; page++)
    if (shmbisect_pages[page % PAGES] != page) {
      shmbisect_pages[page % PAGES] = page;
      __builtin_memset(&shmbisect_notes[page % PAGES * PAGE], 0,
                       sizeof(Note[PAGE]));
    }
  return first % ((Size)PAGES * PAGE);
}

// Takes the present values of the bytes that have notes.
static void shmbisect_remember(const unsigned char *bytes, Size size) {
  Size index = shmbisect_index(bytes, size);
  for (Size i = 0; i < size; i++)
    if (shmbisect_notes[index + i])
      shmbisect_values[index + i] = bytes[i];
}
