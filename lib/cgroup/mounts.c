/* SPDX-License-Identifier: MIT */
#include "lib/cgroup/mounts.h"

#include <fcntl.h>
#include <libcgroup.h>
#include <sys/stat.h>

#include "lib/cgroup/formats.h"
#include "lib/util/arena.h"
#include "lib/util/file.h"

/* The inode number of every hierarchy's true root. */
#define ROOT_CGROUP_ID 1

static const char *const controller_names[CONTROLLER_COUNT] = {
	[CONTROLLER_PERF_EVENT] = "perf_event", [CONTROLLER_CPU] = "cpu",
	[CONTROLLER_CPUACCT] = "cpuacct",	[CONTROLLER_MEMORY] = "memory",
	[CONTROLLER_BLKIO] = "blkio",		[CONTROLLER_PIDS] = "pids",
};

/* One line of mountinfo. */
struct mount {
	struct mount *next;
	const char *id, *parent_id;
	dev_t device;
	const char *root;
	const char *point;
	bool v1, v2;
};

/* mountinfo writes spaces and the like as \ooo. */
static char *unescape_octal(char *text)
{
	char *out = text;

	for (const char *in = text; *in; out++) {
		if (in[0] == '\\' && strspn(in + 1, "01234567") >= 3) {
			*out = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
			in += 4;
		} else {
			*out = *in++;
		}
	}
	*out = '\0';
	return text;
}

static bool parse_line(char *line, struct mount *ret)
{
	const char *type = strstr(line, " - ");
	char *words[5];

	if (!type)
		return false;
	ret->v1 = skip_prefix(type, " - cgroup ");
	ret->v2 = skip_prefix(type, " - cgroup2 ");

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (!(words[i] = strsep(&line, " ")))
			return false;

	const char *device = words[2];
	if (format_device(&device, &ret->device) < 0)
		return false;

	ret->id = words[0];
	ret->parent_id = words[1];
	ret->root = unescape_octal(words[3]);
	ret->point = unescape_octal(words[4]);
	return true;
}

/* Lists the mounts, the latest first. */
static int parse_lines(char *text, struct arena *arena, struct mount **ret)
{
	struct mount *list = NULL;

	for (char *line; (line = strsep(&text, "\n"));) {
		struct mount parsed = { .next = list };

		if (!parse_line(line, &parsed))
			continue;
		list = arena_alloc(arena, 1, sizeof(*list));
		if (!list)
			return -ENOMEM;
		*list = parsed;
	}
	*ret = list;
	return 0;
}

/*
 * Whether a later mount, on the same parent, has taken its place or a folder above it. One over
 * "/" hides nothing, since paths go on starting from the process's own root.
 */
static bool is_behind_sibling(const struct mount *list, const struct mount *mount)
{
	bool later = true;

	for (const struct mount *m = list; m; m = m->next) {
		later &= m != mount;
		if (streq(m->parent_id, mount->parent_id) && !streq(m->point, "/") &&
		    cgroup_within(mount->point, m->point) &&
		    (later || !streq(m->point, mount->point)))
			return true;
	}
	return false;
}

static const struct mount *parent_of(const struct mount *list, const struct mount *mount)
{
	while (list && (list == mount || !streq(list->id, mount->parent_id)))
		list = list->next;
	return list;
}

/* Whether its mount point leads somewhere else by now. */
static bool is_hidden(const struct mount *list, const struct mount *mount)
{
	for (const struct mount *m = list; m; m = m->next)
		if (m != mount && streq(m->parent_id, mount->id) && streq(m->point, mount->point))
			return true;

	/*
	 * A step for each line at most. Mounts can change between two reads of the file, and ids
	 * are used again, so parents may lead in a circle.
	 */
	for (const struct mount *step = list; step && mount; step = step->next) {
		if (is_behind_sibling(list, mount))
			return true;
		mount = parent_of(list, mount);
	}
	return false;
}

/* How far below the cgroup namespace's root a mount starts; "/../.." gives -2. */
static int depth_of(const char *root)
{
	int depth = 0;

	for (; (root = strchr(root, '/')) && root[1]; root++)
		depth += cgroup_within(root, "/..") ? -1 : 1;
	return depth;
}

static const struct mount *widest(const struct mount *list, dev_t device)
{
	const struct mount *best = NULL;

	for (const struct mount *m = list; m; m = m->next)
		if (m->device == device && !is_hidden(list, m) &&
		    (!best || depth_of(m->root) <= depth_of(best->root)))
			best = m;
	return best;
}

/* A mount from above our cgroup namespace has no name in it, so its cgroups keep the host's. */
static const char *top_of(const char *root)
{
	while (cgroup_within(root, "/.."))
		root += strlen("/..");
	return *root ? root : "/";
}

static int add_controller(struct mounts *mounts, enum controller c, const struct mount *mount)
{
	struct hierarchy *added = &mounts->hierarchies[mounts->n];

	for (int h = 0; h < mounts->n; h++)
		if (mounts->hierarchies[h].device == mount->device) {
			mounts->of[c] = h;
			return 0;
		}

	mounts->of[c] = mounts->n++;
	added->device = mount->device;
	added->mount_point = strdup(mount->point);
	added->top = strdup(top_of(mount->root));
	return added->mount_point && added->top ? 0 : -ENOMEM;
}

static const struct mount *find_mount(const struct mount *list, enum controller c,
				      const char *v1_point)
{
	for (const struct mount *m = list; m; m = m->next)
		if (c == CONTROLLER_V2 ? m->v2 : (m->v1 && v1_point && streq(m->point, v1_point)))
			return widest(list, m->device);
	return NULL;
}

