/* SPDX-License-Identifier: MIT */
/*
 * Checkpoints of a region of memory that save only what has changed.
 *
 * Link with libwary_checkpoint.a, from "cargo build --release -p wary-checkpoint",
 * and with -lpthread -ldl -lm.
 *
 * One thread at a time may call these on a region. Regions share nothing. Nothing may
 * be writing to a region during a checkpoint or a restore. A call that fails leaves the
 * region and its checkpoints as they were.
 */
#ifndef WARY_CHECKPOINT_H
#define WARY_CHECKPOINT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct wary_region wary_region;

/*
 * A region with room for one block of "bytes", up to 32 GiB. Each further block needs 16
 * bytes more than its size, rounded up to 16. "tracker" is NULL for the default, or "full",
 * "compare", "pages", "marked" or "pebs".
 *
 * Returns NULL and sets errno: EINVAL for a bad size or name, ENOMEM, or one of EOPNOTSUPP,
 * EACCES, EPERM, EMFILE and EBUSY if this process cannot have that tracker here.
 */
wary_region *wary_region_new(size_t bytes, const char *tracker);

/* A block of zeros, aligned to 16 bytes. Returns NULL and sets errno to ENOMEM if it cannot. */
void *wary_region_alloc(wary_region *, size_t bytes);

/* Ignores NULL. For any other pointer that is not an allocated block, only sets errno. */
void wary_region_free(wary_region *, void *);

/* Its id, or a negative errno. Ids rise from 1, and none is used twice. */
int64_t wary_checkpoint(wary_region *);

/* Later checkpoints go; this one stays. Returns 0, or -ENOENT if there is no such id. */
int wary_restore(wary_region *, int64_t id);

/* Frees the checkpoints that are older than this one. Returns 0 or -ENOENT. */
int wary_forget_before(wary_region *, int64_t id);

void wary_region_destroy(wary_region *);

/*
 * Reports a write, at any time from the checkpoint or restore before it to the one after.
 * "marked" needs this for every write. "pebs" needs it for those by the kernel or another
 * thread, and for those made while tracing is off. Returns 0, or -EINVAL outside the region.
 */
int wary_region_mark(wary_region *, const void *start, size_t bytes);

/* Under "pebs", switches the tracing of this thread's stores. At first it is on. */
void wary_region_set_tracing(wary_region *, int on);

/* Traces the user-mode stores of the thread that made it, with Intel's PEBS. */
typedef struct wary_tracer wary_tracer;

/* Asks for a record after every "period" stores. It starts off. Fails as a region does. */
wary_tracer *wary_tracer_new(uint64_t period);

/* Returns 0, or a negative errno. */
int wary_tracer_set_on(wary_tracer *, int on);

/*
 * Calls "each" for every store recorded since the last call. "size" is 0 where the
 * instruction does not tell. Returns 1 if those ranges cover all that the thread stored,
 * 0 if they may not, which is usual, or a negative errno.
 */
int wary_tracer_take(wary_tracer *, void (*each)(void *context, uintptr_t address, size_t size),
		     void *context);

void wary_tracer_destroy(wary_tracer *);

#ifdef __cplusplus
}
#endif

#endif
