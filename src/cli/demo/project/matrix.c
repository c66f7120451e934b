typedef struct {
  long at[2][2];
} Matrix;

Matrix multiply(Matrix a, Matrix b) {
  Matrix product = {0};
  for (int row = 0; row < 2; row++)
    for (int column = 0; column < 2; column++)
      for (int k = 0; k < 2; k++)
        product.at[row][column] += a.at[row][k] * b.at[k][column];
  return product;
}

/* Five squarings give the 32nd Fibonacci number. */
int check_matrix(void) {
  Matrix power = {{{1, 1}, {1, 0}}};
  for (int i = 0; i < 5; i++)
    power = multiply(power, power);
  return power.at[0][1] != 2178309;
}
