/* The library's own threads, called services. Helpers and shells inherit the preload, so services
 * appear only once a program has a second thread or 32 MiB of heap, or when the option
 * `start_threads` asks for them at once. They are never started from inside free, take no signal,
 * and end before the program's last thread does. */
#pragma once

#include "alloc/lock.h"

/* Starts a service, from `observer.threads_start` or, while services are running, from any place
 * that holds no lock and is not inside free. `name` is static and has at most 15 characters.
 * Returns false if no thread can be had. `run` must return soon after background_stopping turns
 * true. Its allocations, should libc make any, are neither cached nor sampled. */
bool background_spawn(const char *name, void (*run)(void));

/* Whether this process has earned its services and they have not been told to stop. */
bool background_running(void);
bool background_stopping(void);
/* Whether the caller is a service. */
bool background_is_self(void);
