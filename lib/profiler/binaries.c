/* SPDX-License-Identifier: MIT */
/* Opens the files behind executable mappings, and looks up the unwinding rules of their sites. */
#include "lib/profiler/binaries.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>

#include "lib/profiler/debug_file.h"
#include "lib/profiler/untrusted.h"
#include "lib/util/clock.h"
#include "lib/util/file.h"

/* The memory for the call frame information and Go's tables of all binaries together. */
#define CFI_BUDGET_BYTES (UINT64_C(1) << 30)
/* The most that is read of all perf maps and MiniDebugInfo, since a container can make any number.
 */
#define NAMES_BUDGET_BYTES (UINT64_C(1) << 30)
/*
 * Crafted rules can make each lookup slow, and samples are lost meanwhile. Time beyond
 * USUAL_LOOKUP_NS counts as delay, and a binary gets no more lookups after MAX_DELAY_NS of it.
 */
#define USUAL_LOOKUP_NS NS_PER_MS
#define MAX_DELAY_NS NS_PER_S
/* Descriptors that binaries may not take, so that /proc and the output can still be opened. */
#define RESERVED_DESCRIPTORS 32
/* Code without rules that is this close after the entry point is taken to be _start. */
#define ENTRY_CODE_BYTES 128
/* As much of a command line or an environment as is searched for a flag. */
#define MAX_ARGUMENT_BYTES (256 << 10)

#define VDSO "[vdso]"
#define DELETED " (deleted)"

static enum language language_of(const char *path)
{
	static const struct {
		const char *pattern;
		enum language language;
	} files[] = {
		{ "libjvm.so", LANGUAGE_JAVA },
		{ "node?(js)?([-0-9]*)", LANGUAGE_NODE },
		{ "libnode.so*", LANGUAGE_NODE },
		{ "?(lib|platform-)python?([0-9]*)", LANGUAGE_PYTHON },
	};

	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		if (fnmatch(files[i].pattern, basename(path), FNM_EXTMATCH) == 0)
			return files[i].language;
	return LANGUAGE_OTHER;
}

static struct binary *binary_new(struct binaries *binaries, int kind, const char *path)
{
	struct binary *binary = arena_alloc(&binaries->arena, 1, sizeof(*binary));

	path = arena_strdup(&binaries->arena, path);
	*binary = (struct binary){ kind, path, .fd = -1, .debug_fd = -1, .root_fd = -1 };
	binary->language = language_of(path);
	LL_PREPEND(binaries->all, binary);
	return binary;
}

void binaries_init(struct binaries *binaries, bool unwinding)
{
	*binaries = (struct binaries){
		.unwinding = unwinding,
		.names_budget_bytes = NAMES_BUDGET_BYTES,
		.max_fd = getdtablesize() - RESERVED_DESCRIPTORS,
	};
	binaries->kernel = binary_new(binaries, BINARY_KERNEL, PROFILE_KERNEL_BINARY);
	memory_budget_init(CFI_BUDGET_BYTES, &binaries->cfi_budget);
}

void binaries_done(struct binaries *binaries)
{
	for (struct binary *binary = binaries->all; binary; binary = binary->next) {
		go_table_free(binary->go);
		elf_image_done(&binary->image);
		closep(&binary->fd);
		closep(&binary->debug_fd);
	}
	for (struct intern_entry *root = binaries->roots; root; root = root->hh.next)
		closep(root->value);
	memory_budget_done(&binaries->cfi_budget);
	arena_done(&binaries->arena);
}

/* Returns fd, or -1 if it is an error or cannot be spared for the rest of the profile. */
static int keep_fd(struct binaries *binaries, int fd)
{
	if (fd > binaries->max_fd) {
		binaries->out_of_descriptors = true;
		closep(&fd);
	}
	return fd < 0 ? -1 : fd;
}

int binaries_root_of(struct binaries *binaries, uint32_t pid)
{
	CLEANUP(closep) int fd = -1;
	struct stat root, mounts;
	struct intern_entry *known;
	char path[64];
	bool is_new;

	snprintf(path, sizeof(path), "/proc/%u/root", pid);
	fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 && errno == EACCES)
		return -EACCES;
	snprintf(path, sizeof(path), "/proc/%u/ns/mnt", pid);
	if (fd < 0 || fstat(fd, &root) < 0 || stat(path, &mounts) < 0)
		return -1;

	const uint64_t key[] = { root.st_dev, root.st_ino, mounts.st_ino };
	known = intern(&binaries->roots, &binaries->arena, key, sizeof(key), sizeof(int), &is_new);
	if (is_new)
		*(int *)known->value = keep_fd(binaries, TAKE_FD(fd));
	return *(int *)known->value;
}

