AM_CPPFLAGS = -iquote $(top_srcdir) -include config.h $(TRACECMD_CFLAGS)
AM_CFLAGS = -std=gnu11 -Wall -Wextra -Wa,-I$(top_srcdir)

bin_PROGRAMS = ptstub
noinst_LIBRARIES = libcommon.a libstub.a
dist_man_MANS = doc/ptstub.1

# One script serves both programs, and bash-completion looks for it under each one's name.
completiondir = $(datadir)/bash-completion/completions
dist_noinst_DATA = completion/ptstub.bash

install-data-local:
	$(MKDIR_P) "$(DESTDIR)$(completiondir)"
	for name in $(bin_PROGRAMS); do \
		$(INSTALL_DATA) $(srcdir)/completion/ptstub.bash "$(DESTDIR)$(completiondir)/$$name" \
			|| exit; \
	done

uninstall-local:
	for name in $(bin_PROGRAMS); do rm -f "$(DESTDIR)$(completiondir)/$$name"; done

COMMON_LIBS = libcommon.a $(ZYDIS_LIBS) $(JSON_LIBS) $(ZLIB_LIBS) $(MBEDTLS_LIBS)
CLIENT_LIBS = libclient.a $(IPT_LIBS) $(DW_LIBS) $(ELF_LIBS) $(IBERTY_LIBS) $(ZSTD_LIBS) \
	$(TRACECMD_LIBS) -lpthread

ptstub_SOURCES = stub/main.c
ptstub_LDADD = libstub.a $(COMMON_LIBS)

libcommon_a_SOURCES = \
	packets/certificates.c packets/certificates.h \
	packets/dial.c packets/dial.h \
	packets/endpoint.c packets/endpoint.h \
	packets/frame.c packets/frame.h \
	packets/gate.c packets/gate.h \
	packets/json.c packets/json.h \
	packets/link.c packets/link.h \
	packets/opening.c packets/opening.h \
	packets/pace.c packets/pace.h \
	packets/peer.c packets/peer.h \
	packets/scan.c packets/scan.h \
	packets/tls.c packets/tls.h \
	packets/tls_credentials.c \
	packets/tls_explain.c \
	packets/tls_private.h \
	packets/trace_json.c packets/trace_json.h \
	support/base.c support/base.h \
	support/buf.c support/buf.h \
	support/cursor.h \
	support/elf_id.c support/elf_id.h \
	support/error.c support/error.h \
	support/file.c support/file.h \
	support/idmap.c support/idmap.h \
	support/log.c support/log.h \
	support/loop.c support/loop.h \
	support/text.c support/text.h \
	support/textmap.c support/textmap.h \
	support/vec.h \
	trace/clock.c trace/clock.h \
	trace/cpu.c trace/cpu.h \
	trace/encoder.c trace/encoder.h \
	trace/insn.c trace/insn.h \
	trace/packet.c trace/packet.h \
	trace/records.h \
	trace/return_stack.h \
	trace/ring.c trace/ring.h \
	trace/store.c trace/store.h

