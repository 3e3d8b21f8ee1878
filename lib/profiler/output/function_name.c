/* SPDX-License-Identifier: MIT */
/* Shortens names by tables of the prefixes and suffixes that compilers and profilers add. */
#include "lib/profiler/output/function_name.h"

#include <ctype.h>
#include <fnmatch.h>

#include "lib/util/alloc.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"
#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define SYMBOL_CHARACTERS "abcdefghijklmnopqrstuvwxyz_." CAPITALS DIGITS
#define ANONYMOUS "(anonymous namespace)"
#define RUST_HASH_DIGITS 16
#define ADDRESS_DIGITS 16

/* Fixed text around a run of at least so many of some characters. */
struct name_suffix {
	const char *start, *run;
	size_t min_run;
	const char *end;
};

/* A letter stands for JIT code, a waker, or a tier of the JVM. The kernel's is the reader's. */
static const struct name_suffix inlined_mark = { "_[i]" }, marks[] = {
	{ "_[", "jw01", 1, "]" },
	{ "+0x", HEX_DIGITS, 1 },
	{ "@@", SYMBOL_CHARACTERS, 1 },
	{ "@", CAPITALS DIGITS "_.", 4 },
	{},
};

/* These follow a binary that stands for a function without a name. */
static const struct name_suffix binary_marks[] = { { " <", HEX_DIGITS, 1, ">" },
						   { " (deleted)" },
						   {} };

/* A bare ".cold" is not here, since main.cold may be a function in Go. */
static const struct name_suffix build_suffixes[] = {
	{ " [clone .", SYMBOL_CHARACTERS, 1, "]" },
	{ ".constprop.", DIGITS, 1 },
	{ ".isra.", DIGITS, 1 },
	{ ".part.", DIGITS, 1 },
	{ ".cold.", DIGITS, 1 },
	{ ".constprop.", DIGITS, 1, ".cold" },
	{ ".isra.", DIGITS, 1, ".cold" },
	{ ".part.", DIGITS, 1, ".cold" },
	{ ".lto_priv.", DIGITS, 1 },
	{ ".llvm.", DIGITS "ABCDEF", 1 },
	{ ".__uniq.", DIGITS, 1 },
	{ ".localalias" },
	{ ".abi0" },
	{ "::h", HEX_DIGITS, RUST_HASH_DIGITS },
	{},
};

static const struct name_suffix qualifiers[] = {
	{ " const" }, { " volatile" }, { " ", "&", 1 }, {}
};

/* A longer prefix comes before its own prefix. */
static const struct {
	const char *start, *replacement;
	bool is_certain;
} aliases[] = {
	{ "__x64_sys_", "sys_", true },
	{ "__ia32_sys_", "sys_", true },
	{ "__arm64_sys_", "sys_", true },
	{ "__do_sys_", "sys_", true },
	{ "__se_sys_", "sys_", true },
	{ "__vdso_", "", true },
	{ "__memmove_", "__memcpy_", true },
	{ "__GI_", "", true },
	{ "__libc_start_main_impl", "start_main", true },
	{ "__libc_", "", true },
	{ "_IO_new_", "", true },
	{ "_IO_", "", true },
	{ "___", "" },
	{ "__", "" },
};

static bool ends_with(const char *name, size_t length, const char *end)
{
	return length >= strlen(end) && memcmp(name + length - strlen(end), end, strlen(end)) == 0;
}

/* Shortens *length. Something always remains. */
static bool cut_suffix(const char *name, size_t *length, const struct name_suffix *suffix)
{
	size_t run_end, at;

	if (!ends_with(name, *length, suffix->end ?: ""))
		return false;
	at = run_end = *length - strlen(suffix->end ?: "");
	while (suffix->run && at > 0 && strchr(suffix->run, name[at - 1]) &&
	       !ends_with(name, at, suffix->start))
		at--;
	if (run_end - at < suffix->min_run || at <= strlen(suffix->start) ||
	    !ends_with(name, at, suffix->start))
		return false;
	*length = at - strlen(suffix->start);
	return true;
}

/* Returns the length without any of those, in any order. */
static size_t length_without(const char *name, const struct name_suffix *table)
{
	size_t length = strlen(name);

	for (const struct name_suffix *suffix = table; suffix->start;)
		suffix = cut_suffix(name, &length, suffix) ? table : suffix + 1;
	return length;
}

static void move_up(char *to, const char *from)
{
	memmove(to, from, strlen(from) + 1);
}

bool function_name_drop_marks(char *name)
{
	size_t length = strlen(name);
	bool is_inlined = cut_suffix(name, &length, &inlined_mark);

	name[length] = '\0';
	name[length = length_without(name, marks)] = '\0';

	/* For a frame without a name, stackcollapse-perf.pl has [[vdso]] or [libc.so.6 <2724a>]. */
	if (*name == '[' && ends_with(name, length, "]")) {
		name[length - 1] = '\0';
		if (name[1] == '[' && name[length - 2] == ']')
			move_up(name, name + 1);
		else
			memcpy(name + length_without(name, binary_marks), "]", 2);
	}
	/* The name of a perf map has the pid of one run. */
	if (fnmatch("\\[perf-[0-9]*.map]", name, 0) == 0)
		memcpy(name, "[JIT]", sizeof("[JIT]"));
	return is_inlined;
}

