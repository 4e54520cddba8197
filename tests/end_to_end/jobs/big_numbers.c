// Multiplies, divides and exponentiates with GMP, whose inner loops are assembly with no unwind tables.
#include <gmp.h>
#include <stdio.h>

int main(void) {
  mpz_t large, modulus, result;
  mpz_inits(large, modulus, result, NULL);
  for (unsigned long bits = 256; bits <= 4096; bits *= 2) {
    mpz_ui_pow_ui(modulus, 3, bits);
    for (unsigned long round = 0; round < 8192 / bits; round++) {
      mpz_add_ui(large, result, 2);
      mpz_powm(result, large, modulus, modulus);
    }
  }
  for (unsigned long count = 1000; count <= 400000; count *= 2) {
    mpz_fac_ui(large, count);
    mpz_sqrt(modulus, large);
    mpz_add(result, result, modulus);
    mpz_gcd(modulus, large, result);
    mpz_add(result, result, modulus);
  }
  printf("%lu\n", mpz_fdiv_ui(result, 1000003));
  return 0;
}
