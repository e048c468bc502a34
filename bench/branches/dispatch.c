/*
 * Sorts with a comparison through a pointer, and applies a table of functions. It is in C so
 * that the same program can be built with and without retpolines.
 */
#include <stdlib.h>

#define COUNT 1000

typedef unsigned int (*step)(unsigned int);

static unsigned int mix(unsigned int x) { return x * 2654435761u + 1; }
static unsigned int fold(unsigned int x) { return x ^ x >> 15; }
static unsigned int turn(unsigned int x) { return x << 7 | x >> 25; }
static int is_less(unsigned int a, unsigned int b) { return a < b; }

static step volatile steps[] = { mix, fold, turn };
static int (*volatile comes_first)(unsigned int, unsigned int) = is_less;

static void sort(unsigned int *items)
{
	for (int gap = COUNT / 3; gap; gap = gap == 2 ? 1 : gap / 3)
		for (int i = gap; i < COUNT; i++)
			for (int j = i; j >= gap && comes_first(items[j], items[j - gap]); j -= gap) {
				unsigned int item = items[j];

				items[j] = items[j - gap];
				items[j - gap] = item;
			}
}

int main(int argc, char **argv)
{
	static unsigned int items[COUNT];

	for (int round = argc > 1 ? atoi(argv[1]) : 1; round > 0; round--) {
		for (int i = 0; i < 3 * COUNT; i++)
			items[i / 3] = steps[i % 3](items[i / 3] + i);
		sort(items);
	}
	return items[0] > items[COUNT - 1];
}
