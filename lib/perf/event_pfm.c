/* SPDX-License-Identifier: MIT */
/* Encodes names with libpfm4. Only this file includes its headers, which clash with Linux's. */
#include "lib/perf/event_pfm.h"

#include <perfmon/pfmlib_perf_event.h>
#include <strings.h>

#include "lib/util/alloc.h"

/* Intel's events for which libpfm4 4.13 has a wrong event code, which is the lowest byte. */
static const struct {
	const char *event, *in_name;
	uint8_t wrong, right;
} corrections[] = {
	{ "TOPDOWN", "_SLOTS", 0x00, 0xa4 },
	{ "MEM_LOAD_MISC_RETIRED", "", 0xc4, 0xd4 },
};

static const char *const refused_modifiers[][2] = {
	{ "period", "is for sampling" },
	{ "freq", "is for sampling" },
	{ "precise", "is for sampling" },
	{ "hw_smpl", "is for sampling" },
	{ "cpu", "is not needed: use the setting cpus" },
	{ "pinned", "would take a counter from other programs for good" },
	{ "excl", "would keep all other events off the PMU" },
};

static bool has_modifier(const char *name, const char *modifier)
{
	size_t length = strlen(modifier);
	const char *pmu_end = strstr(name, "::");

	for (name = pmu_end ? pmu_end + 2 : name; (name = strpbrk(name, ":.")); name++)
		if (strncasecmp(name + 1, modifier, length) == 0 && strchr(":.=", name[1 + length]))
			return true;
	return false;
}

/* Returns a libpfm4 error code. */
static int encode_for(const char *pmu, const char *name, struct perf_event_attr *attr, int *index)
{
	pfm_perf_encode_arg_t arg = { .attr = attr, .size = sizeof(arg) };
	CLEANUP(freep) char *full = pmu ? xasprintf("%s::%s", pmu, name) : xstrdup(name);
	int r;

	*attr = (struct perf_event_attr){};
	r = pfm_get_os_event_encoding(full, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT_EXT, &arg);
	*index = arg.idx;
	return r;
}

/*
 * Without /proc/sys/kernel/perf_event_paranoid, libpfm4 encodes nothing for perf events and knows
 * none of their modifiers. It still looks up generic names, which is enough to read a recording.
 */
static int encode_generic(const char *name, struct perf_event_attr *attr, int *index)
{
	const char *bare = skip_prefix(name, "perf::") ?: name;
	CLEANUP(freep) char *event = xasprintf("perf::%.*s", (int)strcspn(bare, ":."), bare);
	bool user = has_modifier(name, "u"), kernel = has_modifier(name, "k");
	bool hypervisor = has_modifier(name, "h");
	bool guest = has_modifier(name, "mg"), host = has_modifier(name, "mh");
	size_t known_length =
		(user + kernel + hypervisor) * strlen(":u") + (guest + host) * strlen(":mg");
	pfm_event_info_t info = { .size = sizeof(info) };

	/*
	 * Any other modifier, or an event with attributes such as a cache's, needs libpfm4 whole.
	 */
	*index = pfm_find_event(event);
	if (pfm_get_event_info(*index, PFM_OS_NONE, &info) != PFM_SUCCESS || info.nattrs > 0 ||
	    strlen(bare + strcspn(bare, ":.")) != known_length)
		return PFM_ERR_NOTSUPP;

	*attr = (struct perf_event_attr){
		.type = skip_prefix(info.name, "PERF_COUNT_HW_") ? PERF_TYPE_HARDWARE :
								   PERF_TYPE_SOFTWARE,
		.config = info.code,
		.exclude_user = !user && (kernel || hypervisor),
		.exclude_kernel = !kernel && (user || hypervisor),
		.exclude_hv = !hypervisor,
		.exclude_guest = !guest,
		.exclude_host = !host,
	};
	return skip_prefix(info.name, "PERF_COUNT_") ? PFM_SUCCESS : PFM_ERR_NOTSUPP;
}

