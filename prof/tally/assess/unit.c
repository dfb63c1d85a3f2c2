/* systemd reads a unit's own file, then its drop-ins in the order of their names. Environment files
 * are read last of all, so they win over Environment= wherever either is named. */
#include "prof/tally/assess/unit.h"

#include "prof/format/limit.h"
#include "prof/tally/base/escape.h"
#include "prof/tally/base/file.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SUFFIX ".service"
#define BLANKS " \t\r"
#define UNKNOWN "UNIT"

/* Of two files with one name, that in the earlier folder counts. */
static const char *const folders[] = {
    "/etc/systemd/system.control",   "/run/systemd/system.control", "/run/systemd/transient",
    "/etc/systemd/system",           "/run/systemd/system",         "/run/systemd/generator",
    "/usr/local/lib/systemd/system", "/usr/lib/systemd/system",     "/lib/systemd/system"};

/* The servers' packages make these aliases of one another, and an alias has drop-ins too. */
static const char *const server_units[] = {"mariadb", "mysqld", "mysql"};

/* Paths are as the process sees them. */
typedef ARRAY(const char *) file_list;

struct reading {
    struct checkup *checkup;
    const char *instance; /* of a template: what %i stands for */
    const char *name;
    struct unit_variable found;
    file_list environment_files;
};

/* The unit's own file, or its template's; or NULL. */
static const char *find_fragment(struct checkup *checkup, const char *name, struct stat *status)
{
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        const char *path = pool_format(&checkup->pool, "%s/%s" SUFFIX, folders[i], name);
        if (stat(checkup_path(checkup, path), status) == 0)
            return path;
    }
    return NULL;
}

/* The last service in the path of the process's cgroup. A user's manager is a service too. */
static const char *service_of_cgroup(struct checkup *checkup, bool *is_users)
{
    char *rest = NULL, *text = checkup_read_proc(checkup, "cgroup");
    const char *found = NULL;
    for (char *part; (part = strtok_r(text, "/\n", &rest)); text = NULL) {
        size_t length = strlen(part) - size_min(strlen(part), strlen(SUFFIX));
        if (!length || strcmp(part + length, SUFFIX) != 0)
            continue;
        bool is_manager = starts_with(part, "user@");
        *is_users |= is_manager;
        found = is_manager ? NULL : pool_copy(&checkup->pool, part, length);
    }
    return found;
}

bool unit_find(struct checkup *checkup, struct unit *unit)
{
    *unit = (struct unit){0};
    unit->name = service_of_cgroup(checkup, &unit->is_users);
    struct target parent;
    bool is_child = target_read((int)keyed_number(checkup->status, "PPid:"), &parent) &&
                    strcmp(parent.name, "systemd") == 0;
    /* A server's own service may start it through a script. */
    if (unit->name)
        return is_child || strstr(unit->name, "mysql") || strstr(unit->name, "mariadb");
    if (!is_child || !checkup_value(checkup, &checkup->target, "environ", "INVOCATION_ID"))
        return false;
    /* A cgroup namespace hides the name, and the process's is the best clue to it. */
    struct stat status;
    const char *process = checkup->target.name;
    *unit = (struct unit){UNKNOWN, false};
    for (size_t i = COUNT_OF(server_units); i-- > 0;) {
        if (starts_with(process, server_units[i]) &&
            find_fragment(checkup, server_units[i], &status))
            unit->name = server_units[i];
    }
    return true;
}

/* Adds the files that match, in the order of their names. */
static void add_matches(struct checkup *checkup, const char *pattern, file_list *files)
{
    const char *reachable = checkup_path(checkup, pattern);
    size_t root_length = strlen(reachable) - strlen(pattern);
    glob_t matches = {0};
    if (glob(reachable, GLOB_NOESCAPE, NULL, &matches) == 0) {
        for (size_t i = 0; i < matches.gl_pathc; i++)
            *ARRAY_PUSH(*files) =
                pool_format(&checkup->pool, "%s", matches.gl_pathv[i] + root_length);
    }
    globfree(&matches);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(path_base(*(const char *const *)left), path_base(*(const char *const *)right));
}

