/* SPDX-License-Identifier: MIT */
/* Judges a stack by the code in which it ends, and by the frames that have no names. */
#include "lib/profiler/diagnosis.h"

#include "lib/profiler/capabilities.h"

#define PYTHON_INTERPRETER "_PyEval_EvalFrameDefault"

static bool is_named(const struct binary_site *site, const char *name)
{
	return streq(site->frame->function ?: "", name);
}

/* What calls these may have neither rules, as in musl, nor frame pointers, as in glibc. */
static bool reaches_start(const struct unwind_trace *trace)
{
	static const char *const names[] = { "main",
					     "start_thread",
					     "__libc_start_call_main",
					     "__libc_start_main",
					     "runtime.mstart0",
					     "node::Start(int, char**)" };

	for (size_t i = 0; i < trace->n; i++)
		for (size_t j = 0; j < ARRAY_SIZE(names); j++)
			if (trace->sites[i]->binary->kind == BINARY_FILE &&
			    is_named(trace->sites[i], names[j]))
				return true;
	return false;
}

static bool is_unopened(const struct binary *binary)
{
	return binary->kind == BINARY_FILE ? binary->fd < 0 && binary->path[0] == '/' :
					     binary->denied;
}

/* Returns whether the flags of a C compiler are something that a user could apply to it. */
static bool takes_c_flags(const struct binary *binary)
{
	const char *name = basename(binary->path);

	return binary->kind == BINARY_FILE && !binary->language && !binary->go &&
	       !skip_prefix(name, "libc.so") && !skip_prefix(name, "ld-musl");
}

static enum diagnosis_end end_in(const struct binary *last, enum unwind_result result,
				 const struct perf_sampler_info *info)
{
	bool larger_copy = info->stack_kib > 0 && info->stack_kib < PERF_SAMPLER_MAX_STACK_KIB;

	if (result == UNWIND_TOO_DEEP)
		return END_FRAME_LIMIT;
	if (result == UNWIND_CHAIN_LIMIT)
		return larger_copy ? END_SMALL_COPY : END_CHAIN_LIMIT;
	if (last->kind == BINARY_JIT && last->language == LANGUAGE_JAVA &&
	    !last->has_frame_pointer_flag)
		return END_IN_JAVA;
	if (result == UNWIND_COPY_TOO_SMALL && larger_copy)
		return END_SMALL_COPY;
	if (result == UNWIND_COPY_TOO_SMALL)
		return takes_c_flags(last) ? END_LARGE_STACK : END_LARGE_STACK_OF_RUNTIME;
	if (!info->stack_kib && (last->image_is_native || last->language == LANGUAGE_PYTHON))
		return END_NEEDS_DWARF;
	if (!takes_c_flags(last))
		return END_UNEXPLAINED;
	return result == UNWIND_MISSING_PAGE	 ? END_MISSING_PAGE :
	       result == UNWIND_NO_FRAME_POINTER ? END_NO_FRAME_POINTER :
						   END_NO_RULES;
}

static enum diagnosis_end end_of(const struct unwind_trace *trace,
				 const struct perf_sampler_info *info)
{
	const struct binary *last = trace->n > 0 ? trace->sites[trace->n - 1]->binary : NULL;

	if (trace->result == UNWIND_DENIED)
		return END_UNOPENED;

	/* Without its rules, a binary is left by what may only look like a frame pointer. */
	if (last && last->kind == BINARY_FILE && is_unopened(last) &&
	    (info->stack_kib || trace->result == UNWIND_NO_FRAME_POINTER))
		return END_UNOPENED;
	if (trace->result == UNWIND_COMPLETE || reaches_start(trace))
		return END_COMPLETE;
	return last ? end_in(last, trace->result, info) : END_UNEXPLAINED;
}

static void count_unopened(struct diagnosis *diagnosis, const struct unwind_trace *trace,
			   uint64_t n_samples)
{
	bool any = trace->result == UNWIND_DENIED;

	diagnosis->capabilities |= any ? CAPABILITIES_TO_OPEN : 0;
	for (size_t i = 0; i < trace->n; i++) {
		const struct binary *binary = trace->sites[i]->binary;

		if (!is_unopened(binary))
			continue;
		any = true;
		diagnosis->capabilities |= (binary->denied ? CAPABILITIES_TO_OPEN : 0) |
					   (binary->deleted ? CAPABILITIES_TO_OPEN_DELETED : 0);
	}
	diagnosis->unopened += any ? n_samples : 0;
}

static void count_unnamed(struct diagnosis *diagnosis, const struct unwind_trace *trace,
			  uint64_t n_samples)
{
	const struct binary *jit = NULL, *python = NULL, *runtime;
	struct diagnosis_language *counts;
	bool unnamed = false;

	for (size_t i = 0; i < trace->n; i++) {
		const struct binary_site *site = trace->sites[i];

		/* With a perf map, the interpreter's caller is generated code. */
		if (i + 1 < trace->n && is_named(site, PYTHON_INTERPRETER))
			python = site->binary;
		if (site->binary->kind == BINARY_JIT) {
			jit = site->binary;
			unnamed |= !site->frame->function;
		}
	}
	runtime = jit ?: python;
	if (!runtime)
		return;
	counts = &diagnosis->languages[jit ? jit->language : LANGUAGE_PYTHON];
	counts->samples += n_samples;

	/* Only Java's map is a snapshot. The others, once they exist, are as good as they get. */
	if (jit &&
	    (!unnamed || jit->denied || (jit->has_perf_map && jit->language != LANGUAGE_JAVA)))
		return;
	counts->unnamed += n_samples;
	counts->lacks_tmp |= runtime->lacks_tmp;
}

bool diagnosis_add(struct diagnosis *diagnosis, const struct perf_sampler_info *info,
		   const struct unwind_trace *trace, uint64_t n_samples)
{
	enum diagnosis_end end = end_of(trace, info);

	diagnosis->ends[end] += n_samples;
	count_unopened(diagnosis, trace, n_samples);
	count_unnamed(diagnosis, trace, n_samples);
	return end == END_COMPLETE;
}