/* Tries the generic names first, then those of this CPU model, then those of every other. */
static int encode_anywhere(const char *name, struct perf_event_attr *attr, int *index)
{
	bool qualified = strstr(name, "::");
	pfm_pmu_t pmu;
	int r;

	r = qualified ? PFM_ERR_NOTFOUND : encode_for("perf", name, attr, index);
	if (r == PFM_ERR_NOTFOUND)
		r = encode_for(NULL, name, attr, index);
	if (r != PFM_ERR_NOTFOUND || qualified)
		return r;

	pfm_for_all_pmus(pmu)
	{
		pfm_pmu_info_t info = { .size = sizeof(info) };

		if (pfm_get_pmu_info(pmu, &info) == PFM_SUCCESS && info.type == PFM_PMU_TYPE_CORE &&
		    encode_for(info.name, name, attr, index) == PFM_SUCCESS)
			return PFM_SUCCESS;
	}
	return r;
}

static int describe(int index, pfm_event_info_t *ret_event, pfm_pmu_info_t *ret_pmu)
{
	int r;

	*ret_event = (pfm_event_info_t){ .size = sizeof(*ret_event) };
	*ret_pmu = (pfm_pmu_info_t){ .size = sizeof(*ret_pmu) };
	r = pfm_get_event_info(index, PFM_OS_NONE, ret_event);
	return r == PFM_SUCCESS ? pfm_get_pmu_info(ret_event->pmu, ret_pmu) : r;
}

static unsigned excludes_of(const char *name, const struct perf_event_attr *attr)
{
	/* libpfm4 excludes guests by default, but a virtual machine is a container to count. */
	bool chose_mode = has_modifier(name, "mg") || has_modifier(name, "mh");

	return (attr->exclude_user ? EVENT_EXCLUDE_USER : 0) |
	       (attr->exclude_kernel ? EVENT_EXCLUDE_KERNEL : 0) |
	       (attr->exclude_hv ? EVENT_EXCLUDE_HYPERVISOR : 0) |
	       (chose_mode && attr->exclude_host ? EVENT_EXCLUDE_HOST : 0) |
	       (chose_mode && attr->exclude_guest ? EVENT_EXCLUDE_GUEST : 0);
}

int event_pfm_encode(const char *name, struct problem *why, struct event_encoding *ret)
{
	struct perf_event_attr attr;
	pfm_event_info_t event;
	pfm_pmu_info_t pmu;
	int index, r;

	for (size_t i = 0; i < ARRAY_SIZE(refused_modifiers); i++)
		if (has_modifier(name, refused_modifiers[i][0]))
			return problem_set(why, -EINVAL, "remove \":%s\" from \"%s\": it %s",
					   refused_modifiers[i][0], name, refused_modifiers[i][1]);

	/* With this, an event of another CPU model can be told from a misspelt one. */
	setenv("LIBPFM_ENCODE_INACTIVE", "1", 0);
	if (pfm_initialize() != PFM_SUCCESS)
		return problem_set(why, -EINVAL, "libpfm4 does not start; is /proc mounted whole?");

	r = encode_anywhere(name, &attr, &index);
	if (r == PFM_ERR_NOTSUPP)
		r = encode_generic(name, &attr, &index);
	if (r == PFM_SUCCESS)
		r = describe(index, &event, &pmu);
	if (r != PFM_SUCCESS)
		return problem_set(why, -ENOENT, "%s", pfm_strerror(r));
	if (pmu.type == PFM_PMU_TYPE_UNCORE)
		return problem_set(why, -EINVAL, "remove \"%s\": " EVENT_IS_UNCORE, name);
	for (size_t i = 0; i < ARRAY_SIZE(corrections); i++)
		if (streq(event.name, corrections[i].event) &&
		    strcasestr(name, corrections[i].in_name) &&
		    (uint8_t)attr.config == corrections[i].wrong)
			attr.config ^= corrections[i].wrong ^ corrections[i].right;

	*ret = (struct event_encoding){
		.type = attr.type,
		.config = { attr.config, attr.config1, attr.config2 },
		.excludes = excludes_of(name, &attr),
		.foreign = !pmu.is_present && pmu.pmu != PFM_PMU_PERF_EVENT,
	};
	return 0;
}
