/* SPDX-License-Identifier: MIT */
/*
 * The numbers of the inference that harm.c does not have, in the order of the pipeline. A name ends
 * with its unit. An EXCESS is a signal's distance above its baseline, in the signal's own unit, and
 * SIGMAS are baseline deviations. A WEIGHT is a log-likelihood ratio. A SHARE runs from 0 to 1.
 * After changing one, score the detector with tests/interference/table.py.
 */
#pragma once

#include "lib/util/clock.h"

/* Below these, a ratio says more about waking up, rounding or scaling than about the work. */
#define METRICS_MIN_CPUS 0.04
#define METRICS_MIN_WORK_EVENTS 50
#define METRICS_MIN_COUNTED_NS 15e6 /* of CPU time, times the coverage */
#define METRICS_MIN_COVERAGE_SHARE 0.002
#define METRICS_SAMPLED_COVERAGE_SHARE 0.2 /* below this, CPI has been seen to be 14% off */

/* A longer window that is also twice as long as the last is a gap, which blurs what came first. */
#define METRICS_MAX_WINDOW_NS (150 * NS_PER_S)

#define METRICS_CYCLES_PER_NS 3	   /* close enough to tell busy from idle without CPU time */
#define METRICS_MAX_HOST_RATIO 1.1 /* more CPU than the host used cannot be from one window */

/* The series keep an hour or more at any interval: recent windows, and coarser periods. */
#define SERIES_WINDOWS 128
#define SERIES_PERIODS 128
#define SERIES_PERIOD_NS (29 * NS_PER_S) /* under 30 s, in case a snapshot comes early */

/* A container is busy if it uses or waits for this much, or has the least activity below. */
#define WORKLOAD_BUSY_CPUS 0.04f
#define WORKLOAD_REFUSED_MEMORY_S 300 /* of what those did that found no room in the table */
#define WORKLOAD_EVICTION_RATIO 2     /* in a full table, it replaces one that uses so much less */

/* The least rise in a neighbour's activity that could hurt anybody. */
#define ACTIVITY_MIN_CPUS 0.1f
#define ACTIVITY_MIN_MISSES_PER_S 1e6f /* turns over a last-level cache about once a second */
#define ACTIVITY_MIN_GROWTH_BYTES 16e6f
#define ACTIVITY_MIN_TRAFFIC_BYTES_PER_S 8e6f /* what a spinning disk does in small operations */

/* An operation keeps a disk as busy as this many bytes: less on flash, more on a spinning disk. */
#define TRAFFIC_OP_BYTES 65536

/* Page cache fills most hosts. One is short of memory if this much of it is not page cache. */
#define HOST_SHORT_SHARE 0.8
#define HOST_SHORT_OWN_LIMIT_SHARE 0.98 /* there, only so much shows that an own limit binds */

/* A workload is refaulting if it stalls on memory at all, has lost some, and reads more. */
#define REFAULT_MIN_STALL_SHARE 0.002f
#define REFAULT_MIN_LOSS_SHARE 0.1f
#define REFAULT_TRAFFIC_RATIO 2
#define REFAULT_MEMORY_S 60    /* for which what it held and read before is remembered */
#define REFAULT_MAX_IO_RATIO 4 /* without a loss, a stall on memory explains so much on I/O */

/* A workload that is often stalled on a disk is starved if it stays so on far less traffic. */
#define STARVED_MIN_STALL_SHARE 0.2f
#define STARVED_PRESSURE_RATIO 0.5f
#define STARVED_TRAFFIC_RATIO 0.2f
#define STARVED_MEMORY_S 60 /* of its usual traffic */

/* An onset is activity this far above a workload's peak, which fades over this time. */
#define ONSET_PEAK_RATIO 2
#define ONSET_PEAK_MEMORY_NS (3600 * NS_PER_S)

/* The EWMA baseline. It starts from the medians of a few windows, which call for a margin. */
#define BASELINE_WARM_UP_WINDOWS 8
#define BASELINE_WARM_UP_MARGIN_RATIO 1.5f
#define BASELINE_INHERITED_WINDOWS 16 /* what a norm taken from the job counts for */
#define BASELINE_MEMORY_S 1800.0f     /* follows daily load, but not an incident */
#define BASELINE_OUTLIER_SIGMAS 3     /* noise stays within this */
#define BASELINE_HOLD_SIGMAS 2	      /* a window above this may be the start of an alarm */

