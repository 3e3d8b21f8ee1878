/* SPDX-License-Identifier: MIT */
/* Creates the Unix socket with its mode and group, or takes it over from systemd. */
#include "daemon/server/socket/listener.h"

#include <fcntl.h>
#include <grp.h>
#include <libgen.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "lib/util/alloc.h"
#include "lib/util/log.h"
#include "proto/frame.h"

#define SOCKET_GROUP "cgperf"
#define SOCKET_MODE 0660

/* A second in all, which is long for another daemon to bind its socket. */
#define LOCK_TRIES 100
#define LOCK_PAUSE_US 10000

static int take_passed(int n_passed, int fd, struct problem *why, struct socket_listener *ret)
{
	if (n_passed != 1 || sd_is_socket_unix(fd, SOCK_STREAM, 1, NULL, 0) <= 0)
		return problem_set(why, -EINVAL,
				   "the socket unit must pass exactly one Unix socket, "
				   "with ListenStream=PATH and Accept=no");
	if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
		return problem_set(why, last_error(), "cannot use the socket from systemd: %m");

	*ret = (struct socket_listener){ .fd = fd };
	return 0;
}

/*
 * Two daemons that start together would each take the other's new socket for a stale one. Anyone
 * can lock a folder such as /tmp for good, so the wait is short and the lock optional.
 */
static int lock_folder(const char *path)
{
	CLEANUP(freep) char *copy = xstrdup(path);
	const char *folder = dirname(copy);
	int fd;

	if (mkdir(folder, 0755) == 0)
		chmod(folder, 0755); /* whatever the umask */
	else if (errno != EEXIST)
		return last_error();

	fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return last_error();
	for (int i = 0; i < LOCK_TRIES && flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK;
	     i++)
		usleep(LOCK_PAUSE_US);
	return fd;
}

/* Returns 0 once nothing is at the address, -EADDRINUSE, -ENOTSOCK, or another negative errno. */
static int remove_if_stale(const struct sockaddr_un *address)
{
	CLEANUP(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct stat st;

	if (lstat(address->sun_path, &st) < 0)
		return errno == ENOENT ? 0 : last_error();
	if (!S_ISSOCK(st.st_mode))
		return -ENOTSOCK;
	if (fd < 0)
		return -EMFILE;

	if (connect(fd, (const struct sockaddr *)address, sizeof(*address)) == 0 ||
	    errno == EAGAIN || errno == EPROTOTYPE)
		return -EADDRINUSE;
	if (errno != ECONNREFUSED || unlink(address->sun_path) < 0)
		return last_error();
	return 0;
}

static int bind_socket(const struct sockaddr_un *address, struct socket_listener *listener)
{
	const struct group *group = getgrnam(SOCKET_GROUP);
	mode_t mask = umask(0777 & ~SOCKET_MODE);
	int r = bind(listener->fd, (const struct sockaddr *)address, sizeof(*address));
	struct stat st;

	umask(mask);
	if (r < 0 || lstat(address->sun_path, &st) < 0)
		return last_error();
	listener->device = st.st_dev;
	listener->inode = st.st_ino;

	if (group && lchown(address->sun_path, -1, group->gr_gid) < 0)
		log_warning("service", "cannot give %s to the group " SOCKET_GROUP ": %m",
			    address->sun_path);
	return listen(listener->fd, SOMAXCONN) < 0 ? last_error() : 0;
}

static int make_socket(const char *path, struct socket_listener *ret)
{
	CLEANUP(socket_listener_done)
	struct socket_listener listener = { .fd = -1, .path = xstrdup(path) };
	CLEANUP(closep) int lock = lock_folder(path);
	struct sockaddr_un address;
	int r;

	if (lock < 0)
		return lock;
	r = frame_socket_address(path, &address) ?: remove_if_stale(&address);
	if (r < 0)
		return r;

	listener.fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	r = listener.fd < 0 ? last_error() : bind_socket(&address, &listener);
	if (r < 0)
		return r;

	*ret = TAKE(listener, (struct socket_listener){ .fd = -1 });
	return 0;
}

int socket_listener_init(const char *path, int n_passed, int passed_fd, struct problem *why,
			 struct socket_listener *ret)
{
	int r;

	if (n_passed > 0)
		return take_passed(n_passed, passed_fd, why, ret);

	r = make_socket(path, ret);
	if (r == -EADDRINUSE)
		return problem_set(
			why, r,
			"another program is serving %s; stop it, or choose another --socket", path);
	if (r < 0)
		return problem_set(why, r, "cannot listen on %s: %s; %schoose another --socket",
				   path, strerror(-r), r == -EACCES ? "run as root, or " : "");
	return 0;
}

void socket_listener_done(struct socket_listener *listener)
{
	struct stat st;

	if (listener->path && lstat(listener->path, &st) == 0 && st.st_dev == listener->device &&
	    st.st_ino == listener->inode)
		unlink(listener->path);
	free(TAKE_PTR(listener->path));
	closep(&listener->fd);
}
