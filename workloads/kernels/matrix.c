/* Arrays: products of integer matrices, and a 3 by 3 convolution of an image. */
#include "kernel.h"

enum { N = 20, WIDTH = 64, HEIGHT = 48 };
typedef uint32_t matrix[N][N];
static matrix a, b, product;
static uint8_t image[HEIGHT][WIDTH], edges[HEIGHT][WIDTH];

ROUTINE void multiply(matrix out, matrix left, matrix right) {
  for (int row = 0; row < N; row++)
    for (int column = 0; column < N; column++) {
      out[row][column] = 0;
      for (int k = 0; k < N; k++)
        out[row][column] += left[row][k] * right[k][column];
    }
}

ROUTINE void convolve(const int8_t weights[3][3]) {
  for (int y = 1; y < HEIGHT - 1; y++)
    for (int x = 1; x < WIDTH - 1; x++) {
      int sum = 0;
      for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++)
          sum += weights[i][j] * image[y + i - 1][x + j - 1];
      edges[y][x] = (uint8_t)(abs(sum) > 255 ? 255 : abs(sum));
    }
}

int main(void) {
  fill_at_random(a, sizeof a), fill_at_random(b, sizeof b), fill_at_random(image, sizeof image);
  for (int round = 0; round < 10; round++) {
    multiply(product, a, b);
    multiply(a, product, b);
    convolve((const int8_t[3][3]){{-1, 0, 1}, {-2, (int8_t)round, 2}, {-1, 0, 1}});
  }
  return report(digest(digest(DIGEST_START, a, sizeof a), edges, sizeof edges));
}
