/* The report: one HTML file that needs nothing else.
 *
 *     overview.c    has the profile assessed, and chooses the moments to keep
 *     folding.c     chooses the stacks that fit
 *     page_data.c   writes the figures as JSON
 *     statement_section.c   writes the one section that needs no script
 *     page.c        puts it all into the frame, with the style and the scripts of assets/ */
#pragma once

#include "prof/tally/html/overview.h"

#include <stdio.h>

/* Leaves errors of the stream for the caller to find. */
void write_page(const struct overview *overview, FILE *out);

/* The JSON that assets/model.js reads. It is safe inside a script element. */
void write_page_data(const struct overview *overview, FILE *out);

/* The section on large statements. Writes nothing if no statement was large. */
void write_statement_section(const struct overview *overview, FILE *out);

/* The files of assets/, which embed.cmake joins at build time. */
extern const char page_frame[], page_style[], page_script[];
