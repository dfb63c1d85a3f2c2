/* Asks MySQL or MariaDB, from inside malloc, which connection the calling thread works for. It uses
 * functions that the servers export for their plug-ins, and needs no plug-in. No locks. */
#pragma once

#include "prof/lib/mysql/objects.h"
#include "prof/lib/session/sessions.h"

/* Whether this program is a database server, whether or not it can be asked. */
bool probe_is_server(void);

/* Tells prof/lib/session how sessions are found in this program. Calls nothing of the server's. */
void probe_start(void);

enum family {
    FAMILY_MYSQL5,
    FAMILY_MYSQL8, /* and later */
    FAMILY_MARIADB
};

enum family probe_family(void);

/* The calling thread's own connection, or NULL. */
struct thd *probe_see(struct sighting *sighting);
/* That connection alters a table of InnoDB's, so InnoDB's helper threads may work for it. */
void probe_note_builder(const struct sighting *sighting);

/* Whether its statement has been killed or has timed out, or the server shuts down. The first must
 * have returned true. */
bool probe_can_see_kill(void);
bool probe_is_killed(const struct thd *thd);

/* Lends zeroed memory as large as any THD, with as much again after it, to show to a getter. */
void probe_with_dummy(void (*learn)(void *dummy, size_t size));
