/* See landmarks.h. */
#include "prof/tally/mysql/safety/landmarks.h"

#include <string.h>

/* Each word is the start of a symbol, and ends with a space. A mangled name gives the length of
 * each part, so a word matches one function, with its overloads and the pieces that a compiler
 * made. */
static const struct {
    unsigned signs;
    const char *words;
} landmarks[] = {
    {SIGN_CLIENT, "_Z10do_command _ZN11Srv_session15execute_command "},
    /* MySQL 8 and MariaDB 11 have one class for these. A user variable gets its value before SET
     * changes anything. */
    {SIGN_EXECUTOR,
     "_ZN11Sql_cmd_dml13execute_inner _ZN21Sql_cmd_insert_values13execute_inner "
     "_ZN14Sql_cmd_update19update_single_table _ZN14Sql_cmd_delete24delete_from_single_table "
     "_ZN16Query_expression7execute _ZN15SELECT_LEX_UNIT7execute "
     "_ZN18Sql_cmd_load_table13execute_inner "
     "_ZN20Sql_cmd_create_table7execute _Z12handle_query _Z13handle_select _Z12mysql_select "
     "_Z12mysql_insert _ZN14Sql_cmd_insert12mysql_insert _Z12mysql_update _Z12mysql_delete "
     "_ZN14Sql_cmd_delete12mysql_delete _Z10mysql_load _Z8mysql_do _ZN12set_var_user5check "},
    {SIGN_PROGRAM,
     "_ZN7sp_head7execute _ZN7sp_head17execute_procedure _ZN7sp_head24execute_external_routine "
     "_ZN13sp_instr_stmt9exec_core _ZN12sp_lex_instr23reset_lex_and_exec_core "
     "_ZN13sp_lex_keeper23reset_lex_and_exec_core "},
    {SIGN_PROGRAM | SIGN_CALLED, "_ZN7sp_head16execute_function _ZN7sp_head15execute_trigger "},
    {SIGN_SERVER,
     "handle_slave_ handle_rpl_parallel_thread handle_delayed_insert _Z17mysql_binlog_send "
     "_ZN13Binlog_sender3run _Z29mysql_client_binlog_statement _Z15start_wsrep_THD "
     "_Z18wsrep_apply_events _ZN19Event_worker_thread3run event_scheduler_thread "},
    {SIGN_OPENING, "_Z11open_tables "},
    {SIGN_COMMIT, "_Z15ha_commit_trans _Z10ha_prepare _Z17ha_rollback_trans "},
    {SIGN_REPAIR, "mi_repair _Z9mi_repair _Z17mi_repair_by_sort maria_repair _ZN7handler9ha_repair "
                  "_ZN7handler17ha_enable_indexes "},
    {SIGN_INDEX, "_ZN11ha_innobase19inplace_alter_table _ZN11ha_innobase24inplace_alter_table_impl "
                 "_ZN11ha_innopart19inplace_alter_table _ZN3ddl6Loader _ZN3ddl7Builder "},
    {SIGN_REALLOC | SIGN_WRAPPER, "my_realloc _Z10my_realloc "},
    /* Each of these works on memory that is the statement's alone, and neither it nor anything that
     * it calls takes a latch that another connection could want: a sort buffer, a join buffer, the
     * tree of DISTINCT or GROUP_CONCAT, a row of an internal temporary table, and a copy of a JSON
     * value. */
    {SIGN_PLACE,
     "_ZN15Filesort_buffer17alloc_sort_buffer _ZN15Filesort_buffer20allocate_sized_block "
     "_ZN15Filesort_buffer23get_next_record_pointer _ZN10JOIN_CACHE12alloc_buffer tree_insert "
     "_Z11tree_insert _ZN9temptable5Table6insert _ZN9temptable7Handler9write_row "
     "_ZN7ha_heap9write_row _ZN7handler16ha_write_tmp_row "
     "_ZNK10Json_array5clone _ZNK11Json_object5clone _ZNK12Json_wrapper9to_string "},
    /* These take no latch either, but they evaluate expressions, which may do anything: the rows of
     * a hash join, and the results of GROUP_CONCAT and of the JSON aggregates. */
    {SIGN_DIRECT_PLACE,
     "_ZN16hash_join_buffer17HashJoinRowBuffer8StoreRow "
     "_ZN16hash_join_buffer17HashJoinRowBuffer42StoreLinkedImmutableStringFromTableBuffers "
     "_Z42StoreLinkedImmutableStringFromTableBuffers dump_leaf_key _Z13dump_leaf_key "
     "_Z18sql_scalar_to_json _Z21get_json_atom_wrapper _ZN19Item_sum_json_array3add "
     "_ZN20Item_sum_json_object3add _ZN11Json_object9add_alias "
     "_ZN24Item_func_json_objectagg3add "},
    {SIGN_WRAPPER,
     "my_malloc _Z9my_malloc alloc_root _ZN8MEM_ROOT10AllocBlock _ZN8MEM_ROOT13ForceNewBlock "
     "_ZN8MEM_ROOT9AllocSlow _ZN6String11mem_realloc _ZN6String15mem_realloc_exp "
     "_ZN6String6append _ZN13Binary_string11realloc_raw _ZN13Binary_string7reserve "
     "_ZN8Json_domnw "},
    /* An engine can call back into the server while it has a page latched, and the tables of
     * information_schema are filled under the server's own latches. So are the list of open files
     * and the answer to SHOW EXPLAIN. */
    {SIGN_LATCH,
     "_ZN7handler17ha_index_read_map _ZN7handler21ha_index_read_idx_map "
     "_ZN7handler22ha_index_read_last_map _ZN7handler13ha_index_next "
     "_ZN7handler18ha_index_next_same _ZN7handler13ha_index_prev _ZN7handler14ha_index_first "
     "_ZN7handler13ha_index_last _ZN7handler11ha_rnd_next _ZN7handler10ha_rnd_pos "
     "_ZN7handler7ha_open _Z24get_schema_tables_result _Z32do_fill_information_schema_table "
     "_Z25schema_table_store_record _ZN10Apc_target20process_apc_requests "
     "create_temp_file _Z16create_temp_file "},
};

unsigned symbol_signs(const char *symbol)
{
    for (size_t i = 0; symbol && i < COUNT_OF(landmarks); i++) {
        for (const char *word = landmarks[i].words, *end; (end = strchr(word, ' '));
             word = end + 1) {
            if (strncmp(symbol, word, (size_t)(end - word)) == 0)
                return landmarks[i].signs;
        }
    }
    return 0;
}

unsigned site_signs(const struct profile *profile, uint32_t site)
{
    if (site == NONE)
        return 0;
    const struct stack *stack = &profile->stacks.items[profile->sites.items[site].stack];
    unsigned signs = 0;
    for (uint32_t i = 0; i < stack->depth; i++)
        signs |= symbol_signs(profile->frames.items[stack->frames[i]].symbol);
    return signs;
}
