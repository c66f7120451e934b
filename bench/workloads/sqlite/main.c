// Runs a few queries whose answers are known.

#include "sqlite3.h"

#include <stdio.h>
#include <string.h>

static const char setup[] =
    "CREATE TABLE t(n INTEGER PRIMARY KEY, bucket, name TEXT);"
    "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n+1 FROM c WHERE n<2000)"
    "  INSERT INTO t SELECT n, n % 7, printf('row %04d', n) FROM c;"
    "CREATE INDEX by_name ON t(name);"
    "DELETE FROM t WHERE n > 1000;"
    "UPDATE t SET name = upper(name) WHERE bucket = 0;";

static const char *const checks[][2] = {
    {"SELECT sum(n) FROM t", "500500"},
    {"SELECT count(*) FROM t WHERE name GLOB 'ROW*'", "142"},
    {"SELECT n FROM t WHERE name = 'row 0500'", "500"},
    {"SELECT count(*) FROM t a JOIN t b ON a.n = 2 * b.n", "500"},
    {"SELECT bucket FROM t GROUP BY bucket ORDER BY count(*) LIMIT 1", "0"},
    {"SELECT date('2000-02-28', '+2 days')", "2000-03-01"},
    {"PRAGMA integrity_check", "ok"},
};

int main(void) {
  sqlite3 *db;
  if (sqlite3_open(":memory:", &db) || sqlite3_exec(db, setup, 0, 0, 0))
    return 1;
  for (size_t i = 0; i < sizeof checks / sizeof *checks; i++) {
    sqlite3_stmt *query;
    if (sqlite3_prepare_v2(db, checks[i][0], -1, &query, 0) ||
        sqlite3_step(query) != SQLITE_ROW ||
        strcmp((const char *)sqlite3_column_text(query, 0), checks[i][1])) {
      fprintf(stderr, "wrong answer to: %s\n", checks[i][0]);
      return 1;
    }
    sqlite3_finalize(query);
  }
  return sqlite3_close(db);
}
