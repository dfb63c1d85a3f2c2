/* See advice.h. */
#include "prof/tally/mysql/analysis/advice.h"

#include "prof/tally/mysql/rules/settings.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>

/* A smaller saving is not worth a change. */
#define SAVING_LEAST (2.0 * MIB)
/* Advice shrinks a cache to about this share of what it holds. */
#define CACHE_KEPT 0.25

/* As the servers number themselves: 8.0.28 is 80028. */
#define PART_LIMIT 100

/* The first version of each run, in rising order for each server. */
static const struct {
    enum release release;
    unsigned long first;
} runs[] = {{MYSQL_5, 50000},    {MYSQL_8_EARLY, 80000},     {MYSQL_8, 80028},
            {MYSQL_9, 90100},    {MARIADB_10_EARLY, 100000}, {MARIADB_10, 100600},
            {MARIADB_11, 110700}};

/* 0 unless the text starts with three numbers. */
static unsigned long version_number(const char *text)
{
    unsigned long major, minor, patch;
    if (sscanf(text, "%lu.%lu.%lu", &major, &minor, &patch) != 3 || major >= PART_LIMIT ||
        minor >= PART_LIMIT || patch >= PART_LIMIT)
        return 0;
    return (major * PART_LIMIT + minor) * PART_LIMIT + patch;
}

enum release release_of(const char *version, enum release possible)
{
    unsigned long number = version ? version_number(version) : 0;
    enum release found = possible;
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        if ((runs[i].release & possible) && number >= runs[i].first)
            found = runs[i].release;
    }
    return found;
}

/* The value to advise, and what it saves. The saving is 0 if that is not known. */
static double find_saving(const struct rule *rule, const struct setting_facts *facts,
                          const struct holding *held, double *value)
{
    double copies = fmax(rule->copies, 1);
    *value = facts->value;
    if (!held)
        return 0;
    if (facts->effect == EFFECT_WHOLE) {
        *value = fmax(*value, exp2(round(log2(CACHE_KEPT * held->resident / copies + 1))));
        return held->resident - *value * copies;
    }
    return held->resident - (facts->effect == EFFECT_EACH ? *value * copies * held->holders : 0);
}

static const char *describe_change(const struct rule *rule, const struct setting_facts *facts,
                                   const struct holding *held, struct pool *pool)
{
    double value, saving = find_saving(rule, facts, held, &value);
    const char *name = facts->name;
    struct shown shown = setting_show(facts, value), saved = show_size(saving);
    if (facts->effect == EFFECT_FOLLOWS)
        return pool_format(pool, "To lower %s, ask tally fit for a size.", name);
    if (facts->effect == EFFECT_FAILS)
        return pool_format(pool, "To cap it, set %s just above what your load needs.", name);
    if (facts->effect == EFFECT_RAISED ||
        (facts->effect != EFFECT_REMOVES && saving < SAVING_LEAST))
        return pool_format(pool, "If %s is higher than %s, lower it to that.", name, shown.text);
    if (saving < SAVING_LEAST)
        return pool_format(pool, "Set %s=%s to be rid of it.", name, shown.text);
    if (facts->effect == EFFECT_COUNT)
        return pool_format(pool, "If it is higher, set %s=%s to save up to %s.", name, shown.text,
                           saved.text);
    return pool_format(pool, "Set %s=%s to save about %s.", name, shown.text, saved.text);
}

static bool applies(const struct setting *setting, enum release releases)
{
    return (setting->releases & releases) == releases;
}

const char *rule_advice(const struct rule *rule, enum release releases, const struct holding *held,
                        struct pool *pool)
{
    const char *text = pool_format(pool, "%s. %c%s.", rule->what,
                                   toupper((unsigned char)rule->cure[0]), rule->cure + 1);
    bool has_setting = false, may_have = false;
    for (const struct setting *setting = rule->settings; setting && setting->name; setting++) {
        may_have |= (setting->releases & releases) != 0;
        if (!applies(setting, releases))
            continue;
        const struct setting_facts *facts = setting_facts(setting->name);
        text = pool_format(pool, "%s %s %s %s", text, describe_change(rule, facts, held, pool),
                           facts->cost, setting_timing(facts, facts->restarts & releases));
        has_setting = true;
    }
    if (may_have && !has_setting)
        return pool_format(
            pool, "%s Its setting depends on the server's version, which is not known.", text);
    return text;
}

/* A setting that matters only if it was raised is named only where the group has no other. */
static const char *list_settings(const struct rule *rule, enum release releases, struct pool *pool)
{
    const char *list = "";
    for (const struct setting *setting = rule->settings; setting && setting->name; setting++) {
        if (applies(setting, releases) &&
            (!*list || setting_facts(setting->name)->effect != EFFECT_RAISED))
            list = pool_format(pool, "%s%s%s", list, *list ? ", " : "", setting->name);
    }
    return list;
}

struct purpose rule_purpose(const struct rule *rule, enum release releases, struct pool *pool)
{
    return (struct purpose){
        .name = rule->name,
        .cause = rule->cause ? rule->cause : rule->name,
        .variables = list_settings(rule, releases, pool),
        .advice = rule_advice(rule, releases, NULL, pool),
        .lifetime = rule->lifetime,
    };
}