libstub_a_SOURCES = \
	linux/engine.c linux/engine.h \
	linux/perf/cgroup.c linux/perf/cgroup.h \
	linux/perf/event.c linux/perf/event.h \
	linux/perf/explain.c linux/perf/explain.h \
	linux/perf/hardware.c linux/perf/hardware.h \
	linux/perf/pmu.c linux/perf/pmu.h \
	linux/perf/rings.c linux/perf/rings.h \
	linux/perf/sideband.c linux/perf/sideband.h \
	linux/perf/throttle.c linux/perf/throttle.h \
	linux/process/code_map.c linux/process/code_map.h \
	linux/process/inject.c linux/process/inject.h \
	linux/process/libraries.c linux/process/libraries.h \
	linux/process/lifecycle.c linux/process/lifecycle.h \
	linux/process/memory.c linux/process/memory.h \
	linux/process/obstacles.c linux/process/obstacles.h \
	linux/process/process.c linux/process/process.h \
	linux/process/procfs.c linux/process/procfs.h \
	linux/process/registers.c linux/process/registers.h \
	linux/process/retry.c linux/process/retry.h \
	linux/process/run.c linux/process/run.h \
	linux/process/strays.c linux/process/strays.h \
	linux/process/wait.c \
	linux/process/watchpoints.c linux/process/watchpoints.h \
	linux/process/xstate.c linux/process/xstate.h \
	linux/step/disguise.c linux/step/disguise.h \
	linux/step/hook.c \
	linux/step/lane.c linux/step/lane.h \
	linux/step/log.c \
	linux/step/rseq.c linux/step/rseq.h \
	linux/step/step.c linux/step/step.h \
	linux/step/stepper.h \
	linux/translate/arena.c linux/translate/arena.h \
	linux/translate/cache.c linux/translate/cache.h \
	linux/translate/calls.c \
	linux/translate/emit.c linux/translate/emit.h \
	linux/translate/fragment.h \
	linux/translate/guards.c linux/translate/guards.h \
	linux/translate/item.c linux/translate/item.h \
	linux/translate/layout.h \
	linux/translate/links.c \
	linux/translate/log.c linux/translate/log.h \
	linux/translate/plan.c linux/translate/plan.h \
	linux/translate/recover.c linux/translate/recover.h \
	linux/translate/replay.c \
	linux/translate/routines.S linux/translate/routines.h \
	linux/translate/runner.c \
	linux/translate/shape.c linux/translate/shape.h \
	linux/translate/source.c linux/translate/source.h \
	linux/translate/space.c \
	linux/translate/translate.c linux/translate/translate.h \
	linux/translate/translator.h \
	linux/translate/writer.c linux/translate/writer.h \
	stub/bytecode.c stub/bytecode.h \
	stub/check.c stub/check.h \
	stub/collector.c stub/collector.h \
	stub/control.c stub/control.h \
	stub/crash_watch.c stub/crash_watch.h \
	stub/dialect.c stub/dialect.h \
	stub/events.c \
	stub/handlers/breakpoints.c \
	stub/handlers/btrace.c \
	stub/handlers/dispatch.c \
	stub/handlers/documents.c \
	stub/handlers/files.c \
	stub/handlers/handlers.h \
	stub/handlers/handshake.c \
	stub/handlers/launch.c \
	stub/handlers/lldb_trace.c \
	stub/handlers/memory.c \
	stub/handlers/monitor.c \
	stub/handlers/osdata.c \
	stub/handlers/pull.c \
	stub/handlers/registers.c \
	stub/handlers/run.c \
	stub/handlers/symbols.c \
	stub/handlers/threads.c \
	stub/inferiors.c stub/inferiors.h \
	stub/launcher.c stub/launcher.h \
	stub/options.c stub/options.h \
	stub/recording.c stub/recording.h \
	stub/register_set.c stub/register_set.h \
	stub/register_types.h \
	stub/relay.c stub/relay.h \
	stub/resume.c stub/resume.h \
	stub/retention.c stub/retention.h \
	stub/server.c stub/server.h \
	stub/session.c stub/session.h \
	stub/snapshot.c stub/snapshot.h \
	stub/stop_reply.c stub/stop_reply.h \
	stub/unattended.c stub/unattended.h

if CLIENT
bin_PROGRAMS += ptscope
noinst_LIBRARIES += libclient.a
dist_man_MANS += \
	doc/ptscope-dump.1 \
	doc/ptscope-import.1 \
	doc/ptscope-pull.1 \
	doc/ptscope.1
endif

ptscope_SOURCES = client/main.c
ptscope_LDADD = $(CLIENT_LIBS) $(COMMON_LIBS)