static bool link_is(const char *link, const char *path)
{
	char text[PATH_MAX];
	ssize_t length = readlink(link, text, sizeof(text));

	return length >= 0 && (size_t)length == strlen(path) && memcmp(text, path, length) == 0;
}

/*
 * Opens a region's file through /proc/PID/map_files. This finds a deleted file too, but needs
 * privileges and a process that still has the file mapped.
 */
static int open_mapped(uint32_t pid, const struct binary_region *region)
{
	CLEANUP(closep) int fd = -1;
	char link[96];
	struct stat st;

	snprintf(link, sizeof(link), "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, pid, region->start,
		 region->end);
	fd = untrusted_open_link(link, &st);

	/* On overlayfs, a mapping may have the inode number of the layer below. */
	return fd >= 0 && (st.st_ino == region->inode || link_is(link, region->path)) ?
		       TAKE_FD(fd) :
		       -1;
}

static bool open_in_root(struct binaries *binaries, struct binary *binary, int root_fd,
			 const struct binary_region *region)
{
	struct stat st;
	CLEANUP(closep) int fd = untrusted_open(root_fd, region->path, &st);

	binary->denied |= fd == -EACCES || root_fd == -EACCES;
	if (fd < 0 || st.st_ino != region->inode)
		return false;
	binary->fd = keep_fd(binaries, TAKE_FD(fd));
	binary->root_fd = root_fd;
	return true;
}

static void open_file(struct binaries *binaries, struct binary *binary, uint32_t pid, int root_fd,
		      const struct binary_region *region)
{
	binary->root_fd = root_fd;
	binary->fd = keep_fd(binaries, open_mapped(pid, region));
	if (binary->fd >= 0 || open_in_root(binaries, binary, root_fd, region))
		return;

	/* A process that exited before its root was read most likely shared that of another. */
	for (struct intern_entry *root = binaries->roots; root_fd < 0 && root; root = root->hh.next)
		if (open_in_root(binaries, binary, *(int *)root->value, region))
			return;
}

struct binary *binaries_of_region(struct binaries *binaries, uint32_t pid, int root_fd,
				  const struct binary_region *region)
{
	size_t length = strnlen(region->path, PATH_MAX - 1);
	struct {
		uint64_t device, inode;
		char path[PATH_MAX];
	} key;
	struct intern_entry *entry;
	struct binary **binary;
	int kind = BINARY_FILE;

	if ((region->inode == 0 || region->path[0] != '/') && !streq(region->path, VDSO))
		return NULL;
	if (length > strlen(DELETED) && streq(region->path + length - strlen(DELETED), DELETED))
		length -= strlen(DELETED);
	*(char *)mempcpy(key.path, region->path, length) = '\0';
	key.device = region->device;
	key.inode = region->inode;

	/* A 32-bit process has another vDSO, of which there is no copy here. */
	if (streq(key.path, VDSO) && region->start > UINT32_MAX)
		key.inode = kind = BINARY_VDSO;

	entry = intern(&binaries->files, &binaries->arena, &key, 2 * sizeof(uint64_t) + length,
		       sizeof(*binary), NULL);
	binary = entry->value;
	*binary = *binary ?: binary_new(binaries, kind, key.path);
	(*binary)->deleted |= streq(region->path + length, DELETED);
	if ((*binary)->fd < 0 && key.path[0] == '/')
		open_file(binaries, *binary, pid, root_fd, region);
	return *binary;
}

struct binary *binaries_add_jit(struct binaries *binaries, uint32_t pid, int root_fd)
{
	CLEANUP(file_text_done) struct file_text status = {};
	struct binary *binary;
	uid_t owner = 0;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%u/status", pid);
	for (const char *line = file_read(AT_FDCWD, path, &status) == 0 ? status.text : NULL; line;
	     line = next_line(line)) {
		const char *rest;

		/* The last value is the pid in the process's own namespace. */
		if ((rest = skip_prefix(line, "NSpid:")))
			for (char *end; *rest == '\t'; rest = end)
				pid = strtoul(rest + 1, &end, 10);
		if ((rest = skip_prefix(line, "Uid:")))
			owner = strtoul(rest, NULL, 10);
	}

	snprintf(path, sizeof(path), "/tmp/perf-%u.map", pid);
	binary = binary_new(binaries, BINARY_JIT, path);
	binary->root_fd = root_fd;
	binary->owner = owner;
	return binary;
}

