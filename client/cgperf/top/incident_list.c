/* SPDX-License-Identifier: MIT */
#include "client/cgperf/top/incident_list.h"

#include "client/cgperf/common/cli.h"
#include "client/cgperf/common/human.h"
#include "lib/detector/summary.h"

static void write_sentence(struct text_layout *layout, const char *heading,
			   const Cgperf__V1__Incident *incident)
{
	CLEANUP(freep) char *sentence = summary_format(incident);

	if (sentence)
		text_layout_paragraph(layout, heading, sentence);
	else
		layout->error = -ENOMEM;
}

void incident_list_write_open(struct text_layout *layout, const struct incident_log *incident_log,
			      size_t most_lines)
{
	for (int accuses = 1; accuses >= 0; accuses--)
		for (const struct incident_log_entry *p = incident_log->entries;
		     p && layout->lines.n <= most_lines; p = p->next)
			if (incident_is_open(p->incident) &&
			    (p->incident->n_suspects > 0) == accuses)
				write_sentence(layout, "*", p->incident);
}

void incident_list_write_all(struct text_layout *layout, const struct incident_log *incident_log)
{
	const struct incident_log_entry *first = incident_log->entries;

	if (!first) {
		text_layout_paragraph(layout, "", "No open or recent incidents.");
		return;
	}
	layout->margin = sizeof("12-31 23:59:59 ");
	for (int open = 1; open >= 0; open--)
		for (const struct incident_log_entry *p = first->prev; p;
		     p = p == first ? NULL : p->prev)
			if (incident_is_open(p->incident) == open)
				write_sentence(layout,
					       human_time(p->incident->time_ns, HUMAN_LOCAL).text +
						       strlen("YYYY-"),
					       p->incident);
}

static int compare_ids(const void *left, const void *right)
{
	return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static const char *id_in_role(const Cgperf__V1__Incident *incident, enum model_mark role)
{
	if (!incident_is_open(incident))
		return NULL;
	if (role == ROLE_SLOWED)
		return incident->victim;
	return incident->n_suspects > 0 ? incident->suspects[0]->id : NULL;
}

/* ids has room for one from each open incident. */
static void cast(const struct incident_log *incident_log, struct model *model, enum model_mark role,
		 const char **ids)
{
	size_t n = 0;

	for (const struct incident_log_entry *p = incident_log->entries; p; p = p->next)
		if ((ids[n] = id_in_role(p->incident, role)))
			n++;
	qsort(ids, n, sizeof(*ids), compare_ids);

	for (struct model_row *row = model->rows; row && n > 0; row = row->hh.next) {
		const char *id = row->exited ? NULL : cli_string(row->record, "id", NULL);

		if (!id || !bsearch(&id, ids, n, sizeof(*ids), compare_ids))
			continue;
		row->role = role;
		for (enum model_grouping kind = 0; kind < MODEL_N_GROUPINGS; kind++)
			if (row->groups[kind])
				row->groups[kind]->role = role;
	}
}

int incidents_cast(const struct incident_log *incident_log, struct model *model)
{
	CLEANUP(freep) const char **ids = calloc(incident_log->n_open + 1, sizeof(*ids));

	if (!ids)
		return -ENOMEM;
	for (struct model_row *row = model->rows; row; row = row->hh.next)
		row->role = ROLE_NONE;
	cast(incident_log, model, ROLE_SLOWED, ids);
	cast(incident_log, model, ROLE_SUSPECT, ids);
	return 0;
}
