/* Runs the kernel's rule.c on the host: see rule.rs. */
#include <stdio.h>

#include "kernel/wary/rule.c"

static u64 number(void)
{
	unsigned long long value = 0;

	return scanf("%llu", &value) == 1 ? value : 0;
}

int main(void)
{
	struct wary_rule *rule = &wary_rule;
	unsigned int *const settings[] = {
		&rule->phi1, &rule->phi2, &rule->phi3, &rule->phi4, &rule->phi5,
		&rule->min_events, &rule->surplus_unit, &rule->walk_floor, &rule->max_weight,
		&rule->alpha, &rule->beta, &rule->gamma, &rule->window, &rule->window_max,
		&rule->guard_ms, &rule->branch,
	};
	struct wary_pace pace = {};
	unsigned int score = 0;

	/* The defaults go out as the settings come in. */
	printf("%d", rule->kind);
	rule->kind = number();
	for (size_t i = 0; i < sizeof(settings) / sizeof(*settings); i++) {
		printf(" %u", *settings[i]);
		*settings[i] = number();
	}
	putchar('\n');

	for (u64 left = number(); left; left--) {
		struct wary_window window = { .cycles = number() }, evidence;
		struct wary_finding finding;
		bool full, alarm, verdict;

		for (int i = 0; i < WARY_NR_EVENTS; i++)
			window.events[i] = number();
		window.timed = number();
		window.trips = number();
		evidence = window;
		if (number())
			wary_excuse_huge(rule, &evidence);
		if (left % 3 == 0)
			wary_excuse_startup(rule, &evidence);
		if (left % 5 == 0)
			wary_excuse_rest(rule, &evidence);
		if (left % 2)
			wary_discount_start(rule, &evidence);
		full = !wary_cycles_left(wary_length(rule, &pace), &window);
		finding = wary_classify(rule, &evidence);
		alarm = wary_alarms(rule, &evidence, finding);
		finding = wary_evidence(rule, &evidence, finding);
		finding = wary_add_trips(rule, &evidence, finding);
		verdict = wary_score(rule, &score, finding);
		wary_adapt(rule, &pace, &window, score);
		printf("%d %d %u %d %u %d %u\n", full, alarm,
		       wary_strikes(left % 19, window.events[1]), finding.class, score, verdict,
		       wary_length(rule, &pace));
	}
	return 0;
}
