/* Tuned configurations, written by `kernelsweep export`. For C99 and C++; needs no library. */
#ifndef KERNELSWEEP_WINNERS_H
#define KERNELSWEEP_WINNERS_H

#include <stddef.h>
#include <string.h>

/* A dimension or a tuning parameter. `text` is NULL for a number. Lists end with a NULL name. */
typedef struct {
    const char* name;
    double number;
    const char* text;
} kernelsweep_value;

typedef struct {
    const char* device;
    const char* operation;
    const char* size;
    const char* implementation;
    double time_us;
    const kernelsweep_value* dimensions;
    const kernelsweep_value* config;
} kernelsweep_winner;

static const kernelsweep_value kernelsweep_dimensions_0[] = {
    {"n", 8.0, NULL},
    {NULL, 0, NULL}};
static const kernelsweep_value kernelsweep_config_0[] = {
    {"BLOCK", 64.0, NULL},
    {NULL, 0, NULL}};
static const kernelsweep_value kernelsweep_dimensions_1[] = {
    {"n", 8.0, NULL},
    {NULL, 0, NULL}};
static const kernelsweep_value kernelsweep_config_1[] = {
    {"BLOCK", 64.0, NULL},
    {NULL, 0, NULL}};

/* Ends with a NULL device. */
static const kernelsweep_winner kernelsweep_winners[] = {
    {"gpu-a", "a", "1M", "fast",
     100.0, kernelsweep_dimensions_0, kernelsweep_config_0},
    {"gpu-a", "b", "1M", "fast",
     100.0, kernelsweep_dimensions_1, kernelsweep_config_1},
    {NULL, NULL, NULL, NULL, 0, NULL, NULL}};

/* The entry of a list with this name, or NULL. */
static inline const kernelsweep_value* kernelsweep_get(const kernelsweep_value* values,
                                                       const char* name) {
    for (; values->name; ++values)
        if (strcmp(values->name, name) == 0) return values;
    return NULL;
}

/* The product of the ratios between the numbers: 1 for equal sizes. 0 if a name or text differs. */
static inline double kernelsweep_distance(const kernelsweep_value* measured,
                                          const kernelsweep_value* wanted, size_t count) {
    double distance = 1;
    for (size_t i = 0; i < count; ++i) {
        const kernelsweep_value* found = kernelsweep_get(measured, wanted[i].name);
        if (!found || !found->text != !wanted[i].text) return 0;
        if (found->text && strcmp(found->text, wanted[i].text) != 0) return 0;
        const double a = found->number, b = wanted[i].number;
        if (a > 0 && b > 0) distance *= a > b ? a / b : b / a;
        else distance *= 1 + (a > b ? a - b : b - a);
    }
    return distance;
}

/* The winner at the measured size nearest to the `count` dimensions in `size`, or NULL.
   With NULL for `implementation` or `device`, the fastest at that size. */
static inline const kernelsweep_winner* kernelsweep_lookup(const char* device,
                                                           const char* operation,
                                                           const char* implementation,
                                                           const kernelsweep_value* size,
                                                           size_t count) {
    const kernelsweep_winner* best = NULL;
    double nearest = 0;
    for (const kernelsweep_winner* each = kernelsweep_winners; each->device; ++each) {
        if (strcmp(each->operation, operation) != 0) continue;
        if (device && strcmp(each->device, device) != 0) continue;
        if (implementation && strcmp(each->implementation, implementation) != 0) continue;
        const double distance = kernelsweep_distance(each->dimensions, size, count);
        if (distance < 1 || (best && distance > nearest)) continue;
        if (!best || distance < nearest || each->time_us < best->time_us) best = each;
        nearest = distance;
    }
    return best;
}

#endif
