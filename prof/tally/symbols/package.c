/* Says which package has a module's symbols, by asking the package manager's own records. */
#include "prof/tally/symbols/package.h"

#include "prof/tally/base/file.h"
#include "prof/tally/base/program.h"
#include "prof/tally/symbols/debuginfod.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DPKG_LISTS "/var/lib/dpkg/info"
#define DPKG_STATUS "/var/lib/dpkg/status"
#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789.:+~-"
#define LIST_SUFFIX ".list"
/* The longest lists, of kernel headers, take a few megabytes. */
#define LIST_LIMIT (32 * MIB)

static bool list_has_line(const struct buffer *list, const char *path)
{
    size_t length = strlen(path);
    for (const char *at = list->data; (at = strstr(at, path)) != NULL; at += length) {
        if ((at == list->data || at[-1] == '\n') && at[length] == '\n')
            return true;
    }
    return false;
}

/* A file that is found under /usr may be listed without it, where /lib is a link to /usr/lib. */
static bool list_has_file(const char *folder, const char *name, const char *path)
{
    char *list_path = string_format("%s/%s", folder, name);
    struct buffer list = {0};
    struct failure ignored;
    struct stat status;
    bool has = lstat(list_path, &status) == 0 && S_ISREG(status.st_mode) &&
               file_read(list_path, LIST_LIMIT, &list, &ignored) &&
               (list_has_line(&list, path) ||
                (starts_with(path, "/usr/") && list_has_line(&list, path + strlen("/usr"))));
    free(list.data);
    free(list_path);
    return has;
}

/* The way to a file of the process's own system, if we may look there; else to ours. */
static const char *system_path(struct profile *profile, const char *path)
{
    const char *root = pool_format(&profile->pool, "/proc/%d/root", profile->process.pid);
    bool is_open = profile->process.in_proc && access(root, X_OK) == 0;
    return pool_format(&profile->pool, "%s%s", is_open ? root : "", path);
}

/* Each package has a file NAME.list or NAME:ARCHITECTURE.list. */
static const char *debian_package(struct profile *profile, const char *path)
{
    const char *folder = system_path(profile, DPKG_LISTS), *package = NULL;
    DIR *lists = opendir(folder);
    if (lists == NULL)
        return NULL;
    for (const struct dirent *entry; package == NULL && (entry = readdir(lists)) != NULL;) {
        const char *name = entry->d_name, *suffix = strrchr(name, '.');
        if (suffix != NULL && strcmp(suffix, LIST_SUFFIX) == 0 && list_has_file(folder, name, path))
            package = pool_copy(&profile->pool, name,
                                size_min(strcspn(name, ":"), (size_t)(suffix - name)));
    }
    closedir(lists);
    return package;
}

static const char *rpm_package(struct profile *profile, const char *path)
{
    const char *const query[] = {"rpm", "-qf", "--queryformat", "%{NAME}\\n", path, NULL};
    struct buffer nothing = {0}, answer = {0};
    struct failure ignored;
    const char *package = NULL;
    if (program_run(query, &nothing, &answer, &ignored) && answer.size != 0)
        package = pool_copy(&profile->pool, answer.data, strcspn(answer.data, "\n"));
    free(answer.data);
    return package;
}

/* The text of such a file after a newline, so that one comes before each line. */
static const char *read_system_file(struct profile *profile, const char *path)
{
    struct buffer text = {0};
    struct failure ignored;
    struct stat status;
    const char *place = system_path(profile, path);
    if (stat(place, &status) == 0 && S_ISREG(status.st_mode))
        file_read(place, LIST_LIMIT, &text, &ignored);
    const char *copy = pool_format(&profile->pool, "\n%s", text.data ? text.data : "");
    free(text.data);
    return copy;
}

/* The word that follows the first `key` in `text`, without quotes; or "". */
static const char *word_after(struct profile *profile, const char *text, const char *key)
{
    const char *at = text ? strstr(text, key) : NULL;
    at = at ? at + strlen(key) : "";
    at += *at == '"';
    return pool_copy(&profile->pool, at, strspn(at, WORD_CHARACTERS));
}

