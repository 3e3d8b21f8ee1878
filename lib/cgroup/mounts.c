/* SPDX-License-Identifier: MIT */
/* Picks a mount for each cgroup hierarchy from /proc/self/mountinfo. */
#include "lib/cgroup/mounts.h"

#include <libcgroup.h>
#include <mntent.h>
#include <sys/stat.h>

#include "lib/cgroup/block.h"
#include "lib/util/alloc.h"
#include "lib/util/arena.h"
#include "lib/util/file.h"

/* The inode number of every hierarchy's true root. */
#define ROOT_CGROUP_ID 1

static const char *const controller_names[CONTROLLER_COUNT] = {
	[CONTROLLER_PERF_EVENT] = "perf_event", [CONTROLLER_CPU] = "cpu",
	[CONTROLLER_CPUACCT] = "cpuacct",	[CONTROLLER_MEMORY] = "memory",
	[CONTROLLER_BLKIO] = "blkio",		[CONTROLLER_PIDS] = "pids",
};

/* A line of mountinfo that is about a cgroup hierarchy. */
struct mounts_line {
	struct mounts_line *next; /* the one before it in the file */
	dev_t device;
	const char *root, *point;
	char *options;
	bool v2;
};

/* The kernel writes spaces and the like as \ooo. */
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

/* Lists the cgroup mounts, the latest first. */
static const struct mounts_line *parse_lines(char *text, struct arena *arena)
{
	struct mounts_line *list = NULL;

	for (char *line; (line = strsep(&text, "\n"));) {
		const char *type = strstr(line, " - ") ?: "";
		struct mounts_line mount = { list, .v2 = skip_prefix(type, " - cgroup2 ") };
		char *words[5]; /* id, parent's id, device, root and mount point */

		if (!mount.v2 && !skip_prefix(type, " - cgroup "))
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(words); i++)
			words[i] = strsep(&line, " ");
		if (!words[4] || !strchr(type, ' ') ||
		    block_parse_device(&(const char *){ words[2] }, &mount.device) < 0)
			continue;

		mount.root = unescape_octal(words[3]);
		mount.point = unescape_octal(words[4]);
		mount.options = strrchr(type, ' ') + 1;
		list = arena_alloc(arena, 1, sizeof(*list));
		*list = mount;
	}
	return list;
}

/* Returns how far below the cgroup namespace's root a mount starts; "/../.." gives -2. */
static int depth_of(const char *root)
{
	int depth = 0;

	for (; (root = strchr(root, '/')) && root[1]; root++)
		depth += cgroup_path_within(root, "/..") ? -1 : 1;
	return depth;
}

/* Returns whether another part of the same hierarchy was mounted at the same point later. */
static bool is_replaced(const struct mounts_line *list, const struct mounts_line *mount)
{
	while (list->device != mount->device || !streq(list->point, mount->point))
		list = list->next;
	return list != mount;
}

/* Returns the usable mount that shows the most of a controller's hierarchy, or NULL. */
static const struct mounts_line *best_mount(const struct mounts_line *list, bool v2,
					    const char *v1_point, mounts_probe *is_reachable)
{
	const struct mounts_line *any = list, *best = NULL;

	while (any && !(v2 ? any->v2 : !any->v2 && v1_point && streq(any->point, v1_point)))
		any = any->next;

	for (const struct mounts_line *m = list; any && m; m = m->next)
		if (m->device == any->device && !is_replaced(list, m) &&
		    (!best || depth_of(m->root) <= depth_of(best->root)) &&
		    is_reachable(m->point, m->device))
			best = m;
	return best;
}

/* A mount from above our cgroup namespace has no name in it, so its cgroups keep the host's. */
static const char *top_of(const char *root)
{
	while (cgroup_path_within(root, "/.."))
		root += strlen("/..");
	return *root ? root : "/";
}

static struct mounts_hierarchy hierarchy_of(const struct mounts_line *mount)
{
	return (struct mounts_hierarchy){ xstrdup(mount->point), xstrdup(top_of(mount->root)),
					  mount->device,
					  .has_local_events =
						  strstr(mount->options, "memory_localevents") };
}

/* Returns the index of a mount's hierarchy, which is added unless it is there already. */
static int add_hierarchy(struct mounts *mounts, const struct mounts_line *mount)
{
	for (int h = 0; h < mounts->n; h++)
		if (mounts->hierarchies[h].device == mount->device)
			return h;

	mounts->hierarchies[mounts->n] = hierarchy_of(mount);
	return mounts->n++;
}

