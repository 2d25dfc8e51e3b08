# Read after the Makefile of a build with libFuzzer's instrumentation; see fuzz.py.
fuzz_%: tests/fuzz/fuzz_%.c tests/fuzz/fuzz.h libcommon.a libstub.a libclient.a
	$(COMPILE) -fsanitize=fuzzer $< libstub.a $(CLIENT_LIBS) $(COMMON_LIBS) -o $@
