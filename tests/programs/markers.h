/* Tests compare what runs from begin() up to end(). */
#pragma once

#define KEPT __attribute__((noinline, used))

#ifdef __cplusplus
extern "C" {
#endif

static KEPT void begin(void)
{
	__asm__ volatile("nop");
}

static KEPT void end(void)
{
	__asm__ volatile("nop; nop");
}

#ifdef __cplusplus
}
#endif
