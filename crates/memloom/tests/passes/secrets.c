/* Functions for the example `scrub` to tell apart. No headers. */

long secret_key[2] = {0x1234, 0x4321}, open_value = 5;

__attribute__((noinline)) long reads(void) { return secret_key[1] * secret_key[0] % 1000; }
__attribute__((noinline)) long calls_a_reader(void) { return reads() + 1; }
__attribute__((noinline)) long innocent(void) { return open_value; }
