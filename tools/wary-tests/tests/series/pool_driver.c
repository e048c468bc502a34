/*
 * Plays one CPU's turns through the kernel's pool.c, as monitor.c would. Each
 * line of input is the time, a thread, its cycles, its misses, and whether an
 * interrupt comes then. Thread 0 is the idle task. The output has the misses
 * that each thread was charged, and the number of reads.
 */
#include <stdio.h>
#include <linux/wary_types.h>

typedef int64_t s64;
struct task_struct { struct wary_task wary; };

static struct task_struct tasks[4], *current = tasks;
static unsigned long jiffies;

#define _KERNEL_WARY_INTERNAL_H
#define HZ 250
#define DECLARE_PER_CPU(type, name) extern type name
#define DEFINE_PER_CPU(type, name) type name
#define this_cpu_ptr(pointer) (pointer)
#define __this_cpu_read(name) (name)
#define time_after(a, b) ((a) > (b))
#define wary_runs_user_code(task) ((task) != tasks)
#define wary_count(stat) ((void)0)

#include "kernel/wary/rule.c"
#include "kernel/wary/pool.c"

static struct wary_window unread;
static unsigned long charged[4], reads;

static void charge(struct task_struct *task)
{
	wary_pool_review(task, &unread);
	charged[task - tasks] += unread.events[WARY_LLC_MISS];
	unread = (struct wary_window) {};
	reads++;
}

int main(void)
{
	unsigned long thread, cycles, misses, interrupt;

	while (scanf("%lu %lu %lu %lu %lu", &jiffies, &thread, &cycles, &misses, &interrupt) == 5) {
		struct task_struct *prev = current;

		current = &tasks[thread];
		if (prev != current && !wary_pool_goes_on() &&
		    wary_pool_switch(prev, wary_runs_user_code(prev)))
			charge(prev);
		unread.cycles += cycles;
		unread.events[WARY_LLC_MISS] += misses;
		if (interrupt)
			charge(current);
	}
	charge(current);
	printf("[[%lu, %lu, %lu, %lu], %lu]\n", charged[0], charged[1], charged[2], charged[3], reads);
	return 0;
}
