/* SPDX-License-Identifier: MIT */
/* Has the kernel resolve paths as if host-root were the root. */
#include "daemon/discovery/host_path.h"

#include <limits.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include "lib/util/alloc.h"
#include "lib/util/file.h"

char *host_path_resolve(const char *host_root, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
	CLEANUP(closep) int root = open(host_root, O_PATH | O_CLOEXEC);
	CLEANUP(closep) int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
	CLEANUP(freep) char *link = xasprintf("/proc/self/fd/%d", fd);
	char target[PATH_MAX] = "";

	if (fd >= 0 && readlink(link, target, sizeof(target) - 1) > 0 &&
	    file_exists(AT_FDCWD, target))
		return xstrdup(target);

	/* This also serves where RestrictSUIDSGID= forbids openat2(), as in the unit. */
	return xasprintf("%s/%s", streq(host_root, "/") ? "" : host_root, path + (path[0] == '/'));
}

void host_path_glob(const char *folder, const char *pattern, glob_t *ret)
{
	CLEANUP(freep) char *whole = xmalloc(2 * strlen(folder) + strlen(pattern) + sizeof("/"));
	char *out = whole;

	for (; *folder; *out++ = *folder++)
		if (strchr("*?[{},\\", *folder))
			*out++ = '\\';
	stpcpy(stpcpy(out, "/"), pattern);
	if (glob(whole, GLOB_NOSORT | GLOB_BRACE, NULL, ret) != 0) {
		globfree(ret);
		*ret = (glob_t){};
	}
}