/* Looks in a process's "cmdline" or "environ". */
static bool was_started_with(uint32_t pid, const char *file, const char *text)
{
	CLEANUP(freep) char *path = xasprintf("/proc/%u/%s", pid, file);
	CLEANUP(freep) char *words = xmalloc(MAX_ARGUMENT_BYTES);
	CLEANUP(fclosep) FILE *stream = fopen(path, "re");

	return stream &&
	       memmem(words, fread(words, 1, MAX_ARGUMENT_BYTES, stream), text, strlen(text));
}

void binaries_set_language(struct binary *jit, uint32_t pid, enum language language)
{
	jit->language = language;
	jit->has_frame_pointer_flag = language == LANGUAGE_JAVA &&
				      (was_started_with(pid, "cmdline", JAVA_FRAME_POINTER_FLAG) ||
				       was_started_with(pid, "environ", JAVA_FRAME_POINTER_FLAG));
}

void binaries_open_perf_map(struct binaries *binaries, struct binary *binary)
{
	struct stat st;
	int r = untrusted_open(binary->root_fd, binary->path, &st);
	CLEANUP(closep) int fd = keep_fd(binaries, r);

	binary->denied = r == -EACCES || binary->root_fd == -EACCES;

	/* Anybody can put a file in /tmp. */
	if (fd >= 0 && (st.st_uid == 0 || st.st_uid == binary->owner))
		SWAP(fd, binary->fd);
}

void binaries_find_perf_maps(struct binaries *binaries)
{
	for (struct binary *binary = binaries->all; binary; binary = binary->next)
		if (binary->kind == BINARY_JIT && binary->sites && binary->fd < 0)
			binaries_open_perf_map(binaries, binary);
}

static void load(struct binaries *binaries, struct binary *binary)
{
	struct elf_image *image = &binary->image;
	int r = -ENOEXEC;

	if (binary->loaded || (binary->kind == BINARY_FILE && binary->fd < 0))
		return;
	binary->loaded = true;
	binary->lacks_tmp =
		faccessat(binary->root_fd, "tmp", W_OK, AT_EACCESS | AT_SYMLINK_NOFOLLOW) < 0 &&
		(errno == EROFS || errno == ENOENT);

	if (binary->kind == BINARY_JIT)
		binaries_open_perf_map(binaries, binary);
	if (binary->kind == BINARY_FILE)
		r = elf_image_init(binary->fd, image);
	if (binary->kind == BINARY_VDSO)
		r = elf_image_init_vdso(image);
	if (r < 0)
		return;

	if (binaries->unwinding)
		elf_image_load_cfi(image, &binaries->cfi_budget.bytes_left);
	binary->image_is_native = image->native;
	binary->go = go_table_new(image, &binaries->cfi_budget.bytes_left);
	binary->debug_fd = keep_fd(binaries, debug_file_open(image, binary->root_fd, binary->path));
}

bool binaries_is_jit_memory(struct binaries *binaries, struct binary *binary)
{
	static const char *const prefixes[] = { "/memfd:", "/dev/zero", "/anon_hugepage", "/SYSV" };

	load(binaries, binary);
	for (size_t i = 0; !binary->image.elf && i < ARRAY_SIZE(prefixes); i++)
		if (skip_prefix(binary->path, prefixes[i]))
			return true;
	return false;
}

static const struct cfi_rules *find_rules(struct binaries *binaries, struct binary *binary,
					  uint64_t address)
{
	const struct elf_image *image = &binary->image;
	const struct cfi_rules *rules;

	if ((!image->eh_frame && !image->debug_frame) || binary->delay_ns > MAX_DELAY_NS)
		return NULL;
	memory_budget_enter(&binaries->cfi_budget);
	rules = cfi_rules_at(image->eh_frame, address, &binaries->arena) ?:
			cfi_rules_at(image->debug_frame, address, &binaries->arena);
	binary->delay_ns +=
		saturating_sub(memory_budget_leave(&binaries->cfi_budget), USUAL_LOOKUP_NS);
	return rules;
}

struct binary_site *binaries_site(struct binaries *binaries, struct binary *binary,
				  uint64_t position)
{
	const struct elf_image *image = &binary->image;
	struct arena *arena = &binaries->arena;
	struct intern_entry *entry;
	struct binary_site *site;
	uint64_t address;
	bool is_new;

	load(binaries, binary);
	address = elf_image_address(image, position);
	entry = intern(&binary->sites, arena, &address, sizeof(address), sizeof(*site), &is_new);
	site = entry->value;
	if (is_new) {
		site->binary = binary;
		site->address = address;
		site->rules = find_rules(binaries, binary, address);
		site->frameless = binaries->unwinding && go_table_is_frameless(binary->go, address);
		site->entry_point =
			!site->rules && image->entry && address - image->entry < ENTRY_CODE_BYTES;
	}
	return site;
}