/* Stalls are tested against a baseline from the first window on. They vary with their level. */
#define STALL_BASELINE_S 4.5f		/* at least, since short windows are noisier */
#define STALL_MIN_SPREAD_RATIO 0.2f	/* of the stalled share times the share that is left */
#define STALL_MAX_EARLY_DEVIATION 0.06f /* a few wild windows must not hide a flood */

/*
 * A light server sleeps most of the time, so a stall that doubles the time of each request is still
 * a small share of the clock. Its thresholds shrink until a faint excess is this much of the time
 * in which it is awake, but no less than the least loss that counts for a CPU.
 */
#define STALL_FAINT_AWAKE_SHARE 0.5f /* so each request takes half as long again */
#define STALL_MIN_FAINT_EXCESS 0.02f

/* The baseline drops to a lower level that lasts this long, and 1/16 of the baseline's age. */
#define BASELINE_LOW_WINDOWS 4
#define BASELINE_LOW_AGE_DIVISOR 16

/* A slowdown is a known phase unless three windows go beyond so many times the known time. */
#define PHASE_LEVEL_EXCESS 0.05f
#define PHASE_MAX_TIME_RATIO 1.5
#define PHASE_NOVEL_WINDOWS 3

/* Programs drift into step, so for a known phase a neighbour must match for long, or often. */
#define PHASE_KNOWN_DOUBT_S 600
#define PHASE_KNOWN_EDGES 8

/* For so long, a rise that may be a new phase is not put down to a neighbour on one coincidence. */
#define PHASE_DOUBT_S 120
#define PHASE_DOUBT_WINDOWS 24
#define PHASE_FLOOD_RATIO 50 /* unless the neighbour adds so many times the victim's misses */
#define PHASE_STEADY_S \
	600 /* a program that has shown no phase in this time is taken to have none */

/* After each day of running, the known times shrink by an eighth. So a weekly one is remembered. */
#define PHASE_FADING_S 86400

/* A job's norm only averages steady baselines over replicas, so it has 1/16 of their memory. */
#define JOB_NORM_AGE_DIVISOR 16

/* A window's weight is clipped, so that an alarm takes three windows and a spike raises none. */
#define CUSUM_MAX_WEIGHT 3.0f
#define CUSUM_ALARM_WEIGHT (2.5f * CUSUM_MAX_WEIGHT)
#define CUSUM_RUN_MEMORY_WINDOWS 8 /* so that a run's level follows its latest windows */

/* Throttling explains several times as much waiting: threads released together then queue. */
#define QUOTA_MIN_THROTTLED_CPUS 0.005f
#define QUOTA_MAX_WAIT_RATIO 4
#define QUOTA_IO_SHARE 0.8 /* of a limit; traffic that comes in bursts is held back below it */

/* Limits are needed while a stall is high enough to report, and for this long after. */
#define LIMITS_NEEDED_NS (15 * NS_PER_S)

/* An incident closes once its victim has been in control, or unmeasured, for this long. */
#define ALERT_IN_CONTROL_NS (30 * NS_PER_S)
#define ALERT_SILENCE_NS (180 * NS_PER_S)

/* Degradation with no suspect is not worth an operator's time unless it reaches these too. */
#define ALERT_MIN_SIGMAS 3
#define ALERT_MIN_DURATION_NS (30 * NS_PER_S)

/* A stall takes four windows of 5 s, of which three are that high, even if one comes early. */
#define ALERT_MIN_STALL_DURATION_NS (19 * NS_PER_S)
#define ALERT_MIN_STRONG_STALL_NS (14 * NS_PER_S)

/* Attribution is repeated after 1/8 of the run's age, since late windows seldom settle anything. */
#define ALERT_RETRY_AGE_DIVISOR 8
#define ALERT_MAX_RETRY_NS (30 * NS_PER_S)

/* The least time between two causes, and two sizes of the slowdown, so that neither flaps. */
#define ALERT_VERDICT_NS (60 * NS_PER_S)
#define ALERT_PROGRESS_NS (300 * NS_PER_S)
#define ALERT_PROGRESS_RATIO 1.2 /* by which the size must have changed */

