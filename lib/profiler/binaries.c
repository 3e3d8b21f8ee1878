/* SPDX-License-Identifier: MIT */
#include "lib/profiler/binaries.h"

#include <inttypes.h>
#include <limits.h>
#include <sys/resource.h>

#include "lib/profiler/demangle.h"
#include "lib/profiler/kernel_symbols.h"
#include "lib/profiler/output/formats.h"
#include "lib/profiler/untrusted.h"
#include "lib/util/clock.h"
#include "lib/util/file.h"

#define CFI_BUDGET_BYTES (UINT64_C(1) << 30)
#define PERF_MAP_BUDGET_BYTES (UINT64_C(1) << 30)
#define USUAL_LOOKUP_NS NS_PER_MS
#define MAX_DELAY_NS NS_PER_S
#define RESERVED_DESCRIPTORS 32
#define ENTRY_CODE_BYTES 128
#define VDSO "[vdso]"
#define DELETED " (deleted)"

static struct binary *binary_new(struct binaries *binaries, int kind, const char *path)
{
	struct binary *binary = arena_alloc(&binaries->arena, 1, sizeof(*binary));

	path = arena_strdup(&binaries->arena, path);
	if (!binary || !path)
		return NULL;
	*binary = (struct binary){ kind, path, .fd = -1, .debug_fd = -1, .root_fd = -1 };
	LL_PREPEND(binaries->all, binary);
	return binary;
}

int binaries_init(struct binaries *binaries, bool unwinding)
{
	struct rlimit limit = {};

	getrlimit(RLIMIT_NOFILE, &limit);
	*binaries = (struct binaries){
		.unwinding = unwinding,
		.perf_map_bytes_left = PERF_MAP_BUDGET_BYTES,
		.max_fd = (int)min_u64(limit.rlim_cur, INT_MAX) - RESERVED_DESCRIPTORS,
	};
	binaries->kernel = binary_new(binaries, BINARY_KERNEL, PROFILE_KERNEL_BINARY);
	if (!binaries->kernel)
		return -ENOMEM;
	memory_budget_init(CFI_BUDGET_BYTES, &binaries->cfi_budget);
	return 0;
}

void binaries_done(struct binaries *binaries)
{
	for (struct binary *binary = binaries->all; binary; binary = binary->next) {
		elf_image_done(&binary->image);
		closep(&binary->fd);
		closep(&binary->debug_fd);
		intern_done(&binary->sites);
	}
	for (struct intern_entry *root = binaries->roots; root; root = root->hh.next)
		closep(root->value);
	if (TAKE_PTR(binaries->kernel))
		memory_budget_done(&binaries->cfi_budget);
	intern_done(&binaries->roots);
	intern_done(&binaries->files);
	arena_done(&binaries->arena);
}

/* Gives -1 for an error, and for a descriptor that cannot be spared for the whole recording. */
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
	snprintf(path, sizeof(path), "/proc/%u/ns/mnt", pid);
	if (fd < 0 || fstat(fd, &root) < 0 || stat(path, &mounts) < 0)
		return -1;

	const uint64_t key[] = { root.st_dev, root.st_ino, mounts.st_ino };
	known = intern(&binaries->roots, &binaries->arena, key, sizeof(key), sizeof(int), &is_new);
	if (known && is_new)
		*(int *)known->value = keep_fd(binaries, TAKE_FD(fd));
	return known ? *(int *)known->value : -1;
}

bool binary_region_is_backed(const struct binary_region *region)
{
	return (region->inode != 0 && region->path[0] == '/') || streq(region->path, VDSO);
}

static bool link_is(const char *link, const char *path)
{
	char text[PATH_MAX];
	ssize_t length = readlink(link, text, sizeof(text));

	return length >= 0 && (size_t)length == strlen(path) && memcmp(text, path, length) == 0;
}

/* This finds a deleted file too, but takes privileges, and a process that still has it mapped. */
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

	/* A process that came from outside, and is gone, most likely shared another's root. */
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
	if (!entry)
		return NULL;
	binary = entry->value;
	*binary = *binary ?: binary_new(binaries, kind, key.path);
	if (*binary && (*binary)->fd < 0 && key.path[0] == '/')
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

		/* The last is the pid that the process knows itself by. */
		if ((rest = skip_prefix(line, "NSpid:")))
			for (char *end; *rest == '\t'; rest = end)
				pid = strtoul(rest + 1, &end, 10);
		if ((rest = skip_prefix(line, "Uid:")))
			owner = strtoul(rest, NULL, 10);
	}

	snprintf(path, sizeof(path), "/tmp/perf-%u.map", pid);
	binary = binary_new(binaries, BINARY_JIT, path);
	if (binary) {
		binary->root_fd = root_fd;
		binary->owner = owner;
	}
	return binary;
}

