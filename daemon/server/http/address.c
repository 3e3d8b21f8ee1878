/* SPDX-License-Identifier: MIT */
/* Parses and formats the setting `listen`, and opens the listening socket. */
#include "daemon/server/http/address.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>

#include "lib/util/alloc.h"
#include "lib/util/parse.h"

#define LOOPBACK "127.0.0.1"

/* By default the kernel buffers megabytes for a client that does not read. */
#define MAX_UNSENT_BYTES (128 << 10)

static bool parse_host(char *host, in_port_t port, struct http_address *ret)
{
	size_t length = strlen(host);

	if (length > 0 && (host[0] != '[' || host[length - 1] != ']')) {
		ret->v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = port };
		return inet_pton(AF_INET, strcasecmp(host, "localhost") == 0 ? LOOPBACK : host,
				 &ret->v4.sin_addr) == 1;
	}

	ret->v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = port };
	if (length == 0)
		return true;
	host[length - 1] = '\0';
	return inet_pton(AF_INET6, host + 1, &ret->v6.sin6_addr) == 1;
}

int http_address_parse(const char *text, struct problem *why, struct http_address *ret)
{
	const char *colon = strrchr(text, ':'), *digits = colon ? colon + 1 : text;
	CLEANUP(freep) char *host = colon ? xstrndup(text, colon - text) : xstrdup(LOOPBACK);
	struct http_address address = {};
	uint64_t port;

	if (parse_digits(&digits, &port) < 0 || *digits || port > UINT16_MAX)
		return problem_set(why, -EINVAL,
				   "\"%s\" must end in a port up to 65535, as in 9464 or "
				   "192.0.2.1:9464, or be off",
				   text);
	if (!parse_host(host, htons(port), &address))
		return problem_set(why, -EINVAL,
				   "the host in \"%s\" must be an address such as 192.0.2.1 or "
				   "[::1], localhost, or empty for every address",
				   text);
	*ret = address;
	return 0;
}

struct http_address_text http_address_format(const struct http_address *address)
{
	struct http_address_text out;
	char host[INET6_ADDRSTRLEN];

	if (address->any.sa_family == AF_INET)
		snprintf(out.text, sizeof(out.text), "%s:%u",
			 inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof(host)),
			 ntohs(address->v4.sin_port));
	else
		snprintf(out.text, sizeof(out.text), "[%s]:%u",
			 inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof(host)),
			 ntohs(address->v6.sin6_port));
	return out;
}

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

static int listen_on(struct http_address *address)
{
	int family = address->any.sa_family;
	socklen_t size = family == AF_INET ? sizeof(address->v4) : sizeof(address->v6);
	CLEANUP(closep) int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	/* Connections inherit these. Without TCP_NODELAY, a body's last chunk waits for an ACK. */
	if (fd < 0 || set_option(fd, SOL_SOCKET, SO_REUSEADDR, true) < 0 ||
	    set_option(fd, IPPROTO_TCP, TCP_NODELAY, true) < 0 ||
	    set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, MAX_UNSENT_BYTES) < 0 ||
	    (family == AF_INET6 && set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, false) < 0) ||
	    bind(fd, &address->any, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
	    getsockname(fd, &address->any, &size) < 0)
		return last_error();
	return TAKE_FD(fd);
}

int http_address_listen(struct http_address *address, struct problem *why)
{
	int r = listen_on(address);

	/* On a host without IPv6, "every address" means every IPv4 address. */
	if (r == -EAFNOSUPPORT && address->any.sa_family == AF_INET6 &&
	    IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr)) {
		in_port_t port = address->v6.sin6_port;

		address->v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = port };
		r = listen_on(address);
	}
	if (r < 0)
		return problem_set(why, r, "cannot listen on %s: %s%s",
				   http_address_format(address).text, strerror(-r),
				   r == -EADDRINUSE ? "; choose another port" :
				   r == -EACCES	    ? "; choose a port above 1023" :
						      "");
	return r;
}