int mounts_parse(char *mountinfo, char *const v1_points[CONTROLLER_COUNT], struct mounts *ret)
{
	CLEANUP(arena_done) struct arena arena = {};
	CLEANUP(mounts_done) struct mounts mounts = {};
	struct mount *list;
	int r;

	r = parse_lines(mountinfo, &arena, &list);
	if (r < 0)
		return r;

	for (enum controller c = 0; c < CONTROLLER_COUNT; c++) {
		const struct mount *mount = find_mount(list, c, v1_points[c]);

		mounts.of[c] = -1;
		r = mount ? add_controller(&mounts, c, mount) : 0;
		if (r < 0)
			return r;
	}
	if (mounts.n == 0)
		return -ENOENT;

	*ret = TAKE(mounts, (struct mounts){});
	return 0;
}

/*
 * libcgroup fails where the only mount is a v2 hierarchy with no controllers. Short of memory or
 * descriptors it fails alike, or even succeeds without some controllers, and v1 would seem not to
 * be there. So it is asked twice, and errno tells of a lack that lasts.
 */
static int find_v1_points(char *points[CONTROLLER_COUNT])
{
	for (int attempt = 0; attempt < 2; attempt++) {
		errno = 0;
		if (cgroup_init() != 0)
			continue;
		for (enum controller c = CONTROLLER_V2 + 1; c < CONTROLLER_COUNT; c++)
			if (!points[c] &&
			    cgroup_get_subsys_mount_point(controller_names[c], &points[c]) != 0)
				points[c] = NULL;
	}
	return errno == ENOMEM || errno == EMFILE || errno == ENFILE ? -errno : 0;
}

int mounts_discover(struct problem *why, struct mounts *ret)
{
	CLEANUP(file_text_done) struct file_text mountinfo = {};
	char *points[CONTROLLER_COUNT] = {};
	int r;

	r = file_read(AT_FDCWD, "/proc/self/mountinfo", &mountinfo);
	if (r < 0)
		return problem_set(why, r, "cannot read /proc/self/mountinfo: %s; mount /proc",
				   strerror(-r));

	r = find_v1_points(points) ?: mounts_parse(mountinfo.text, points, ret);
	for (enum controller c = 0; c < CONTROLLER_COUNT; c++)
		free(points[c]);
	if (r == -ENOENT)
		return problem_set(why, r,
				   "no cgroup hierarchy is mounted; "
				   "run: mount -t cgroup2 none /sys/fs/cgroup");
	if (r < 0)
		return problem_set(why, r, "cannot list cgroup mounts: %s", strerror(-r));

	for (int h = 0; h < ret->n; h++) {
		struct hierarchy *hierarchy = &ret->hierarchies[h];
		struct stat st;

		hierarchy->partial =
			stat(hierarchy->mount_point, &st) == 0 && st.st_ino != ROOT_CGROUP_ID;
	}
	return 0;
}

void mounts_done(struct mounts *mounts)
{
	for (int h = 0; h < mounts->n; h++) {
		free(mounts->hierarchies[h].mount_point);
		free(mounts->hierarchies[h].top);
	}
	mounts->n = 0;
}

const char *mounts_layout(const struct mounts *mounts)
{
	if (mounts->of[CONTROLLER_V2] < 0)
		return "v1";
	return mounts->n == 1 ? "v2" : "hybrid";
}

int mounts_counting(const struct mounts *mounts)
{
	int v1 = mounts->of[CONTROLLER_PERF_EVENT];

	return v1 >= 0 ? v1 : mounts->of[CONTROLLER_V2];
}

const char *mounts_partial(const struct mounts *mounts)
{
	for (int h = 0; h < mounts->n; h++)
		if (mounts->hierarchies[h].partial)
			return mounts->hierarchies[h].mount_point;
	return NULL;
}

bool mounts_show(const struct mounts *mounts, const char *cgroup)
{
	for (int h = 0; h < mounts->n; h++) {
		char path[PATH_MAX];
		struct stat st;

		if (cgroup_within(mounts->hierarchies[h].top, cgroup))
			return true;
		if (hierarchy_path(&mounts->hierarchies[h], cgroup, path) == 0 &&
		    stat(path, &st) == 0 && S_ISDIR(st.st_mode))
			return true;
	}
	return false;
}

int hierarchy_path(const struct hierarchy *hierarchy, const char *cgroup, char ret[PATH_MAX])
{
	if (!cgroup_within(cgroup, hierarchy->top))
		return -ENOENT;
	if (!streq(hierarchy->top, "/"))
		cgroup += strlen(hierarchy->top);
	if (strlen(hierarchy->mount_point) + strlen(cgroup) >= PATH_MAX)
		return -ENAMETOOLONG;

	stpcpy(stpcpy(ret, hierarchy->mount_point), cgroup);
	return 0;
}

int cgroup_open(const struct mounts *mounts, const struct cgroup_ref *cgroup, int h, int flags)
{
	CLEANUP(closep) int fd = -1;
	char path[PATH_MAX];
	struct stat st;
	int r;

	if (h < 0)
		return -ENOENT;
	if (!cgroup->ids[h])
		return -ENXIO;
	r = hierarchy_path(&mounts->hierarchies[h], cgroup->path, path);
	if (r < 0)
		return r;

	fd = open(path, flags | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &st) < 0)
		return errno == ENOENT ? -ENODEV : last_error();
	if (st.st_ino != cgroup->ids[h])
		return -ENODEV;
	return TAKE_FD(fd);
}

bool cgroup_within(const char *path, const char *top)
{
	const char *rest = skip_prefix(path, top);

	return rest && (*rest == '\0' || *rest == '/' || streq(top, "/"));
}