/* A map that is written anew takes the place of the one that is open. */
static void binaries_open_perf_map(struct binaries *binaries, struct binary *binary)
{
	struct stat st;
	CLEANUP(closep)
	int fd = keep_fd(binaries, untrusted_open(binary->root_fd, binary->path, &st));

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
	if (!image->symtab)
		binary->debug_fd = keep_fd(
			binaries, elf_image_open_debug_file(image, binary->root_fd, binary->path));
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

/* A binary that keeps the recording waiting has no more rules. */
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
	if (!entry)
		return NULL;

	site = entry->value;
	if (is_new) {
		site->address = address;
		site->rules = find_rules(binaries, binary, address);
		site->entry_point =
			!site->rules && image->entry && address - image->entry < ENTRY_CODE_BYTES;
	}
	return site;
}

static void answer_from_perf_map(struct binaries *binaries, struct binary *binary,
				 struct symbols_query *queries, size_t n)
{
	CLEANUP(fclosep) FILE *map = NULL;
	struct stat st;
	uint64_t bytes;

	if (binary->fd < 0 || fstat(binary->fd, &st) < 0 || !(map = fdopen(binary->fd, "r")))
		return;
	binary->fd = -1;
	bytes = min_u64(st.st_size,
			min_u64(ELF_IMAGE_MAX_TABLE_BYTES, binaries->perf_map_bytes_left));
	binaries->perf_map_bytes_left -= symbols_from_perf_map(map, bytes, queries, n);
}

static void answer(struct binaries *binaries, struct binary *binary, struct symbols_query *queries,
		   size_t n)
{
	CLEANUP(elf_image_done) struct elf_image debug = {};

	if (binary->kind == BINARY_KERNEL) {
		kernel_symbols_find(queries, n);
		binaries->kernel_hidden = true;
		for (size_t i = 0; i < n; i++)
			binaries->kernel_hidden &= !queries[i].name;
	} else if (binary->kind == BINARY_JIT) {
		binaries_open_perf_map(binaries, binary);
		answer_from_perf_map(binaries, binary, queries, n);
	} else if (binary->debug_fd >= 0 && elf_image_init(binary->debug_fd, &debug) == 0) {
		elf_image_find_symbols(&debug, queries, n);
	} else {
		elf_image_find_symbols(&binary->image, queries, n);
	}
}

static const struct profile_frame *add_frame(struct profile *profile, const struct binary *binary,
					     const struct symbols_query *query,
					     const char *demangled)
{
	struct profile_frame frame = {
		.function = demangled ?: query->name,
		.symbol = query->name,
		.binary = binary->path,
		.build_id = *binary->image.build_id ? binary->image.build_id : NULL,
		.kernel = binary->kind == BINARY_KERNEL,
	};

	/* What merely points into executable memory could be any bytes of the stack. */
	if (!frame.kernel && (query->name || binary->kind != BINARY_JIT)) {
		frame.address = query->address;
		frame.offset = query->name ? query->address - query->start : 0;
	}
	return profile_add_frame(profile, &frame);
}

static int by_address(const struct intern_entry *a, const struct intern_entry *b)
{
	const struct binary_site *x = a->value, *y = b->value;

	return (x->address > y->address) - (x->address < y->address);
}

static int name_sites(struct binaries *binaries, struct binary *binary, struct profile *profile)
{
	size_t n = HASH_COUNT(binary->sites), i = 0;
	CLEANUP(freep) struct symbols_query *queries = calloc(n, sizeof(*queries));
	CLEANUP(freep) char **demangled = calloc(n, sizeof(*demangled));
	struct intern_entry *entry;
	int r = 0;

	if (!queries || !demangled)
		return -ENOMEM;
	HASH_SORT(binary->sites, by_address);
	for (entry = binary->sites; entry; entry = entry->hh.next)
		queries[i++].address = ((struct binary_site *)entry->value)->address;

	answer(binaries, binary, queries, n);
	demangle_names(queries, n, demangled);

	for (entry = binary->sites, i = 0; entry; entry = entry->hh.next, i++) {
		struct binary_site *site = entry->value;

		site->frame = add_frame(profile, binary, &queries[i], demangled[i]);
		if (!site->frame)
			r = -ENOMEM;
		free(queries[i].name);
		free(demangled[i]);
	}
	return r;
}

int symbolize_binaries(struct binaries *binaries, struct profile *profile)
{
	for (struct binary *binary = binaries->all; binary; binary = binary->next) {
		int r = binary->sites ? name_sites(binaries, binary, profile) : 0;

		if (r < 0)
			return r;
		/* So that only one table of symbols is in memory at a time. */
		elf_image_done(&binary->image);
	}
	return 0;
}