/* `names` are those of the unit, the most particular first. */
static void list_drop_ins(struct checkup *checkup, const file_list *names, file_list *kept)
{
    file_list all = {0};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        for (size_t name = 0; name < names->count; name++)
            add_matches(
                checkup,
                pool_format(&checkup->pool, "%s/%s.d/*.conf", folders[i], names->items[name]),
                &all);
    }
    for (size_t i = 0; i < all.count; i++) {
        bool is_hidden = false;
        for (size_t earlier = 0; earlier < i; earlier++)
            is_hidden |= compare_names(&all.items[earlier], &all.items[i]) == 0;
        if (!is_hidden)
            *ARRAY_PUSH(*kept) = all.items[i];
    }
    sort_items((void *)kept->items, kept->count, sizeof(char *), compare_names);
    free((void *)all.items);
}

/* Takes a word, in which quotes keep blanks, and returns it without them; or NULL at the end. */
static char *take_word(char **text, const char *separators)
{
    char *word = *text + strspn(*text, BLANKS), *from = word, *to = word, quote = 0;
    if (!*word)
        return NULL;
    for (; *from && (quote || !strchr(separators, *from)); from++) {
        if (quote ? *from == quote : *from == '"' || *from == '\'')
            quote = quote ? '\0' : *from;
        else
            *to++ = *from;
    }
    *text = from + (*from != '\0');
    *to = '\0';
    return word;
}

/* What follows "KEY =" at the start of a line; or NULL. */
static char *value_of(char *line, const char *key)
{
    line += strspn(line, BLANKS);
    if (!starts_with(line, key))
        return NULL;
    line += strlen(key);
    line += strspn(line, BLANKS);
    return *line == '=' ? line + 1 + strspn(line + 1, BLANKS) : NULL;
}

/* The text of a file to cut up, with continued lines joined. */
static char *read_lines(struct checkup *checkup, const char *path)
{
    char *text = checkup_read(checkup, checkup_path(checkup, path));
    bool is_comment = false;
    for (char *at = text, *line = text; *at; at++) {
        if (at == line)
            is_comment = strchr("#;", line[strspn(line, BLANKS)]);
        if (at[0] == '\\' && at[1] == '\n' && !is_comment)
            at[0] = at[1] = ' ';
        else if (*at == '\n')
            line = at + 1;
    }
    return text;
}

static void take_environment(struct reading *reading, const char *path, char *words)
{
    if (!*words)
        reading->found = (struct unit_variable){0};
    for (char *word; (word = take_word(&words, BLANKS));) {
        const char *value = value_of(word, reading->name);
        if (value)
            reading->found = (struct unit_variable){.value = value, .file = path};
    }
}

static void take_environment_file(struct reading *reading, char *words)
{
    const char *word = take_word(&words, "\r");
    if (!word) {
        reading->environment_files.count = 0;
        return;
    }
    word += *word == '-';
    const char *specifier = strcasestr(word, "%i");
    if (specifier)
        word = pool_format(&reading->checkup->pool, "%.*s%s%s", (int)(specifier - word), word,
                           reading->instance, specifier + strlen("%i"));
    if (*word == '/')
        add_matches(reading->checkup, word, &reading->environment_files);
}

static void read_unit_file(struct reading *reading, const char *path)
{
    char *rest = NULL, *text = read_lines(reading->checkup, path), *value;
    bool in_service = false;
    for (char *line; (line = strtok_r(text, "\n", &rest)); text = NULL) {
        line += strspn(line, BLANKS);
        if (*line == '[')
            in_service = starts_with(line, "[Service]");
        else if (in_service && (value = value_of(line, "Environment")))
            take_environment(reading, path, value);
        else if (in_service && (value = value_of(line, "EnvironmentFile")))
            take_environment_file(reading, value);
    }
}

static void read_environment_file(struct reading *reading, const char *path)
{
    if (access(checkup_path(reading->checkup, path), R_OK) != 0)
        reading->found.unread_file = path;
    char *rest = NULL, *text = read_lines(reading->checkup, path);
    for (char *line; (line = strtok_r(text, "\n", &rest)); text = NULL) {
        char *value = value_of(line, reading->name);
        if (value)
            reading->found =
                (struct unit_variable){*value ? take_word(&value, "\r") : "", path, true, NULL};
    }
}

