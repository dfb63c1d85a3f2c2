/* See code.h. */
#include "prof/lib/history/code.h"

#include "prof/format/protocol.h"
#include "prof/lib/unwind/modules.h"

void code_put_frames(struct format_writer *writer, const uintptr_t *frames, size_t depth)
{
    format_put(writer, depth);
    for (size_t i = 0; i < depth; i++)
        format_put_signed(writer, (int64_t)(frames[i] - (i ? frames[i - 1] : 0)));
}

void code_write_stack(struct format_writer *writer, struct stack_trace trace)
{
    format_begin(writer, FORMAT_STACK);
    format_put(writer, trace.id);
    code_put_frames(writer, trace.frames, trace.depth);
    format_end(writer);
}

static bool write_module(const struct module_view *module, void *context)
{
    struct format_writer *writer = context;
    format_begin(writer, FORMAT_MODULE);
    format_put(writer, module->id);
    format_put_text(writer, module->path);
    format_put_bytes(writer, module->build_id, module->build_id_size);
    format_put(writer, module->start);
    format_put(writer, module->end);
    format_put(writer, module->bias);
    format_put(writer,
               (module->id == 1 ? MODULE_MAIN : 0U) | (module->loaded ? 0U : MODULE_UNLOADED));
    format_end(writer);
    return !writer->failed;
}

void code_write_modules(struct format_writer *writer)
{
    modules_walk(write_module, writer);
}
