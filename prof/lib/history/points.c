/* The points of the history. See points.h.
 *
 * A packed site is the distance from the previous key, doubled, plus one if the site held nothing
 * before; then its bytes; then, unless those are 0, its count, deviation, birth and untouched
 * bytes. */
#include "prof/lib/history/points.h"

#include "alloc/pages/metadata.h"

#include <math.h>
#include <string.h>

#define PACKED_SITE_MAX ((size_t)6 * FORMAT_NUMBER_MAX)

/* The latest points are never thinned, whatever their kind: they show how a process died. */
#define LATEST_WHOLE 48
/* Each point earns an allowance, and unused allowance is saved up to a limit. The points that are
 * kept whole thus take at most (128 + 48) * 14 KiB + 768 KiB, which leaves a fifth of the budget.
 */
#define ALLOWANCE_PER_POINT (14 * KIB)
#define ALLOWANCE_SAVED (768 * KIB)
/* A point that stands 5% above or below both its neighbours counts twice as much when one
 * must be thinned. */
#define PROMINENCE_WEIGHT 20.0
#define MAGNITUDES 64

struct cursor {
    const unsigned char *next, *end;
    bool done;
    bool is_new;
    uint64_t key;
    struct site_value value;
};

static uint64_t unpack(struct cursor *cursor)
{
    uint64_t number = 0;
    for (unsigned shift = 0;; shift += 7) {
        unsigned char byte = *cursor->next++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
}

static void advance(struct cursor *cursor)
{
    cursor->done = cursor->next == cursor->end;
    if (cursor->done) {
        cursor->key = UINT64_MAX;
        return;
    }
    uint64_t step = unpack(cursor);
    cursor->key += step >> 1;
    cursor->is_new = step & 1;
    cursor->value = (struct site_value){.bytes = unpack(cursor)};
    if (cursor->value.bytes) {
        cursor->value.count = unpack(cursor);
        cursor->value.deviation = unpack(cursor);
        cursor->value.birth_ms = unpack(cursor);
        cursor->value.untouched = unpack(cursor);
    }
}

static struct cursor cursor_at(const unsigned char *bytes, size_t size)
{
    struct cursor cursor = {.next = bytes, .end = size ? bytes + size : bytes};
    advance(&cursor);
    return cursor;
}

static struct cursor cursor_of(const struct point *point)
{
    return point ? cursor_at(point->sites, point->size) : cursor_at(NULL, 0);
}

static void pack(struct site_list *list, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        list->bytes[list->size++] = (unsigned char)(number | 0x80);
    list->bytes[list->size++] = (unsigned char)number;
}

static void pack_site(struct site_list *list, uint64_t key, bool is_new,
                      const struct site_value *value)
{
    unsigned char *bytes = list->failed ? NULL
                                        : metadata_reserve(list->bytes, &list->capacity,
                                                           list->size + PACKED_SITE_MAX, 1);
    list->failed = !bytes;
    if (!bytes)
        return;
    list->bytes = bytes;
    pack(list, (key - list->last_key) << 1 | is_new);
    list->last_key = key;
    pack(list, value->bytes);
    if (value->bytes) {
        pack(list, value->count);
        pack(list, value->deviation);
        pack(list, value->birth_ms);
        pack(list, value->untouched);
    }
}

void site_list_add(struct site_list *list, uint64_t key, const struct site_value *value)
{
    if (value->bytes)
        pack_site(list, key, true, value);
}

void site_list_free(struct site_list *list)
{
    metadata_free(list->bytes, list->capacity);
    *list = (struct site_list){0};
}

static size_t footprint(const struct point *point)
{
    return point ? sizeof *point + point->size + point->sessions_size : 0;
}

static struct point *point_make(uint64_t sequence, const struct point_head *head,
                                const struct site_list *sites)
{
    size_t size = sizeof(struct point) + sites->size + sites->sessions_size;
    struct point *point = sites->failed ? NULL : metadata_alloc(size);
    if (!point)
        return NULL;
    *point =
        (struct point){1, (uint32_t)sites->size, (uint32_t)sites->sessions_size, sequence, *head};
    if (sites->size)
        memcpy(point->sites, sites->bytes, sites->size);
    if (sites->sessions_size)
        memcpy(point->sites + sites->size, sites->sessions, sites->sessions_size);
    return point;
}

static struct point *point_retain(struct point *point)
{
    if (point)
        ADD(point->references, 1);
    return point;
}

static void point_release(struct point *point)
{
    if (point && __atomic_sub_fetch(&point->references, 1, __ATOMIC_ACQ_REL) == 0)
        metadata_free(point, footprint(point));
}

static void replace(struct points *points, struct point **place, struct point *point)
{
    points->bytes += footprint(point) - footprint(*place);
    point_release(*place);
    *place = point;
}

/* The point that has the effect of `earlier`, which may be NULL, and then `later`. */
static struct point *point_fold(const struct point *earlier, const struct point *later)
{
    struct site_list list = {.sessions = later->sites + later->size,
                             .sessions_size = later->sessions_size};
    struct cursor first = cursor_of(earlier), second = cursor_of(later);
    while (!first.done || !second.done) {
        bool in_first = first.key <= second.key, in_second = second.key <= first.key;
        const struct cursor *last = in_second ? &second : &first;
        bool is_new = in_first ? first.is_new : second.is_new;
        if (!is_new || last->value.bytes)
            pack_site(&list, last->key, is_new, &last->value);
        if (in_first)
            advance(&first);
        if (in_second)
            advance(&second);
    }
    struct point *point = point_make(later->sequence, &later->head, &list);
    site_list_free(&list);
    return point;
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

static unsigned magnitude(const struct site_value *a, const struct site_value *b)
{
    return log2_floor(distance(a->bytes, b->bytes) | distance(a->untouched, b->untouched) | 1);
}

/* Lists how `sites` differ from `before`. Changes of a magnitude below `least` are left out, and so
 * are those of just that magnitude past `spare` bytes. Adds up the room for each magnitude. */
static void list_changes(struct site_list *changes, const struct point *before,
                         const struct site_list *sites, unsigned least, size_t spare,
                         size_t room[MAGNITUDES])
{
    static const struct site_value nothing;
    struct cursor old = cursor_of(before), now = cursor_at(sites->bytes, sites->size);
    while (!old.done || !now.done) {
        bool in_old = old.key <= now.key, in_now = now.key <= old.key;
        const struct site_value *from = in_old ? &old.value : &nothing;
        const struct site_value *to = in_now ? &now.value : &nothing;
        unsigned rank = magnitude(from, to);
        bool wanted = rank > least || (rank == least && room[rank] < spare);
        if (wanted && memcmp(from, to, sizeof *to) != 0) {
            size_t start = changes->size;
            pack_site(changes, in_now ? now.key : old.key, !in_old, to);
            room[rank] += changes->size - start;
        }
        if (in_old)
            advance(&old);
        if (in_now)
            advance(&now);
    }
}

/* The next point, with the largest changes that fit in about `allowed` bytes. Those left out still
 * differ at the next point, and get their turn then. */
static struct point *point_of_changes(const struct points *points, struct point_head head,
                                      const struct site_list *sites, size_t allowed)
{
    struct site_list changes = {0};
    size_t room[MAGNITUDES] = {0};
    list_changes(&changes, points->latest, sites, 0, SIZE_MAX, room);
    if (changes.size > allowed && !changes.failed) {
        unsigned least = MAGNITUDES - 1;
        for (; room[least] <= allowed; least--)
            allowed -= room[least];
        memset(room, 0, sizeof room);
        site_list_free(&changes);
        list_changes(&changes, points->latest, sites, least, allowed, room);
        head.flags |= POINT_PARTIAL;
    }
    changes.sessions = sites->sessions;
    changes.sessions_size = sites->sessions_size;
    struct point *point = point_make(points->sequence + 1, &head, &changes);
    site_list_free(&changes);
    return point;
}

/* How far a figure stands above or below both its neighbours, as a share of the larger. */
static double prominence(struct point *const *at, enum figure figure)
{
    uint64_t here = at[0]->head.figures[figure];
    uint64_t high = size_max(at[-1]->head.figures[figure], at[1]->head.figures[figure]);
    uint64_t low = size_min(at[-1]->head.figures[figure], at[1]->head.figures[figure]);
    if (here > high)
        return (double)(here - high) / (double)here;
    return here < low ? (double)(low - here) / (double)low : 0;
}

static double fourth_power(double value)
{
    return (value * value) * (value * value);
}

/* What is lost with the point at `index`: the gap it leaves, against its age to the power 3/4. That
 * spreads a thousand points over a month at a minute apart an hour ago, and hours apart at the
 * start. The result is raised to the fourth power, which keeps the order and spares the roots.
 * If it is above `enough`, it may be understated. */
static double loss(const struct points *points, size_t index, double enough)
{
    struct point *const *at = &points->all[index];
    double gap = (double)(int64_t)(at[1]->head.time_ms - at[-1]->head.time_ms);
    double age = (double)(int64_t)(points->latest->head.time_ms - at[0]->head.time_ms) + 1;
    double lost = fourth_power(gap) / (age * age * age);
    if (lost >= enough)
        return lost;
    return lost * fourth_power(1 + PROMINENCE_WEIGHT * (prominence(at, FIGURE_RSS) +
                                                        prominence(at, FIGURE_HEAP_SITES)));
}

/* The point to thin next. Those that should stay whole go only when no other is left. */
static size_t choose_victim(const struct points *points)
{
    size_t victim = 0, regular = 0;
    double least = INFINITY;
    for (size_t index = points->count - 1; index > 0; index--) {
        bool is_whole =
            (points->all[index]->head.flags & POINT_REGULAR) && regular++ < POINTS_WHOLE;
        if (is_whole || index + LATEST_WHOLE >= points->count)
            continue;
        double lost = loss(points, index, least);
        if (lost < least) {
            least = lost;
            victim = index;
        }
    }
    return victim ? victim : points->count > 2;
}

static bool thin(struct points *points)
{
    size_t victim = choose_victim(points);
    struct point **at = &points->all[victim];
    struct point *folded = point_fold(at[0], at[1]);
    if (!folded)
        return false;
    replace(points, &at[1], folded);
    replace(points, &at[0], NULL);
    points->count--;
    memmove(at, at + 1, (points->count - victim) * sizeof(struct point *));
    points->all[points->count] = NULL;
    return true;
}

void points_shrink(struct points *points, size_t budget)
{
    while (points->count > 1 && (points->bytes > budget || points->count > POINTS_LIMIT))
        if (!thin(points))
            return;
}

bool points_add(struct points *points, const struct point_head *head, const struct site_list *sites)
{
    points_shrink(points, POINTS_BUDGET);
    if (sites->failed || points->count > POINTS_LIMIT || points->bytes > POINTS_BUDGET + MIB)
        return false;

    size_t spent = points->spent - size_min(points->spent, ALLOWANCE_PER_POINT);
    size_t allowed = ALLOWANCE_SAVED - size_min(spent, ALLOWANCE_SAVED);
    struct point *point = point_of_changes(points, *head, sites, allowed);
    struct point *latest = point ? point_fold(points->latest, point) : NULL;
    if (!latest) {
        point_release(point);
        return false;
    }
    points->spent = spent + point->size + point->sessions_size;
    points->sequence = point->sequence;
    replace(points, &points->latest, latest);
    replace(points, &points->all[points->count++], point);
    points_shrink(points, POINTS_BUDGET);
    return true;
}

bool points_set_peak(struct points *points, const struct point_head *head,
                     const struct site_list *sites)
{
    struct point *peak = point_make(points->peak ? points->peak->sequence + 1 : 1, head, sites);
    if (!peak)
        return false;
    peak->head.flags |= POINT_PEAK;
    replace(points, &points->peak, peak);
    points_shrink(points, POINTS_BUDGET);
    return true;
}

void points_copy(struct points *copy, const struct points *points)
{
    *copy = *points;
    for (size_t index = 0; index < copy->count; index++)
        point_retain(copy->all[index]);
    point_retain(copy->peak);
    point_retain(copy->latest);
}

void points_clear(struct points *points)
{
    for (size_t index = 0; index < points->count; index++)
        point_release(points->all[index]);
    point_release(points->peak);
    point_release(points->latest);
    memset(points, 0, sizeof *points);
}

size_t points_after(const struct points *points, uint64_t sequence)
{
    for (size_t index = points->count; index > 0; index--)
        if (points->all[index - 1]->sequence == sequence)
            return index;
    return SIZE_MAX;
}

void point_visit_keys(const struct point *point, void (*visit)(void *context, uint64_t key),
                      void *context)
{
    for (struct cursor cursor = cursor_of(point); !cursor.done; advance(&cursor))
        if (cursor.value.bytes)
            visit(context, cursor.key);
}

static void write_changes(struct cursor *cursor, struct format_writer *writer)
{
    format_begin(writer, FORMAT_CHANGES);
    for (uint64_t last_key = 0; !cursor->done && format_room(writer) >= PACKED_SITE_MAX;
         advance(cursor)) {
        format_put(writer, cursor->key - last_key);
        last_key = cursor->key;
        format_put(writer, cursor->value.bytes);
        if (cursor->value.bytes) {
            format_put(writer, cursor->value.count);
            format_put(writer, cursor->value.deviation);
            format_put(writer, cursor->value.birth_ms);
        }
    }
    format_end(writer);
}

/* Lists the sites from `cursor` on that have untouched bytes. It is a record of its own because
 * readers of format 1.0 expect four numbers for each site in CHANGES. */
static void write_untouched(struct cursor cursor, const struct cursor *end,
                            struct format_writer *writer)
{
    bool begun = false;
    for (uint64_t last_key = 0; cursor.key != end->key; advance(&cursor)) {
        if (!cursor.value.untouched)
            continue;
        if (!begun)
            format_begin(writer, FORMAT_UNTOUCHED);
        begun = true;
        format_put(writer, cursor.key - last_key);
        format_put(writer, cursor.value.untouched);
        last_key = cursor.key;
    }
    if (begun)
        format_end(writer);
}

void point_write(const struct point *point, struct format_writer *writer)
{
    for (struct cursor cursor = cursor_of(point); !cursor.done && !writer->failed;) {
        struct cursor start = cursor;
        write_changes(&cursor, writer);
        write_untouched(start, &cursor, writer);
    }
    format_write_records(writer, point->sites + point->size, point->sessions_size);
    format_begin(writer, FORMAT_POINT);
    format_put(writer, point->head.time_ms);
    format_put(writer, point->head.unix_ms);
    format_put(writer, point->head.flags);
    for (size_t figure = 0; figure < FIGURE_COUNT; figure++)
        format_put(writer, point->head.figures[figure]);
    format_end(writer);
}

void points_write_start(struct format_writer *writer, uint64_t interval_ms)
{
    format_write_numbers(writer, FORMAT_HISTORY, &interval_ms, 1);
}