libclient_a_SOURCES = \
	client/bundle/blob.c client/bundle/blob.h \
	client/bundle/bundle.c client/bundle/bundle.h \
	client/bundle/descriptions.c client/bundle/descriptions.h \
	client/bundle/lldb.c \
	client/bundle/monotonic.c client/bundle/monotonic.h \
	client/bundle/read_own.c \
	client/bundle/relevance.c client/bundle/relevance.h \
	client/bundle/staging.c client/bundle/staging.h \
	client/calls/ending.c client/calls/ending.h \
	client/calls/frame.h \
	client/calls/stack.c client/calls/stack.h \
	client/calls/suspended.c client/calls/suspended.h \
	client/commands/calls.c \
	client/commands/capture.c client/commands/capture.h \
	client/commands/certs.c \
	client/commands/commands.h \
	client/commands/common.c \
	client/commands/connection.c client/commands/connection.h \
	client/commands/dump.c \
	client/commands/export.c \
	client/commands/import.c \
	client/commands/info.c \
	client/commands/pull.c \
	client/commands/reader.c client/commands/reader.h \
	client/commands/report.c \
	client/commands/run.c \
	client/commands/run_options.c client/commands/run_options.h \
	client/commands/story.c \
	client/commands/tunnel.c \
	client/decode/code.c client/decode/code.h \
	client/decode/cpu_reader.c client/decode/cpu_reader.h \
	client/decode/decode.c client/decode/decode.h \
	client/decode/image.c client/decode/image.h \
	client/decode/layout.c client/decode/layout.h \
	client/decode/packet_reader.c client/decode/packet_reader.h \
	client/decode/pieces.c client/decode/pieces.h \
	client/decode/reading.c client/decode/reading.h \
	client/decode/schedule.c client/decode/schedule.h \
	client/decode/split.c client/decode/split.h \
	client/decode/step.h \
	client/decode/walker.c client/decode/walker.h \
	client/export/dot.c \
	client/export/export.c client/export/export.h \
	client/export/folded.c \
	client/export/html.c \
	client/export/output.c client/export/output.h \
	client/export/page.html client/export/page.js \
	client/export/perf.c \
	client/export/perf_file.c client/export/perf_file.h \
	client/export/perfetto.c \
	client/export/timeline.c client/export/timeline.h \
	client/export/trace_cmd.c \
	client/export/trace_dat.c client/export/trace_dat.h \
	client/history/history.c client/history/history.h \
	client/history/kernel_lane.c client/history/kernel_lane.h \
	client/history/lane.c client/history/lane.h \
	client/history/wording.c client/history/wording.h \
	client/import/buffers.c client/import/buffers.h \
	client/import/description.c client/import/description.h \
	client/import/finder.c client/import/finder.h \
	client/import/import.c client/import/import.h \
	client/import/recording.c client/import/recording.h \
	client/import/records.c client/import/records.h \
	client/import/runs.c client/import/runs.h \
	client/import/sorting.c client/import/sorting.h \
	client/import/tasks.c client/import/tasks.h \
	client/import/track.c client/import/track.h \
	client/kernel/extract.c client/kernel/extract.h \
	client/kernel/kernel_trace.c client/kernel/kernel_trace.h \
	client/kernel/outline.c client/kernel/outline.h \
	client/progress.c client/progress.h \
	client/pull/bridge.c client/pull/bridge.h \
	client/pull/download.c client/pull/download.h \
	client/pull/fetch.c client/pull/fetch.h \
	client/pull/local_stub.c client/pull/local_stub.h \
	client/pull/modules.c client/pull/modules.h \
	client/pull/remote.c client/pull/remote.h \
	client/report/collect.c client/report/collect.h \
	client/report/profile.c client/report/profile.h \
	client/report/report.c client/report/report.h \
	client/report/report_json.c \
	client/report/report_text.c \
	client/report/signature.c client/report/signature.h \
	client/report/tree.c client/report/tree.h \
	client/story/account.h \
	client/story/announce.c client/story/announce.h \
	client/story/diagnose.c \
	client/story/fold.c client/story/fold.h \
	client/story/levels.c \
	client/story/moments.c \
	client/story/results.c client/story/results.h \
	client/story/spot.c client/story/spot.h \
	client/story/story.c client/story/story.h \
	client/story/story_json.c \
	client/story/story_text.c \
	client/story/tale.h \
	client/story/unwind.c client/story/unwind.h \
	client/symbols/debug_file.c client/symbols/debug_file.h \
	client/symbols/demangle.c \
	client/symbols/elf_file.c client/symbols/elf_file.h \
	client/symbols/elf_symbols.c client/symbols/elf_symbols.h \
	client/symbols/functions.c client/symbols/functions.h \
	client/symbols/lines.c client/symbols/lines.h \
	client/symbols/runtime.c client/symbols/runtime.h \
	client/symbols/source_text.c client/symbols/source_text.h \
	client/symbols/symbols.c client/symbols/symbols.h \
	client/symbols/syscalls.c client/symbols/syscalls.h \
	client/symbols/unwind_table.c client/symbols/unwind_table.h

# The assembler includes these, which the compiler's dependencies miss.
client/export/html.o: client/export/page.html client/export/page.js

dist_doc_DATA = README.md \
	doc/architecture.md \
	doc/bundles.md \
	doc/ci.md \
	doc/figures.md \
	doc/gdb.md \
	doc/hardware.md \
	doc/interchange.md \
	doc/limits.md \
	doc/lldb.md \
	doc/packets.md \
	doc/page.png \
	doc/reading.md \
	doc/recording.md \
	doc/remote.md \
	doc/story.md \
	doc/translator.md

