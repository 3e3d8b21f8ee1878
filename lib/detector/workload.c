/* SPDX-License-Identifier: MIT */
#include "lib/detector/workload.h"

static int assign(char **text, const char *from)
{
	char *copy;

	if (*text && from && streq(*text, from))
		return 0;
	copy = from ? strdup(from) : NULL;
	if (from && !copy)
		return -ENOMEM;
	free(TAKE(*text, copy));
	return 0;
}

int identity_assign(struct identity *identity, const struct identity *from)
{
	identity->cgroup_id = from->cgroup_id;
	if (assign(&identity->id, from->id) < 0 || assign(&identity->name, from->name) < 0 ||
	    assign(&identity->job, from->job) < 0 || assign(&identity->cgroup, from->cgroup) < 0)
		return -ENOMEM;
	return assign(&identity->parent, from->parent);
}

void identity_done(struct identity *identity)
{
	free(identity->id);
	free(identity->name);
	free(identity->job);
	free(identity->cgroup);
	free(identity->parent);
	*identity = (struct identity){ 0 };
}
