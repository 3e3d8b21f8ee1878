/* SPDX-License-Identifier: MIT */
/* Finds users by files alone. NSS would ask a server, and not the host's if there is a host-root.
 */
#include "daemon/discovery/host_user.h"

#include <pwd.h>
#include <sys/stat.h>

#include "daemon/discovery/host_path.h"
#include "lib/cgroup/mounts.h"
#include "lib/util/alloc.h"
#include "lib/util/file.h"
#include "lib/util/io_job.h"

static bool find_in_passwd(struct host_user *user)
{
	CLEANUP(freep) char *path = host_path_resolve(user->host_root, "/etc/passwd");
	CLEANUP(fclosep) FILE *file = fopen(path, "re");
	struct passwd entry, *found;
	char line[2 * PATH_MAX];

	while (file && fgetpwent_r(file, &entry, line, sizeof(line), &found) == 0)
		if (entry.pw_uid == user->uid) {
			snprintf(user->name, sizeof(user->name), "%s", entry.pw_name);
			snprintf(user->home, sizeof(user->home), "%s", entry.pw_dir ?: "");
			return true;
		}
	return false;
}

/* Users of a directory service are in no file. */
static void find_by_home(struct host_user *user)
{
	CLEANUP(freep) char *path = host_path_resolve(user->host_root, "/home");
	CLEANUP(closedirp) DIR *dir = opendir(path);
	struct stat st;

	for (const struct dirent *entry; dir && (entry = readdir(dir));)
		if (entry->d_name[0] != '.' &&
		    fstatat(dirfd(dir), entry->d_name, &st, AT_NO_AUTOMOUNT) == 0 &&
		    st.st_uid == user->uid) {
			snprintf(user->name, sizeof(user->name), "%s", entry->d_name);
			snprintf(user->home, sizeof(user->home), "/home/%s", entry->d_name);
			return;
		}
}

void host_user_find(const char *host_root, uid_t uid, struct host_user *ret)
{
	*ret = (struct host_user){ uid, .host_root = host_root };
	snprintf(ret->name, sizeof(ret->name), "%u", uid);
	if (!find_in_passwd(ret) && uid != 0)
		find_by_home(ret);
}

static bool is_in_home(const struct host_user *user, const char *link)
{
	CLEANUP(freep) char *home = host_path_resolve(user->host_root, user->home);
	char target[PATH_MAX] = "";

	/* Some system users have / as their home. */
	return strlen(user->home) > 1 && readlink(link, target, sizeof(target) - 1) > 0 &&
	       cgroup_path_within(target, home);
}

int host_user_read_file(const struct host_user *user, const char *path, size_t max_bytes,
			char **ret)
{
	CLEANUP(closep) int fd = -1;
	CLEANUP(freep) char *link = NULL;
	struct stat st;
	size_t size;

	if (!user)
		return io_job_read_file(AT_FDCWD, path, max_bytes, ret, &size);

	/* What is checked is what is read, and no device is opened on the way. */
	fd = open(path, O_PATH | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &st) < 0)
		return last_error();
	link = xasprintf("/proc/self/fd/%d", fd);
	if (!S_ISREG(st.st_mode) || (st.st_uid != user->uid && !is_in_home(user, link)))
		return -EPERM;
	return io_job_read_file(AT_FDCWD, link, max_bytes, ret, &size);
}
