/* SPDX-License-Identifier: MIT */
/* The rules that form each kind of container's name, and the job that its replicas share. */
#pragma once

#include "daemon/discovery/container.h"

/* Initialises a builder with all that the cgroup's path says. */
void name_rules_from_path(const struct recognition *recognition, struct names_builder *ret);

/*
 * Each of these adds to a builder. It returns false and adds nothing if a part is NULL or empty, or
 * holds a slash, with which one kind of name could pass for another.
 */
bool name_rules_plain(struct names_builder *builder, const char *name);
bool name_rules_task(struct names_builder *builder, const char *namespace, const char *name);
bool name_rules_pod(struct names_builder *builder, const char *namespace, const char *pod,
		    const char *container);
bool name_rules_mesos(struct names_builder *builder, const char *framework, const char *executor);

/* These take labels, and set the job but never the name. Two need only one label. */
bool name_rules_compose(struct names_builder *builder, const char *project, const char *service);
bool name_rules_ecs(struct names_builder *builder, const char *family, const char *container);
bool name_rules_swarm(struct names_builder *builder, const char *service, const char *unused);
bool name_rules_nomad(struct names_builder *builder, const char *allocation, const char *unused);

/*
 * Cuts the number off a job of the form PROJECT_SERVICE_N or PROJECT-SERVICE-N, as Compose calls
 * its replicas. This is for runtimes that keep their labels in a database, which is not read.
 */
void name_rules_replica(struct names_builder *builder);

/*
 * Makes the names that an owner gave a nested container: OWNER//NAME, which no other name can be,
 * and a job. That begins with a user's slice, and lacks what a service's own job will add to it. It
 * has no labels.
 */
struct names *name_rules_mark_as_owners(const struct names_builder *builder,
					const struct container_owner *owner, const char *user_name);
