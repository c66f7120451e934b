// Logs which store each load reads from. Their types are compared afterwards.

// The number of the store that last wrote a byte.
typedef unsigned Note;

#include "shadow.h"

ENTRY void shmbisect_stored(const void *start, unsigned size, unsigned site) {
  Note *notes = &shmbisect_notes[shmbisect_index(start, size)];
  for (unsigned i = 0; i < size; i++)
    notes[i] = site;
  shmbisect_remember(start, size);
}

ENTRY void shmbisect_loading(const void *start, unsigned size, unsigned site) {
  const unsigned char *bytes = start;
  Size index = shmbisect_index(start, size);
  Note *notes = &shmbisect_notes[index];
  // Some bytes may have kept their value through a write that was not seen.
  for (unsigned i = 0; i < size; i++)
    if (!notes[i] || shmbisect_values[index + i] != bytes[i])
      return;
  shmbisect_log_once("reads", site, notes[0]);
  shmbisect_log_once("reads", site, notes[size - 1]);
}