# "make check" runs the unit tests. "./dev check" adds those that need debuggers and an emulator.
STUB_TESTS = \
	tests/unit/test_collector \
	tests/unit/test_debugging \
	tests/unit/test_packets \
	tests/unit/test_perf \
	tests/unit/test_support \
	tests/unit/test_trace

CLIENT_TESTS = \
	tests/unit/test_decode \
	tests/unit/test_encoder \
	tests/unit/test_split

if HAVE_CMOCKA
check_PROGRAMS = $(STUB_TESTS)
LDADD = libstub.a $(COMMON_LIBS) $(CMOCKA_LIBS)
if CLIENT
check_PROGRAMS += $(CLIENT_TESTS)
LDADD += $(CLIENT_LIBS) $(COMMON_LIBS)
endif
else
check-local:
	@echo "make check needs libcmocka: install libcmocka-dev and run configure again" >&2; exit 1
endif
TESTS = $(check_PROGRAMS)

EXTRA_DIST = dev .ci/run .clang-format .clang-tidy .flake8 \
	doc/example/inventory.c \
	tests/bench/busy.c \
	tests/bench/cipher.c \
	tests/bench/decode_speed.py \
	tests/bench/pull_speed.py \
	tests/bench/raw_client.c \
	tests/bench/stub_speed.py \
	tests/bench/target.c \
	tests/bench/translate_speed.py \
	tests/bench/workload.c \
	tests/bench/wrapper_speed.py \
	tests/e2e/harness.py \
	tests/e2e/perf_data.py \
	tests/e2e/perfetto_query.js \
	tests/e2e/protocol.py \
	tests/e2e/random_program.py \
	tests/e2e/relay.py \
	tests/e2e/test_access.py \
	tests/e2e/test_awkward.py \
	tests/e2e/test_exactness.py \
	tests/e2e/test_export.py \
	tests/e2e/test_flags.py \
	tests/e2e/test_fuzz.py \
	tests/e2e/test_gdb.py \
	tests/e2e/test_import.py \
	tests/e2e/test_install.py \
	tests/e2e/test_lifecycle.py \
	tests/e2e/test_lldb.py \
	tests/e2e/test_ptscope.py \
	tests/e2e/test_pull.py \
	tests/e2e/test_reading.py \
	tests/e2e/test_story.py \
	tests/e2e/test_tls.py \
	tests/e2e/test_trace_packets.py \
	tests/e2e/test_translate.py \
	tests/e2e/test_wrapper.py \
	tests/fuzz/fuzz.h \
	tests/fuzz/fuzz.py \
	tests/fuzz/fuzz_bundle.c \
	tests/fuzz/fuzz_bytecode.c \
	tests/fuzz/fuzz_elf_id.c \
	tests/fuzz/fuzz_framing.c \
	tests/fuzz/fuzz_handlers.c \
	tests/fuzz/fuzz_perf_data.c \
	tests/fuzz/fuzz_replies.c \
	tests/fuzz/fuzz_trace_dat.c \
	tests/fuzz/fuzz_trace_json.c \
	tests/fuzz/rules.mk \
	tests/fuzz/seeds.py \
	tests/guest/guest.py \
	tests/guest/init \
	tests/guest/test_guest.py \
	tests/guest/test_pmu.c \
	tests/programs/Nulls.java \
	tests/programs/awkward.c \
	tests/programs/busy_server.c \
	tests/programs/changes.c \
	tests/programs/debuggee.c \
	tests/programs/endings.c \
	tests/programs/expansions.c \
	tests/programs/failures.c \
	tests/programs/family.c \
	tests/programs/feeder.c \
	tests/programs/flow.c \
	tests/programs/goroutines.go \
	tests/programs/hazards.c \
	tests/programs/interrupter.c \
	tests/programs/laps.c \
	tests/programs/loader.c \
	tests/programs/markers.h \
	tests/programs/narrow.S \
	tests/programs/plugin.c \
	tests/programs/scenes.h \
	tests/programs/spin.go \
	tests/programs/stacks.cc \
	tests/programs/stealth.c \
	tests/programs/steplog.c \
	tests/programs/threads.c \
	tests/programs/throw.cc \
	tests/programs/uncaught.cc \
	tests/run.py \
	tests/unit/unit.h
