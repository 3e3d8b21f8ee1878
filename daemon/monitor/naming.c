/* SPDX-License-Identifier: MIT */
#include "daemon/monitor/naming.h"

int naming_new(struct monitor *monitor, struct event_base *base,
	       const struct monitor_options *options, struct naming **ret)
{
	*ret = NULL;
	return 0;
}

void naming_free(struct naming *naming)
{
}