/* A lasting rise becomes the baseline; the more it is worth reporting, the later. */
#define ALERT_ACCEPT_UNREPORTED_NS (600 * NS_PER_S)
#define ALERT_ACCEPT_MIN_WINDOWS 10
#define ALERT_ACCEPT_OWN_LOAD_NS (3600 * NS_PER_S)
#define ALERT_ACCEPT_UNKNOWN_NS (86400 * NS_PER_S)

/* A suspect stays named while it keeps this much of its rise, or its cap has had an effect. */
#define ALERT_STILL_ACTIVE_SHARE 0.25f
#define ALERT_CAP_HELPED_SHARE 0.75f /* of the victim's excess, at most, is left */

/* Pressure is the time in which any thread waits, so it compares with one CPU at most. */
#define SLOWDOWN_MIN_CPUS 0.01f
#define SLOWDOWN_MAX_CPUS 1

/* Bounds the work when a whole host is degraded at once. Victims then take turns. */
#define ATTRIBUTION_NEIGHBOURS_PER_S 4096
#define ATTRIBUTION_MAX_CANDIDATES 12 /* well over what a verdict can name */
#define VERDICT_MAX_SUSPECTS 4

/*
 * A window counts as degraded from half way up to the run's level. Strong degradation may be the
 * sum of several causes, so for it the line is lower: just above the noise, or a quarter way up.
 * Stalls on a disk are too noisy for that.
 */
#define SEGMENT_MAX_LEVEL_SHARE 0.5f
#define SEGMENT_MIN_LEVEL_SHARE 0.25f
#define SEGMENT_NOISE_SIGMAS 2.5f
#define SEGMENT_EDGE_WEIGHT (1.2f * CUSUM_MAX_WEIGHT) /* so that no one window makes a run */
#define SEGMENT_RIM_DIVISOR 3		 /* a run's rim under a third of its inside is noise */
#define SEGMENT_MIN_IN_CONTROL_WINDOWS 4 /* for a stall, one */
#define SEGMENT_MAX_GAP_NS METRICS_MAX_WINDOW_NS /* across a longer one, nothing coincides */

/* How far an edge may be off, and how far beyond that its neighbourhood reaches. */
#define EDGE_SLACK_WINDOWS 1
#define EDGE_NOISY_SLACK_WINDOWS 2 /* where the excess is within the noise */
#define EDGE_LOAD_WINDOWS 2	   /* for comparing the load on its two sides */
#define EDGE_RECENT_WINDOWS 4	   /* one that has only just stopped is still a rival */

/* A candidate matches an edge if it moves by this much of its rise within the slack. */
#define EDGE_MATCH_SHARE 0.7f
#define EDGE_EXACT_SHARE 0.1f /* in the very window; it may have started late in it */

/* How often degradation starts or ends with its true cause: in one window, nearby, or not. */
#define EDGE_EXACT_PROBABILITY 0.6f
#define EDGE_NEAR_PROBABILITY 0.1f
#define EDGE_MISSED_PROBABILITY 0.3f

/* A candidate is idle up to a quarter of its rise and active from three, which ignores noise. */
#define CANDIDATE_IDLE_SHARE 0.25f
#define CANDIDATE_ACTIVE_SHARE 0.75f
#define CANDIDATE_MIN_GROWTH_RATIO 1.5f /* a steady service drifts by less */
#define CANDIDATE_MIN_SWELL_RATIO 1.15f /* too little to be named, but enough to be a rival */
#define CANDIDATE_MIN_CPUS 1e-3f	/* keeps the growth of an idle one finite */
#define ONSET_SKIPPED_DIVISOR 3 /* in the first third of a series, all looks like an onset */

/* Growth in memory counts back to a plateau of this length, and on into the harm for this long. */
#define GROWTH_PLATEAU_NS (120 * NS_PER_S)
#define GROWTH_AFTER_HARM_NS (10 * NS_PER_S)

/* Somebody always grows a little, so growth must be this much of the victim, and of a full host. */
#define GROWTH_MIN_VICTIM_SHARE 0.05f
#define GROWTH_MIN_HOST_SHARE 0.01f

/* Page cache is the first to be reclaimed, so only its growth in this time counts. */
#define GROWTH_CACHE_NS (60 * NS_PER_S)

/* One that gained this much and fell asleep may have left that to be written back. */
#define SLEEPING_WRITER_MIN_BYTES 100e6f

/* The last to grow brought the harm, so a score halves in a short pause, and a long one ends it. */
#define GROWTH_PAUSE_HALF_LIFE_S 2
#define GROWTH_MAX_PAUSE_S 60