void function_name_drop_build(char *name)
{
	char *out = name;

	name[length_without(name, build_suffixes)] = '\0';

	/* c++filt follows each Rust crate with a hash, whose leading zeros it leaves out. */
	for (const char *in = name; *in;) {
		size_t digits = *in == '[' && in > name ? strspn(in + 1, HEX_DIGITS) : 0;

		if (digits >= RUST_HASH_DIGITS - 4 && skip_prefix(in + 1 + digits, "]::"))
			in += digits + strlen("[]");
		/* The JVM names the class of a lambda after its address. */
		if (skip_prefix(in, "/0x") && strspn(in + 3, HEX_DIGITS) == ADDRESS_DIGITS &&
		    in[3 + ADDRESS_DIGITS] == '.')
			in += 3 + ADDRESS_DIGITS;
		*out++ = *in++;
	}
	*out = '\0';
}

/* Returns where the name of a function template begins, after its return type. */
static const char *skip_return_type(const char *name)
{
	const char *start = name;
	int brackets = 0, angles = 0;

	for (const char *c = name; *c; c++) {
		if (skip_prefix(c, "operator") && (c == name || strchr(" :", c[-1])) &&
		    !isalnum((unsigned char)c[8]) && c[8] != '_') {
			if (brackets == 0 && angles == 0)
				break;
			c += 7 + strspn(c + 8, "<>=-");
			continue;
		}
		brackets += (strchr("([{", *c) != NULL) - (strchr(")]}", *c) != NULL);
		if (brackets == 0)
			angles += (*c == '<') - (*c == '>');
		if (*c == ' ' && brackets == 0 && angles == 0 && !skip_prefix(c, " const::"))
			start = c + 1;
	}
	return start;
}

/* Go's table of functions has [...] where its symbols have the shapes of the types. */
static void drop_go_types(char *name)
{
	char *opening = strstr(name, "[go.shape."), *closing = strrchr(name, ']');

	if (opening && closing && closing > opening)
		move_up(mempcpy(opening, "[...", 4), closing);
}

void function_name_drop_signature(char *name)
{
	size_t length;
	int depth = 0;

	drop_go_types(name);
	length = length_without(name, qualifiers);
	if (!ends_with(name, length, ")") || ends_with(name, length, "::operator()"))
		return;
	do {
		length--;
		depth += (name[length] == ')') - (name[length] == '(');
	} while (length > 0 && depth > 0);

	/* Python's and Ruby's profilers put the file there, after a space. */
	if (length == 0 || name[length - 1] == ' ')
		return;
	name[length] = '\0';
	if (name[length - 1] == '>')
		move_up(name, skip_return_type(name));
}

void function_name_collapse(char *name)
{
	bool is_go_method = strstr(name, ".(");
	const char *in = name;
	char *out = name;

	function_name_drop_signature(name);
	/* This is how the JVM spells a class. */
	in += *in == 'L' && strchr(in, '/') && strchr(in, ';');
	for (; *in && !skip_prefix(in, "->"); in++) {
		if (*in == '(' && !is_go_method && !skip_prefix(in, ANONYMOUS))
			break;
		/* LLVM's demangler closes nested templates without a space. */
		if (!strchr("\"'", *in) && !(skip_prefix(in, " >") && out > name && out[-1] == '>'))
			*out++ = (char)(*in == ';' ? ':' : *in);
	}
	while (out > name && out[-1] == ' ')
		out--;
	if (out > name)
		*out = '\0';
}

void function_name_drop_part(char *name)
{
	name[length_without(name, (struct name_suffix[]){ { ".cold" }, {} })] = '\0';
	move_up(name, skip_prefix(name, "__vdso_") ?: name);
}

void function_name_drop_alias(char *name)
{
	const char *rest = name;

	for (size_t i = 0; i < ARRAY_SIZE(aliases); i++) {
		const char *after = skip_prefix(rest, aliases[i].start);

		if (after)
			rest = memcpy(name + (after - name) - strlen(aliases[i].replacement),
				      aliases[i].replacement, strlen(aliases[i].replacement));
	}
	move_up(name, rest + streq(rest, "cfree"));

	/* stat64 is stat, but the system call getdents64 is not getdents. */
	if (!skip_prefix(name, "sys_"))
		name[length_without(name, (struct name_suffix[]){ { "64" }, {} })] = '\0';
}

bool function_name_is_alias(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(aliases); i++)
		if (aliases[i].is_certain && skip_prefix(name, aliases[i].start))
			return true;
	return streq(name, "cfree");
}

char *function_name_rust_symbol(const char *name)
{
	const char *hash = strrchr(name, ':');
	char *symbol, *out;

	if (!hash || !strpbrk(name, "$.") || hash[1] != 'h' ||
	    strspn(hash + 2, HEX_DIGITS) != RUST_HASH_DIGITS || strpbrk(name, " <"))
		return NULL;
	symbol = xmalloc(2 * strlen(name) + sizeof("_ZNE"));
	out = stpcpy(symbol, "_ZN");
	for (size_t n; (n = strcspn(name, ":")) > 0; name += n + strspn(name + n, ":"))
		out += sprintf(out, "%zu%.*s", n, (int)n, name);
	memcpy(out, "E", 2);
	return symbol;
}