int mounts_parse(char *mountinfo, char *const v1_points[CONTROLLER_COUNT],
		 mounts_probe *is_reachable, struct mounts *ret)
{
	CLEANUP(arena_done) struct arena arena = {};
	const struct mounts_line *list = parse_lines(mountinfo, &arena), *mount;
	struct mounts mounts = {};

	for (int c = 0; c < CONTROLLER_COUNT; c++) {
		mount = best_mount(list, c == CONTROLLER_V2, v1_points[c], is_reachable);
		mounts.of[c] = mount ? add_hierarchy(&mounts, mount) : -1;
	}
	if (mounts.n == 0)
		return -ENOENT;

	*ret = mounts;
	return 0;
}

/* Other errors, such as a lack of permission, are reported when the hierarchy is used. */
static bool leads_to_device(const char *point, dev_t device)
{
	struct stat st;

	return stat(point, &st) == 0 ? st.st_dev == device : errno != ENOENT && errno != ENOTDIR;
}

/*
 * libcgroup fails where the only mount is a v2 hierarchy with no controllers. Short of memory or
 * descriptors it fails alike, or even succeeds without some controllers, and v1 would seem not to
 * be there. So it is asked twice, and errno shows a shortage that lasts.
 */
static int find_v1_points(char *points[CONTROLLER_COUNT])
{
	for (int attempt = 0; attempt < 2; attempt++) {
		errno = 0;
		if (cgroup_init() != 0)
			continue;
		for (enum mounts_controller c = CONTROLLER_V2 + 1; c < CONTROLLER_COUNT; c++)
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

	r = find_v1_points(points) ?: mounts_parse(mountinfo.text, points, leads_to_device, ret);
	for (enum mounts_controller c = 0; c < CONTROLLER_COUNT; c++)
		free(points[c]);
	if (r == -ENOENT)
		return problem_set(why, r,
				   "no cgroup hierarchy is mounted; "
				   "run: mount -t cgroup2 none /sys/fs/cgroup");
	if (r < 0)
		return problem_set(why, r, "cannot list cgroup mounts: %s", strerror(-r));

	for (int h = 0; h < ret->n; h++) {
		struct mounts_hierarchy *hierarchy = &ret->hierarchies[h];
		struct stat st;

		hierarchy->partial =
			stat(hierarchy->mount_point, &st) == 0 && st.st_ino != ROOT_CGROUP_ID;
	}
	return 0;
}

int mounts_find_v1(const char *controller, struct mounts_hierarchy *ret)
{
	CLEANUP(file_text_done) struct file_text mountinfo = {};
	CLEANUP(arena_done) struct arena arena = {};
	const struct mounts_line *list, *mount;
	int r = file_read(AT_FDCWD, "/proc/self/mountinfo", &mountinfo);

	if (r < 0)
		return r;

	/* libcgroup hides the hierarchy "name=systemd". */
	mount = list = parse_lines(mountinfo.text, &arena);
	while (mount && !hasmntopt(&(struct mntent){ .mnt_opts = mount->options }, controller))
		mount = mount->next;
	mount = mount ? best_mount(list, false, mount->point, leads_to_device) : NULL;
	if (!mount)
		return -ENOENT;
	*ret = hierarchy_of(mount);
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

int mounts_perf_hierarchy(const struct mounts *mounts)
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

bool mounts_contain_cgroup(const struct mounts *mounts, const char *cgroup)
{
	for (int h = 0; h < mounts->n; h++) {
		char path[PATH_MAX];
		struct stat st;

		if (cgroup_path_within(mounts->hierarchies[h].top, cgroup))
			return true;
		if (mounts_hierarchy_path(&mounts->hierarchies[h], cgroup, path) == 0 &&
		    stat(path, &st) == 0 && S_ISDIR(st.st_mode))
			return true;
	}
	return false;
}

int mounts_hierarchy_path(const struct mounts_hierarchy *hierarchy, const char *cgroup,
			  char ret[PATH_MAX])
{
	if (!cgroup_path_within(cgroup, hierarchy->top))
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
	r = mounts_hierarchy_path(&mounts->hierarchies[h], cgroup->path, path);
	if (r < 0)
		return r;

	fd = open(path, flags | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &st) < 0)
		return errno == ENOENT ? -ENODEV : last_error();
	if (st.st_ino != cgroup->ids[h])
		return -ENODEV;
	return TAKE_FD(fd);
}

bool cgroup_path_within(const char *path, const char *top)
{
	const char *rest = skip_prefix(path, top);

	return rest && (*rest == '\0' || *rest == '/' || streq(top, "/"));
}