/* The victim's own load explains the degradation if it jumped with it, or grew slowly. */
#define OWN_LOAD_CPU_JUMP_RATIO 1.2f
#define OWN_LOAD_WORK_JUMP_RATIO 1.1f
#define OWN_LOAD_MAX_ELASTICITY 2 /* CPI rises by at most so many percent for one of work */
#define OWN_LOAD_WORK_GROWTH_RATIO 1.3f
#define OWN_LOAD_REFUTING_EDGES 3 /* slow growth cannot make it come and go with a neighbour */
#define OWN_LOAD_SHARED_RISE_SHARE 0.5f /* of the best neighbour's, on one device or limit */
#define OWN_LOAD_MAX_STALL_RATIO 1.5f	/* for each unit of its traffic, over the usual */
#define OWN_LOAD_MIN_ACTIVITY_SHARE \
	0.125f /* of a neighbour's least: synced writes stall on little */

/* Cold caches explain lost efficiency if throttling rose, or if the work thinned out unforced. */
#define COLD_THROTTLED_RISE_CPUS 0.05f
#define COLD_LULL_CPU_RATIO 0.7f
#define COLD_LULL_MAX_WAIT_EXCESS 0.03f

/* A candidate fits if the victim is seldom well while it runs, and seldom degraded without it. */
#define FIT_MIN_SUPPORT_WEIGHT (2.5f * CUSUM_MAX_WEIGHT)
#define FIT_MAX_AGAINST_SHARE 0.15f
#define FIT_MAX_UNEXPLAINED_SHARE 0.25f
#define FIT_RIVAL_AGAINST_SHARE 0.5f /* past this it has often run harmlessly, and is no rival */

/* So many edges in common are no accident, even if the candidate ran harmlessly long ago. */
#define SURE_EDGES 4
#define SURE_COINCIDENCE_WEIGHT 9
#define SURE_MAX_AGAINST_SHARE 0.1f

/* With many neighbours and many evaluations, some edges match by luck. */
#define LUCK_WEIGHT_PER_EDGE 1.25f
#define LUCK_MAX_PROBABILITY 0.03f /* that some onset coincides with the degradation */
#define LUCK_MAX_EDGES 3	   /* are required on that account */

/* Noise alone makes faint runs, so one needs more support, and must recur or last this long. */
#define FAINT_MIN_SUPPORT_WEIGHT (8 * CUSUM_MAX_WEIGHT)
#define FAINT_MIN_DURATION_S 300
#define FAINT_MIN_FELLOWS 2	 /* or be shared by so many other jobs */
#define VERDICT_MIN_DEGRADED_S 8 /* for naming anybody; shorter windows count as seconds */

/* Queues and thresholds can multiply the CPU, or the share of a cache, that a neighbour takes. */
#define EFFECT_MAX_WAIT_RATIO 3
#define EFFECT_MAX_CACHE_RATIO 4
#define EFFECT_MAX_SHARED_RATIO \
	5 /* on one device or limit, the largest rise over one that matters */

/* Stalls on memory must make up this much of the added CPI, for a flooded cache to explain it. */
#define EFFECT_MIN_MEMORY_STALL_SHARE 0.2f

/* A placement is remembered for between one and two of these. */
#define PLACEMENT_PERIOD_NS (300 * NS_PER_S)

/* A neighbour that does no more work may be a fellow victim, unless its misses grew far more. */
#define FELLOW_MISSES_GROWTH_RATIO 4 /* than its usual ones */
#define FELLOW_MISSES_RISE_RATIO 2   /* than the victim's */
#define FELLOW_CREDIT_SHARE 0.25f    /* of its rise counts in the ranking */

/* A nested container stands for its parent if it did most of the rising. */
#define NESTED_RISE_SHARE 0.6f

/* Scores this close differ only by noise. */
#define TIE_SCORE_SHARE 0.93f
#define TIE_MARGIN_WEIGHT (1.5f * CUSUM_MAX_WEIGHT)

/* One that starts too, but whose misses do not rise, is a rival for so long. Most part by then. */
#define TIE_WITHOUT_MISSES_S 240

/* A tie is won by a rise that dwarfs the rest. CPU taken is CPU lost, but misses vary widely. */
#define TIE_EFFICIENCY_RISE_RATIO 10
#define TIE_WAIT_RISE_RATIO 3
