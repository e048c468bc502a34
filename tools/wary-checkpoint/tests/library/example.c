/* Uses every function of the C API. */
#include <assert.h>
#include <errno.h>
#include <string.h>

#include <wary_checkpoint.h>

struct node {
	struct node *next;
	char name[8];
};

static void roll_back_a_list(const char *tracker)
{
	wary_region *region = wary_region_new(1 << 20, tracker);
	struct node *head = wary_region_alloc(region, sizeof(*head)), *second;
	int64_t empty = wary_checkpoint(region), both, later;

	second = head->next = wary_region_alloc(region, sizeof(*head));
	strcpy(second->name, "second");
	assert(!wary_region_mark(region, head, sizeof(*head)));
	assert(!wary_region_mark(region, second, sizeof(*second)));
	both = wary_checkpoint(region);

	wary_region_set_tracing(region, 0);
	wary_region_free(region, second);
	later = wary_checkpoint(region);
	assert(0 < empty && empty < both && both < later);
	assert(!wary_restore(region, both) && !strcmp(head->next->name, "second"));
	assert(wary_restore(region, later) == -ENOENT && wary_restore(region, -1) == -ENOENT);

	assert(!wary_restore(region, empty) && !head->next);
	errno = 0;
	wary_region_free(region, second);
	assert(errno == EINVAL);
	assert(wary_region_alloc(region, sizeof(*head)) == second && !second->name[0]);
	assert(!wary_region_alloc(region, 2 << 20) && errno == ENOMEM);
	assert(wary_region_mark(region, &empty, 8) == -EINVAL);

	assert(!wary_forget_before(region, wary_checkpoint(region)));
	assert(wary_restore(region, empty) == -ENOENT);
	wary_region_destroy(region);
}

static void count(void *total, uintptr_t address, size_t size)
{
	*(int *)total += address && size;
}

static void trace(void)
{
	wary_tracer *tracer = wary_tracer_new(1);
	volatile long words[100];
	int total = 0;

	if (!tracer) {
		assert(errno == EOPNOTSUPP || errno == EACCES || errno == EPERM || errno == EBUSY);
		return;
	}
	assert(!wary_tracer_set_on(tracer, 1));
	for (int i = 0; i < 100; i++)
		words[i] = i;
	assert(!wary_tracer_set_on(tracer, 0));
	assert(wary_tracer_take(tracer, count, &total) == 0 && total > 0 && words[1] == 1);
	wary_tracer_destroy(tracer);
}

int main(void)
{
	roll_back_a_list(NULL);
	roll_back_a_list("full");
	roll_back_a_list("Compare");
	roll_back_a_list("marked");
	trace();

	assert(!wary_region_new(100, "soft-dirty") && errno == EINVAL);
	assert(!wary_tracer_new(0) && errno == EINVAL);
	assert(!wary_region_new(0, NULL) && errno == EINVAL);
	assert(wary_checkpoint(NULL) == -EINVAL && !wary_region_alloc(NULL, 1));
	wary_region_free(NULL, NULL);
	wary_region_destroy(NULL);
	return 0;
}