/* Fills `names` for list_drop_ins, and returns the unit's own file or NULL. */
static const char *list_names(struct checkup *checkup, const char *name, file_list *names)
{
    struct pool *pool = &checkup->pool;
    struct stat own, other;
    const char *fragment = find_fragment(checkup, name, &own), *at = strchr(name, '@');
    *ARRAY_PUSH(*names) = pool_format(pool, "%s" SUFFIX, name);
    if (at) {
        const char *template = pool_copy(pool, name, (size_t)(at + 1 - name));
        *ARRAY_PUSH(*names) = pool_format(pool, "%s" SUFFIX, template);
        fragment = fragment ? fragment : find_fragment(checkup, template, &own);
    }
    for (size_t i = 0; fragment && i < COUNT_OF(server_units); i++) {
        if (find_fragment(checkup, server_units[i], &other) && other.st_ino == own.st_ino &&
            other.st_dev == own.st_dev)
            *ARRAY_PUSH(*names) = pool_format(pool, "%s" SUFFIX, server_units[i]);
    }
    *ARRAY_PUSH(*names) = "service";
    return fragment;
}

struct unit_variable unit_variable(struct checkup *checkup, const struct unit *unit,
                                   const char *name)
{
    const char *at = strchr(unit->name, '@');
    struct reading reading = {.checkup = checkup, .instance = at ? at + 1 : "", .name = name};
    if (unit->is_users)
        return reading.found;
    file_list names = {0}, drop_ins = {0};
    const char *fragment = list_names(checkup, unit->name, &names);
    list_drop_ins(checkup, &names, &drop_ins);
    if (fragment)
        read_unit_file(&reading, fragment);
    for (size_t i = 0; i < drop_ins.count; i++)
        read_unit_file(&reading, drop_ins.items[i]);
    for (size_t i = 0; i < reading.environment_files.count; i++)
        read_environment_file(&reading, reading.environment_files.items[i]);
    free((void *)names.items);
    free((void *)drop_ins.items);
    free((void *)reading.environment_files.items);
    return reading.found;
}

const char *unit_command(struct checkup *checkup, const struct unit *unit, const char *verb)
{
    return pool_format(&checkup->pool, "systemctl %s%s %s", unit->is_users ? "--user " : "", verb,
                       shell_word(&checkup->pool, unit->name));
}

void unit_advise_variable(struct checkup *checkup, const struct unit *unit, const char *name,
                          const char *value)
{
    struct unit_variable now = unit_variable(checkup, unit, name);
    const char *restart = unit_command(checkup, unit, "restart");
    if (now.value && strcmp(now.value, value) == 0)
        checkup_advise(checkup,
                       "%s has the line, which takes effect with: "
                       "systemctl daemon-reload && %s",
                       now.file, restart);
    else if (now.is_environment_file)
        checkup_advise(checkup,
                       "In %s, make the line %s=%s, because that file overrides "
                       "Environment=. Then run: %s",
                       now.file, name, value, restart);
    else if (now.file && starts_with(now.file, "/etc/"))
        checkup_advise(checkup,
                       "In %s, make the setting Environment=%s=%s and then run: "
                       "systemctl daemon-reload && %s",
                       now.file, name, value, restart);
    else if (now.file && strcmp(path_base(now.file), "override.conf") > 0 &&
             strstr(now.file, ".d/"))
        checkup_advise(checkup,
                       "Copy %s to /etc/systemd/system/%s" SUFFIX ".d/, make its setting "
                       "Environment=%s=%s and then run: systemctl daemon-reload && %s",
                       now.file, unit->name, name, value, restart);
    else
        checkup_advise(checkup, "Run %s, add Environment=%s=%s under [Service], and then run: %s",
                       unit_command(checkup, unit, "edit"), name, value, restart);
    if (now.unread_file)
        checkup_advise(checkup, "(If %s sets %s, change it there instead. Only root can tell.)",
                       now.unread_file, name);
}
