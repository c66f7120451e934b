// A tiny optimiser for formulas in reverse Polish notation, attached to
// shmbisect. It optimises each formula, then compares it with the original.
// One pass has a deliberate bug. In this folder:
//
//     shmbisect run --build make --test ./toy

#include <shmbisect.h>

#include <stdio.h>
#include <string.h>

// `op` is an operator, 'x' for the variable, or '#' for the constant `value`.
typedef struct {
  char op;
  int value;
} Token;

typedef struct {
  const char *name;
  Token code[16]; // Ends with a zero `op`.
} Formula;

static const Formula formulas[] = {
    {"area", {{'x', 0}, {'x', 0}, {'*', 0}, {'#', 1}, {'*', 0}}},
    {"seconds", {{'x', 0}, {'#', 60}, {'#', 60}, {'*', 0}, {'*', 0}}},
    {"quarter", {{'x', 0}, {'#', 2}, {'#', 2}, {'+', 0}, {'/', 0}}},
    {"half_square", {{'x', 0}, {'x', 0}, {'*', 0}, {'#', 2}, {'/', 0}}},
};

static int apply(char op, int a, int b) {
  return op == '+' ? a + b : op == '*' ? a * b : op == '/' ? a / b : a >> b;
}

static int evaluate(const Token *code, int x) {
  int stack[16], *top = stack;
  for (; code->op; code++) {
    if (code->op == 'x' || code->op == '#') {
      *top++ = code->op == 'x' ? x : code->value;
    } else {
      top--;
      top[-1] = apply(code->op, top[-1], top[0]);
    }
  }
  return top[-1];
}

static void drop_two(Token *at) {
  while ((at[0] = at[2]).op)
    at++;
}

// Each pass tries to rewrite the code that starts with the constant at `at`.

static bool fold(Token *at) {
  if (at[1].op != '#' || !strchr("+*/>", at[2].op))
    return false;
  at->value = apply(at[2].op, at[0].value, at[1].value);
  drop_two(at + 1);
  return true;
}

static bool drop_identity(Token *at) {
  if (at[1].op != '*' || at->value != 1)
    return false;
  drop_two(at);
  return true;
}

// The bug: division rounds towards zero, and a shift rounds down.
static bool divide_by_shifting(Token *at) {
  if (at[1].op != '/' || __builtin_popcount(at->value) != 1)
    return false;
  at[0].value = __builtin_ctz(at->value);
  at[1].op = '>';
  return true;
}

static const struct {
  const char *name;
  bool (*rewrite)(Token *);
} pipeline[] = {
    {"divide-by-shifting", divide_by_shifting},
    {"fold", fold},
    {"drop-identity", drop_identity},
    {"divide-by-shifting", divide_by_shifting},
};

static shmbisect_str str(const char *text) {
  return (shmbisect_str){text, strlen(text)};
}

static void optimise(const shmbisect_module *module, Formula *formula) {
  shmbisect_str name = str(formula->name);
  shmbisect_unit unit = shmbisect_intern_unit(module, name, name);
  for (size_t i = 0; i < sizeof pipeline / sizeof *pipeline; i++) {
    shmbisect_pass pass = shmbisect_intern_pass(module, SHMBISECT_KIND_CUSTOM,
                                                str(pipeline[i].name), str(""));
    shmbisect_ticket ticket = shmbisect_ask(module, pass, unit);
    if (!ticket.run)
      continue;
    bool changed = false;
    for (Token *at = formula->code; at->op; at++)
      changed |= at->op == '#' && pipeline[i].rewrite(at);
    shmbisect_finish(module, ticket, changed);
  }
}

int main(void) {
  int status = 0;
  shmbisect_module *module =
      shmbisect_open((shmbisect_descriptor){.name = str("formulas")});
  for (size_t i = 0; i < sizeof formulas / sizeof *formulas; i++) {
    Formula optimised = formulas[i];
    optimise(module, &optimised);
    for (int x = -3; x <= 3; x++) {
      if (evaluate(optimised.code, x) != evaluate(formulas[i].code, x)) {
        printf("%s(%d) is wrong\n", optimised.name, x);
        status = 1;
      }
    }
  }
  shmbisect_close(module);
  return status;
}
