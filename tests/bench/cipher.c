/* Prints the seconds that Mbed TLS takes to encrypt so many MiB once, in TLS's records. */
#include <mbedtls/chachapoly.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define RECORD_SIZE 16384

int main(int count, char **arguments)
{
	static unsigned char record[RECORD_SIZE], key[32], nonce[12], header[13], tag[16];
	long records = count == 2 ? strtol(arguments[1], NULL, 10) * (1 << 20) / RECORD_SIZE : 0;
	mbedtls_chachapoly_context cipher;
	struct timespec start, end;

	mbedtls_chachapoly_init(&cipher);
	mbedtls_chachapoly_setkey(&cipher, key);
	clock_gettime(CLOCK_MONOTONIC, &start);
	while (records--)
		if (mbedtls_chachapoly_encrypt_and_tag(&cipher, RECORD_SIZE, nonce, header,
		                                       sizeof(header), record, record, tag))
			return 1;
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("%f\n",
	       (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec) / 1e9);
	return 0;
}
