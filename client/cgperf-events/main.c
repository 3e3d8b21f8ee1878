/* SPDX-License-Identifier: MIT */
/* Takes the settings of cgperf-events from its options and a pod's environment, and runs it. */
#include <curl/curl.h>
#include <getopt.h>

#include "client/cgperf-events/relay.h"
#include "client/cgperf/common/cli.h"
#include "lib/util/log.h"

#define KEEP_RUNNING (-1)
#define DEFAULT_ACCOUNT_DIR "/var/run/secrets/kubernetes.io/serviceaccount"

#define misuse(...) (log_error("options", __VA_ARGS__), EXIT_USAGE)

struct options {
	const char *socket;
	struct api_server server;
	bool names_other_namespaces;
};

static void print_help(void)
{
	printf("Usage: cgperf-events [OPTION...]\n"
	       "Puts an Event on the pods of each incident that cgperfd reports. In a pod it needs\n"
	       "no options.\n\n"
	       "  --name-other-namespaces  let an Event name a pod of another namespace\n"
	       "  --socket PATH            the socket of cgperfd [%s]\n"
	       "  --server URL             the API server\n"
	       "                           [https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT]\n"
	       "  --account-dir DIR        the folder with the files token and ca.crt\n"
	       "                           [" DEFAULT_ACCOUNT_DIR "]\n"
	       "  --node NAME              this node's name [$NODE_NAME]\n"
	       "  --verbose                log each Event\n"
	       "  --help, --version\n\n"
	       "Examples:\n"
	       "  cgperf-events --server https://10.0.0.1:6443 --account-dir /etc/cgperf-events \\\n"
	       "      --node node-1\n",
	       cgperf_default_socket());
}

/* Returns KEEP_RUNNING or an exit status. */
static int parse_options(int argc, char **argv, struct options *options)
{
	static const struct option known[] = {
		{ "name-other-namespaces", no_argument, NULL, 'o' },
		{ "socket", required_argument, NULL, 's' },
		{ "server", required_argument, NULL, 'u' },
		{ "account-dir", required_argument, NULL, 'a' },
		{ "node", required_argument, NULL, 'n' },
		{ "verbose", no_argument, NULL, 'v' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{},
	};

	for (int code; (code = getopt_long(argc, argv, "", known, NULL)) >= 0;) {
		switch (code) {
		case 'o':
			options->names_other_namespaces = true;
			break;
		case 's':
			options->socket = optarg;
			break;
		case 'u':
			options->server.url = optarg;
			break;
		case 'a':
			options->server.account_dir = optarg;
			break;
		case 'n':
			options->server.node = optarg;
			break;
		case 'v':
			log_set_level(LOG_DEBUG);
			break;
		case 'h':
			print_help();
			return EXIT_SUCCESS;
		case 'V':
			puts("cgperf-events " PACKAGE_VERSION);
			return EXIT_SUCCESS;
		default:
			return EXIT_USAGE;
		}
	}
	if (optind < argc)
		return misuse("unexpected argument \"%s\"; see --help", argv[optind]);
	return KEEP_RUNNING;
}

/* Returns the URL that was given, or else the pod's, or NULL. The caller frees it. */
static char *find_server(const char *given)
{
	const char *host = getenv("KUBERNETES_SERVICE_HOST") ?: "";
	const char *port = getenv("KUBERNETES_SERVICE_PORT") ?: "";

	if (given)
		return xstrndup(given, strlen(given) - streq(strrchr(given, '/') ?: "", "/"));
	if (!*host || !*port)
		return NULL;
	return xasprintf(strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s", host, port);
}

int main(int argc, char **argv)
{
	struct options options = {
		cgperf_default_socket(),
		{ .account_dir = DEFAULT_ACCOUNT_DIR, .node = getenv("NODE_NAME") },
	};
	int status = parse_options(argc, argv, &options);
	CLEANUP(freep) char *url = find_server(options.server.url);
	struct problem why;

	if (status != KEEP_RUNNING)
		return status;
	if (!url)
		return misuse(
			"KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not both set; "
			"outside a pod, give --server");
	if (!skip_prefix(url, "https://"))
		return misuse("--server takes a URL that begins with https://, not \"%s\"", url);
	if (!options.server.node || !*options.server.node)
		return misuse("set NODE_NAME to the pod's spec.nodeName, or give --node");
	if (api_server_check(&options.server, &why) < 0) {
		log_error("options", "%s; mount a service account's token, or give --account-dir",
			  why.text);
		return EXIT_FAILURE;
	}

	options.server.url = url;
	if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
		alloc_fail();
	relay_run(options.socket, &options.server, options.names_other_namespaces);
	curl_global_cleanup();
	return EXIT_SUCCESS;
}