/* Percona has one package of symbols for a product, named after its version only in 5.7. */
static const char *percona_symbols(struct pool *pool, const char *package)
{
    const char *server = strstr(package + strlen("percona-"), "-server");
    if (!server)
        return pool_format(pool, "%s-dbg", package);
    return pool_format(pool, "%.*s%s-dbg", (int)(server - package), package,
                       server + strlen("-server"));
}

/* "PACKAGE from REPOSITORY". Sets `server` if a public debuginfod has the symbols too. */
static const char *debian_symbols(struct profile *profile, const char *package, const char **server)
{
    struct pool *pool = &profile->pool;
    const char *entry = strstr(read_system_file(profile, DPKG_STATUS),
                               pool_format(pool, "\nPackage: %s\n", package));
    if (starts_with(package, "percona-"))
        return pool_format(pool, "%s from Percona's repository", percona_symbols(pool, package));
    if (starts_with(package, "mysql-community-") || starts_with(package, "mysql-commercial-"))
        return pool_format(pool, "%s-dbgsym from MySQL's repository", package);
    if (strstr(word_after(profile, entry, "\nVersion: "), "+maria~"))
        return pool_format(pool, "%s-dbgsym from MariaDB's repository (component main/debug)",
                           package);

    const char *release = read_system_file(profile, "/usr/lib/os-release");
    const char *system = word_after(profile, release, "\nID=");
    const char *suite = word_after(profile, release, "\nVERSION_CODENAME=");
    bool is_ubuntu = strcmp(system, "ubuntu") == 0;
    if (!is_ubuntu && strcmp(system, "debian") != 0)
        return pool_format(pool, "%s-dbgsym from its system's debug repository", package);
    *server = is_ubuntu ? "https://debuginfod.ubuntu.com" : "https://debuginfod.debian.net";
    if (strcmp(package, "libc6") == 0)
        return "libc6-dbg";
    if (is_ubuntu)
        return pool_format(pool,
                           "%s-dbgsym from Ubuntu's debug repository (http://ddebs.ubuntu.com, "
                           "suites %s and %s-updates; its key is in ubuntu-dbgsym-keyring)",
                           package, suite, suite);
    return pool_format(pool,
                       "%s-dbgsym from Debian's debug repository "
                       "(archive debian-debug, suite %s-debug)",
                       package, suite);
}

static const char *rpm_symbols(struct profile *profile, const char *package, const char **server)
{
    const char *release = read_system_file(profile, "/usr/lib/os-release");
    if (strcmp(word_after(profile, release, "\nID="), "fedora") == 0)
        *server = "https://debuginfod.fedoraproject.org";
    return pool_format(&profile->pool,
                       "%s-debuginfo (dnf debuginfo-install %s enables its repository)", package,
                       package);
}

const char *package_hint(struct profile *profile, const struct module *module)
{
    struct pool *pool = &profile->pool;
    bool absolute = module->path[0] == '/';
    const char *package, *symbols = NULL, *server = NULL;
    if (absolute && (package = debian_package(profile, module->path)) != NULL)
        symbols = debian_symbols(profile, package, &server);
    else if (absolute && (package = rpm_package(profile, module->path)) != NULL)
        symbols = rpm_symbols(profile, package, &server);

    const char *failure = debuginfod_failure(module->build_id), *other_way = "";
    if (failure)
        other_way = pool_format(pool, " DEBUGINFOD_URLS did not help: %s", failure);
    else if (server && !debuginfod_is_set())
        other_way = pool_format(pool, " Or set DEBUGINFOD_URLS=%s for tally.", server);
    if (symbols)
        return pool_format(pool, "Install %s and ask again; no restart is needed.%s", symbols,
                           other_way);
    return pool_format(pool,
                       "Install its debug package (-dbgsym or -debuginfo), or give its debug file "
                       "with --debug-dir FOLDER.%s",
                       other_way);
}
