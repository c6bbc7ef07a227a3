<abi-corpus version='2.1' soname='libnnparity.so.1'>
  <elf-function-symbols>
    <elf-symbol name='nnpar_assessment_end' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_assessment_error_count' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_assessment_free' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_assessment_hazard' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_assessment_start' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_assessment_subgraph_count' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_attribute_count' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_attribute_floats' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_attribute_graph' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_attribute_ints' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_attribute_kind' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_attribute_name' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_attribute_string' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_attribute_tensor' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_backend_description' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_backend_free' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_backend_name' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_backend_needs_calibration' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_backend_new' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_backend_open' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_blas_set_threads' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_build_fault_model' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_builder_add_constant' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_builder_add_input' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_builder_add_node' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_builder_add_output' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_builder_finish' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_builder_finish_subgraph' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_builder_free' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_builder_new' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_builder_set_domain' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_builder_set_float' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_builder_set_floats' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_builder_set_graph' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_builder_set_int' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_builder_set_ints' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_builder_set_string' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_builder_set_strings' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_builder_set_tensor' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_builtin_profile' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_cause_has_fix' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_check' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_compare' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_compare_backend' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_compare_data_set' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_compare_runner' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_compare_samples' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_comparison_finding' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_comparison_finding_count' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_comparison_free' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_comparison_get_summary' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_comparison_layer' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_comparison_layer_count' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_comparison_stage' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_comparison_verdict' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_comparison_warning' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_comparison_warning_count' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_context_add_operator' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_context_check_limit' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_context_declare_file' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_context_free' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_context_guard_files' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_context_input_path' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_context_log' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_context_map_weights' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_context_message' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_context_new' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_context_poll_cancel' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_context_set_callbacks' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_context_set_limit' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_context_set_message' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_context_set_threads' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_conv' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_conv_transpose' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_conversion_difference' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_conversion_equivalence' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_conversion_errors_left' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_conversion_free' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_conversion_graph' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_conversion_is_approximate' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_conversion_note' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_conversion_remainder' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_convert' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_directory_list' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_dtype_name' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_dtype_size' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_dump_add_tensor' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_dump_add_warning' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_dump_count' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_dump_entry_at' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_dump_free' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_dump_load_names' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_dump_map_name' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_dump_new' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_dump_open' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_dump_open_converted' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_dump_open_source' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_dump_parse' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_dump_read' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_dump_remove' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_dump_set_error_bound' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_dump_set_scales' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_dump_writer_add' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_dump_writer_commit' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_dump_writer_free' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_dump_writer_new' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_feed_carry' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_feed_count_samples' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_feed_describe' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_feed_fill_from_dump' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_feed_find_missing_input' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_feed_free' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_feed_get' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_feed_load' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_feed_load_listed_file' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_feed_load_sample' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_feed_new' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_feed_set' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_feed_set_shape' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_feed_synthesize' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_file_open' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_format_command' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_graph_find_holder' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_graph_find_value' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_graph_free' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_graph_guard_path' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_graph_input' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_graph_input_count' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_graph_load' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_graph_name' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_graph_node' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_graph_node_count' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_graph_note' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_graph_note_count' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_graph_opset' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_graph_output' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_graph_output_count' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_graph_parse' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_graph_save' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_graph_serialize' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_graph_source' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_graph_value' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_graph_value_count' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_is_stage_label' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_list_calibration_samples' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_list_dump_samples' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_list_input_samples' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_match_sample_count' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_memory_free' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_memory_new' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_merger_add' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_merger_finish' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_merger_free' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_merger_new' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_merger_request' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_merger_set_baseline' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_node_attribute' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_node_attribute_count' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_node_domain' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_node_find_attribute' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_node_input' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_node_input_count' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_node_name' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_node_op_type' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_node_output' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_node_output_count' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_node_source' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_pass_cut' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_pass_expose' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_pass_fold' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_pass_layout' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_pass_qdq' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_pass_set_shapes' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_plan_fix' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_probe' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_probe_result_free' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_probe_result_get_summary' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_profile_free' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_profile_load' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_profile_text' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_quantization_baseline' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_quantization_finding' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_quantization_free' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_quantization_layer' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_quantization_output' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_quantization_verdict' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_quantization_warning' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_quantize' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_reduce' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_repair' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_repair_adjusted_graph' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_repair_equivalence' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_repair_free' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_repair_get_evaluated_model' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_repair_graph' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_repair_meets_goal' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_repair_qdq' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_repair_remainder' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_repair_script' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_report_assessment' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_report_comparison' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_report_conversion' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_report_dump' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_report_graph' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_report_layout' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_report_probe' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_report_quantization' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_report_repair' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_report_reproducer' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_report_run' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_report_save' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_reproducer_confirmation' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_reproducer_free' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_reproducer_graph' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_reproducer_keeps_data' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_reproducer_save' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_resize' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_sample_list_count' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_sample_list_free' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_sample_list_get_file' version='NNPARITY_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_sample_list_path' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_sample_replay' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_sample_summarize' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_session_free' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_session_new' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_session_result' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_session_run' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_shapes_dim' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_shapes_dim_kind' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_shapes_dim_name' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_shapes_dtype' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_shapes_free' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_shapes_infer' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_shapes_rank' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_shift_aggregate' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_squeeze' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_statistics_add' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_statistics_add_samples' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_statistics_add_tensor' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_statistics_describe' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_statistics_free' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_statistics_load' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_statistics_merge' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_statistics_name' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_statistics_new' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_statistics_save' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_statistics_set_axis' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_status_name' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_tensor_count' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_tensor_data' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_tensor_dims' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_tensor_dtype' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_tensor_free' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_tensor_new' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_tensor_rank' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_tensor_retain' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_tensor_wrap' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_tile' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_value_arrange_for_dump' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_value_consumer' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_value_consumer_count' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_value_initializer' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_value_name' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_value_producer' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_value_source' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_value_source_axis' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_version' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nnpar_version_number' version='NNPARITY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
  </elf-function-symbols>
  <abi-instr address-size='64' path='lib/analysis/shapes.c' language='LANG_C11'>
    <type-decl name='char' size-in-bits='8' id='a84c031d'/>
    <enum-decl name='nnpar_dim_kind' id='9ffd4969'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_DIM_FIXED' value='0'/>
      <enumerator name='NNPAR_DIM_FROM_INPUT' value='1'/>
      <enumerator name='NNPAR_DIM_FROM_DATA' value='2'/>
    </enum-decl>
    <enum-decl name='nnpar_dtype' id='b9e3c8ac'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_DTYPE_UNDEFINED' value='0'/>
      <enumerator name='NNPAR_FLOAT32' value='1'/>
      <enumerator name='NNPAR_UINT8' value='2'/>
      <enumerator name='NNPAR_INT8' value='3'/>
      <enumerator name='NNPAR_UINT16' value='4'/>
      <enumerator name='NNPAR_INT16' value='5'/>
      <enumerator name='NNPAR_INT32' value='6'/>
      <enumerator name='NNPAR_INT64' value='7'/>
      <enumerator name='NNPAR_BOOL' value='9'/>
      <enumerator name='NNPAR_FLOAT16' value='10'/>
      <enumerator name='NNPAR_FLOAT64' value='11'/>
      <enumerator name='NNPAR_UINT32' value='12'/>
      <enumerator name='NNPAR_UINT64' value='13'/>
      <enumerator name='NNPAR_BFLOAT16' value='16'/>
      <enumerator name='NNPAR_UINT4' value='21'/>
      <enumerator name='NNPAR_INT4' value='22'/>
    </enum-decl>
    <enum-decl name='nnpar_status' id='b534758a'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_OK' value='0'/>
      <enumerator name='NNPAR_INVALID_ARGUMENT' value='1'/>
      <enumerator name='NNPAR_IO_ERROR' value='2'/>
      <enumerator name='NNPAR_MALFORMED' value='3'/>
      <enumerator name='NNPAR_UNSUPPORTED' value='4'/>
      <enumerator name='NNPAR_OVER_LIMIT' value='5'/>
      <enumerator name='NNPAR_OUT_OF_MEMORY' value='6'/>
      <enumerator name='NNPAR_CANCELLED' value='7'/>
      <enumerator name='NNPAR_CALLBACK_FAILED' value='8'/>
      <enumerator name='NNPAR_NOTHING_COMPARED' value='9'/>
      <enumerator name='NNPAR_FILE_CONFLICT' value='10'/>
    </enum-decl>
    <type-decl name='int' size-in-bits='32' id='95e97e5e'/>
    <type-decl name='long int' size-in-bits='64' id='95e97e5f'/>
    <typedef-decl name='__int64_t' type-id='95e97e5f' id='0c9942d2'/>
    <typedef-decl name='int64_t' type-id='0c9942d2' id='9da381c4'/>
    <typedef-decl name='nnpar_dim_kind' type-id='9ffd4969' id='5be8fc95'/>
    <typedef-decl name='nnpar_dtype' type-id='b9e3c8ac' id='74f7b780'/>
    <typedef-decl name='nnpar_status' type-id='b534758a' id='da15afc6'/>
    <typedef-decl name='size_t' type-id='f0981eeb' id='b59d7dce'/>
    <type-decl name='unnamed-enum-underlying-type-32' is-anonymous='yes' size-in-bits='32' alignment-in-bits='32' id='9cac1fee'/>
    <type-decl name='unsigned long int' size-in-bits='64' id='f0981eeb'/>
    <qualified-type-def type-id='a84c031d' const='yes' id='9b45d938'/>
    <pointer-type-def type-id='9b45d938' size-in-bits='64' id='80f4b756'/>
    <type-decl name='void' id='48b5725f'/>
    <function-decl name='nnpar_shapes_infer' mangled-name='nnpar_shapes_infer' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_shapes_infer@@NNPARITY_1.0'>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_shapes_free' mangled-name='nnpar_shapes_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_shapes_free@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_shapes_dtype' mangled-name='nnpar_shapes_dtype' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_shapes_dtype@@NNPARITY_1.0'>
      <return type-id='74f7b780'/>
    </function-decl>
    <function-decl name='nnpar_shapes_rank' mangled-name='nnpar_shapes_rank' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_shapes_rank@@NNPARITY_1.0'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='nnpar_shapes_dim' mangled-name='nnpar_shapes_dim' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_shapes_dim@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='9da381c4'/>
    </function-decl>
    <function-decl name='nnpar_shapes_dim_kind' mangled-name='nnpar_shapes_dim_kind' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_shapes_dim_kind@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='5be8fc95'/>
    </function-decl>
    <function-decl name='nnpar_shapes_dim_name' mangled-name='nnpar_shapes_dim_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_shapes_dim_name@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='80f4b756'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/backends/backend.c' language='LANG_C11'>
    <type-decl name='double' size-in-bits='64' id='a0eb0f08'/>
    <enum-decl name='nnpar_calibration' id='ca90363c'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_CALIBRATION_DEFAULT' value='0'/>
      <enumerator name='NNPAR_CALIBRATION_MIN_MAX' value='1'/>
      <enumerator name='NNPAR_CALIBRATION_PERCENTILE' value='2'/>
      <enumerator name='NNPAR_CALIBRATION_MSE' value='3'/>
    </enum-decl>
    <type-decl name='float' size-in-bits='32' id='a6c45d85'/>
    <class-decl name='nnpar_activation' size-in-bits='512' is-struct='yes' visibility='default' id='20fa1fdd'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='bits' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='lowest' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='highest' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='channel_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='channel_lowest' type-id='bc47ccdc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='channel_highest' type-id='bc47ccdc' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_backend_ops' size-in-bits='1024' is-struct='yes' visibility='default' id='bf4c269c'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='destroy' type-id='b7f9d8e6' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='description' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='calibration' type-id='86482968' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='percentile' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='accepts' type-id='bbaaa2c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='fuses' type-id='bbaaa2c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='shares_scale' type-id='80fd3f7e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='choose_grid' type-id='7baac6f4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='quantize_weights' type-id='23f29a73' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='round_trip' type-id='d83cf6f8' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='prepare' type-id='4b26d433' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='run' type-id='585e1de9' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='release' type-id='debb4ee8' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_grid' size-in-bits='384' is-struct='yes' visibility='default' id='f233a351'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='lowest' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='highest' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='scales' type-id='361f7a7d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='zero_points' type-id='4aafb922' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='axis' type-id='95e97e5e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_kernel_setup' size-in-bits='320' is-struct='yes' visibility='default' id='e1497eb6'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='input_grids' type-id='045cb705' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='output_grid' type-id='c9e2ef22' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_weights' size-in-bits='448' is-struct='yes' visibility='default' id='605969be'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='bits' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='channel_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='input_grid' type-id='c9e2ef22' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='weight_grid' type-id='c9e2ef22' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__int32_t' type-id='95e97e5e' id='33f57a65'/>
    <typedef-decl name='int32_t' type-id='33f57a65' id='3ff5601b'/>
    <typedef-decl name='nnpar_activation' type-id='20fa1fdd' id='ecc699a4'/>
    <typedef-decl name='nnpar_backend_ops' type-id='bf4c269c' id='4e406587'/>
    <typedef-decl name='nnpar_calibration' type-id='ca90363c' id='86482968'/>
    <typedef-decl name='nnpar_grid' type-id='f233a351' id='b77525ec'/>
    <typedef-decl name='nnpar_kernel_setup' type-id='e1497eb6' id='fb3356e7'/>
    <typedef-decl name='nnpar_weights' type-id='605969be' id='35e066ed'/>
    <qualified-type-def type-id='a6c45d85' const='yes' id='73f3791e'/>
    <pointer-type-def type-id='73f3791e' size-in-bits='64' id='bc47ccdc'/>
    <qualified-type-def type-id='ecc699a4' const='yes' id='1468c7f4'/>
    <pointer-type-def type-id='1468c7f4' size-in-bits='64' id='fef2a27a'/>
    <qualified-type-def type-id='4e406587' const='yes' id='10094a37'/>
    <pointer-type-def type-id='10094a37' size-in-bits='64' id='5b9faba7'/>
    <qualified-type-def type-id='b77525ec' const='yes' id='46a3d1bc'/>
    <pointer-type-def type-id='46a3d1bc' size-in-bits='64' id='c9e2ef22'/>
    <qualified-type-def type-id='c9e2ef22' const='yes' id='d4cc242d'/>
    <pointer-type-def type-id='d4cc242d' size-in-bits='64' id='045cb705'/>
    <qualified-type-def type-id='fb3356e7' const='yes' id='dce123d7'/>
    <pointer-type-def type-id='dce123d7' size-in-bits='64' id='b36ba747'/>
    <qualified-type-def type-id='35e066ed' const='yes' id='40a4985d'/>
    <pointer-type-def type-id='40a4985d' size-in-bits='64' id='3a1c0355'/>
    <pointer-type-def type-id='a6c45d85' size-in-bits='64' id='361f7a7d'/>
    <pointer-type-def type-id='94cf86aa' size-in-bits='64' id='7baac6f4'/>
    <pointer-type-def type-id='c4cdb0ce' size-in-bits='64' id='d83cf6f8'/>
    <pointer-type-def type-id='a44b845f' size-in-bits='64' id='4b26d433'/>
    <pointer-type-def type-id='bd3632f7' size-in-bits='64' id='23f29a73'/>
    <pointer-type-def type-id='12f09262' size-in-bits='64' id='bbaaa2c4'/>
    <pointer-type-def type-id='d09d18d4' size-in-bits='64' id='80fd3f7e'/>
    <pointer-type-def type-id='96ee24a5' size-in-bits='64' id='585e1de9'/>
    <pointer-type-def type-id='95e97e5e' size-in-bits='64' id='7292109c'/>
    <pointer-type-def type-id='3ff5601b' size-in-bits='64' id='4aafb922'/>
    <pointer-type-def type-id='b77525ec' size-in-bits='64' id='d2e59ff9'/>
    <pointer-type-def type-id='c5c76c9c' size-in-bits='64' id='b7f9d8e6'/>
    <pointer-type-def type-id='c039af2e' size-in-bits='64' id='debb4ee8'/>
    <pointer-type-def type-id='48b5725f' size-in-bits='64' id='eaa32e2f'/>
    <pointer-type-def type-id='eaa32e2f' size-in-bits='64' id='63e171df'/>
    <function-decl name='nnpar_backend_new' mangled-name='nnpar_backend_new' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_backend_new@@NNPARITY_1.0'>
      <parameter type-id='5b9faba7'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_backend_free' mangled-name='nnpar_backend_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_backend_free@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_backend_name' mangled-name='nnpar_backend_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_backend_name@@NNPARITY_1.0'>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='nnpar_backend_description' mangled-name='nnpar_backend_description' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_backend_description@@NNPARITY_1.0'>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='nnpar_backend_needs_calibration' mangled-name='nnpar_backend_needs_calibration' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_backend_needs_calibration@@NNPARITY_1.0'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-type size-in-bits='64' id='94cf86aa'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='fef2a27a'/>
      <parameter type-id='d2e59ff9'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='c4cdb0ce'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='c9e2ef22'/>
      <parameter type-id='361f7a7d'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='a44b845f'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b36ba747'/>
      <parameter type-id='63e171df'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='bd3632f7'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='3a1c0355'/>
      <parameter type-id='d2e59ff9'/>
      <parameter type-id='361f7a7d'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='12f09262'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='7292109c'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='d09d18d4'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='7292109c'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='96ee24a5'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='c5c76c9c'>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='c039af2e'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
  </abi-instr>
  <abi-instr address-size='64' path='lib/backends/builtin.c' language='LANG_C11'>
    <typedef-decl name='nnpar_backend' type-id='63f9b70f' id='c2d5fda4'/>
    <pointer-type-def type-id='c2d5fda4' size-in-bits='64' id='d5d48a97'/>
    <pointer-type-def type-id='d5d48a97' size-in-bits='64' id='5a966787'/>
    <class-decl name='nnpar_backend' is-struct='yes' visibility='default' is-declaration-only='yes' id='63f9b70f'/>
    <function-decl name='nnpar_backend_open' mangled-name='nnpar_backend_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_backend_open@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='5a966787'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/backends/ranges.c' language='LANG_C11'>
    <class-decl name='nnpar_tensor_statistics' size-in-bits='640' is-struct='yes' visibility='default' id='e7e2fc4e'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='sample_count' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='finite_count' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='nonfinite_count' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='lowest' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='highest' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='axis' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='channel_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='channel_lowest' type-id='bc47ccdc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='channel_highest' type-id='bc47ccdc' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__uint64_t' type-id='f0981eeb' id='8910171f'/>
    <typedef-decl name='nnpar_tensor_statistics' type-id='e7e2fc4e' id='aac816e9'/>
    <typedef-decl name='uint64_t' type-id='8910171f' id='9c313c2d'/>
    <pointer-type-def type-id='aac816e9' size-in-bits='64' id='fbfb7d74'/>
    <function-decl name='nnpar_statistics_describe' mangled-name='nnpar_statistics_describe' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_statistics_describe@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='86482968'/>
      <parameter type-id='a0eb0f08'/>
      <parameter type-id='fbfb7d74'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/backends/statistics.c' language='LANG_C11'>
    <class-decl name='nnpar_sample_source' size-in-bits='256' is-struct='yes' visibility='default' id='be557ffd'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='load' type-id='817f6c77' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_sample_source' type-id='be557ffd' id='f1984a1e'/>
    <qualified-type-def type-id='f1984a1e' const='yes' id='1cdd5bee'/>
    <pointer-type-def type-id='1cdd5bee' size-in-bits='64' id='3477758c'/>
    <pointer-type-def type-id='80b387f3' size-in-bits='64' id='817f6c77'/>
    <function-decl name='nnpar_statistics_new' mangled-name='nnpar_statistics_new' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_statistics_new@@NNPARITY_1.0'>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_statistics_set_axis' mangled-name='nnpar_statistics_set_axis' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_statistics_set_axis@@NNPARITY_1.0'>
      <parameter type-id='95e97e5e'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_statistics_name' mangled-name='nnpar_statistics_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_statistics_name@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='nnpar_statistics_free' mangled-name='nnpar_statistics_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_statistics_free@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_statistics_add_tensor' mangled-name='nnpar_statistics_add_tensor' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_statistics_add_tensor@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_statistics_merge' mangled-name='nnpar_statistics_merge' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_statistics_merge@@NNPARITY_1.0'>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_statistics_add' mangled-name='nnpar_statistics_add' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_statistics_add@@NNPARITY_1.0'>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_statistics_add_samples' mangled-name='nnpar_statistics_add_samples' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_statistics_add_samples@@NNPARITY_1.0'>
      <parameter type-id='3477758c'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-type size-in-bits='64' id='80b387f3'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='95e97e5e'/>
    </function-type>
  </abi-instr>
  <abi-instr address-size='64' path='lib/backends/statistics_file.c' language='LANG_C11'>
    <function-decl name='nnpar_statistics_save' mangled-name='nnpar_statistics_save' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_statistics_save@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_statistics_load' mangled-name='nnpar_statistics_load' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_statistics_load@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/compare/result/comparison.c' language='LANG_C11'>
    <enum-decl name='nnpar_layer_state' id='cc19b8db'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_LAYER_AGREES' value='0'/>
      <enumerator name='NNPAR_LAYER_DIVERGES' value='1'/>
      <enumerator name='NNPAR_LAYER_UNCHECKED' value='2'/>
    </enum-decl>
    <enum-decl name='nnpar_output_state' id='bf674f73'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_OUTPUT_PASSES' value='0'/>
      <enumerator name='NNPAR_OUTPUT_FAILS' value='1'/>
      <enumerator name='NNPAR_OUTPUT_UNCHECKED' value='2'/>
      <enumerator name='NNPAR_OUTPUT_MISSING' value='3'/>
    </enum-decl>
    <enum-decl name='nnpar_scheme_source' id='19d38bf5'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_SCHEME_INFERRED' value='0'/>
      <enumerator name='NNPAR_SCHEME_FROM_DUMP' value='1'/>
      <enumerator name='NNPAR_SCHEME_FROM_MODEL' value='2'/>
      <enumerator name='NNPAR_SCHEME_FROM_OPTION' value='3'/>
    </enum-decl>
    <class-decl name='nnpar_compared_output' size-in-bits='448' is-struct='yes' visibility='default' id='f2f7d48c'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='task' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='state' type-id='7954d97f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='agreement' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='sqnr_db' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='metrics' type-id='be4250ef' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_comparison_summary' size-in-bits='640' is-struct='yes' visibility='default' id='82fb47ff'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='inconclusive_reason' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='scheme' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='scheme_description' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='scheme_source' type-id='9c7e7309' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='outputs' type-id='4a62a1e2' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='output_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='minor_findings' type-id='7cb6a264' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='minor_finding_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='baseline' type-id='106da9c5' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_explanation' size-in-bits='384' is-struct='yes' visibility='default' id='02b48c50'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='cause' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='detail' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='error' type-id='a0eb0f08' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_finding' size-in-bits='1408' is-struct='yes' visibility='default' id='8da087e6'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='layer' type-id='83865479' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='suspect_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='cause' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='proven' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='detail' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='runtime_note' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='error' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='replayed_error' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='alternatives' type-id='4449ae2a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='alternative_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='near_misses' type-id='4449ae2a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='near_miss_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='replay_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='ran_out_of_time' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='remark' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='output_error' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='repeated_node_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_layer' size-in-bits='576' is-struct='yes' visibility='default' id='266e71b6'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='dump_name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='state' type-id='55ce0137' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='note' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='precision' type-id='74f7b780' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='352'>
        <var-decl name='channels_last' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='span' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='isolated' type-id='12c1d5b1' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='accumulated' type-id='12c1d5b1' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_metrics' size-in-bits='640' is-struct='yes' visibility='default' id='c41f8636'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='max_abs' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='relative' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='sqnr_db' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='cosine' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='worst_channel' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='worst_channel_relative' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='nan_count' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='inf_count' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='nonfinite_mismatches' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_compared_output' type-id='f2f7d48c' id='43a6f54f'/>
    <typedef-decl name='nnpar_comparison_summary' type-id='82fb47ff' id='2b103532'/>
    <typedef-decl name='nnpar_explanation' type-id='02b48c50' id='2da5c997'/>
    <typedef-decl name='nnpar_finding' type-id='8da087e6' id='fadb2289'/>
    <typedef-decl name='nnpar_layer' type-id='266e71b6' id='a162b319'/>
    <typedef-decl name='nnpar_layer_state' type-id='cc19b8db' id='55ce0137'/>
    <typedef-decl name='nnpar_metrics' type-id='c41f8636' id='05784811'/>
    <typedef-decl name='nnpar_output_state' type-id='bf674f73' id='7954d97f'/>
    <typedef-decl name='nnpar_scheme_source' type-id='19d38bf5' id='9c7e7309'/>
    <qualified-type-def type-id='43a6f54f' const='yes' id='ee5ff01f'/>
    <pointer-type-def type-id='ee5ff01f' size-in-bits='64' id='7607236f'/>
    <qualified-type-def type-id='7607236f' const='yes' id='ac700bfc'/>
    <pointer-type-def type-id='ac700bfc' size-in-bits='64' id='4a62a1e2'/>
    <qualified-type-def type-id='2b103532' const='yes' id='cd5ef2e2'/>
    <pointer-type-def type-id='cd5ef2e2' size-in-bits='64' id='147830d8'/>
    <qualified-type-def type-id='2da5c997' const='yes' id='5f707cc7'/>
    <pointer-type-def type-id='5f707cc7' size-in-bits='64' id='2b14a917'/>
    <qualified-type-def type-id='2b14a917' const='yes' id='be779b44'/>
    <pointer-type-def type-id='be779b44' size-in-bits='64' id='4449ae2a'/>
    <qualified-type-def type-id='fadb2289' const='yes' id='bca379d9'/>
    <pointer-type-def type-id='bca379d9' size-in-bits='64' id='e858f989'/>
    <qualified-type-def type-id='e858f989' const='yes' id='aea6e2a6'/>
    <pointer-type-def type-id='aea6e2a6' size-in-bits='64' id='7cb6a264'/>
    <qualified-type-def type-id='a162b319' const='yes' id='d7814969'/>
    <pointer-type-def type-id='d7814969' size-in-bits='64' id='83865479'/>
    <qualified-type-def type-id='05784811' const='yes' id='b4fb6601'/>
    <pointer-type-def type-id='b4fb6601' size-in-bits='64' id='12c1d5b1'/>
    <function-decl name='nnpar_comparison_free' mangled-name='nnpar_comparison_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_comparison_free@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_comparison_verdict' mangled-name='nnpar_comparison_verdict' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_comparison_verdict@@NNPARITY_1.0'>
      <return type-id='b50ceefd'/>
    </function-decl>
    <function-decl name='nnpar_comparison_get_summary' mangled-name='nnpar_comparison_get_summary' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_comparison_get_summary@@NNPARITY_1.1'>
      <return type-id='147830d8'/>
    </function-decl>
    <function-decl name='nnpar_comparison_finding_count' mangled-name='nnpar_comparison_finding_count' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_comparison_finding_count@@NNPARITY_1.0'>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='nnpar_comparison_finding' mangled-name='nnpar_comparison_finding' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_comparison_finding@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='e858f989'/>
    </function-decl>
    <function-decl name='nnpar_comparison_layer_count' mangled-name='nnpar_comparison_layer_count' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_comparison_layer_count@@NNPARITY_1.0'>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='nnpar_comparison_layer' mangled-name='nnpar_comparison_layer' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_comparison_layer@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='83865479'/>
    </function-decl>
    <function-decl name='nnpar_comparison_warning_count' mangled-name='nnpar_comparison_warning_count' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_comparison_warning_count@@NNPARITY_1.0'>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='nnpar_comparison_warning' mangled-name='nnpar_comparison_warning' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_comparison_warning@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='80f4b756'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/core/cancel.c' language='LANG_C11'>
    <class-decl name='nnpar_callbacks' size-in-bits='320' is-struct='yes' visibility='default' id='0e4ac0ef'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='log' type-id='8102f025' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='progress' type-id='88a972dd' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='cancel' type-id='b9b212f5' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_callbacks' type-id='0e4ac0ef' id='18aeab4c'/>
    <qualified-type-def type-id='18aeab4c' const='yes' id='b61783fc'/>
    <pointer-type-def type-id='b61783fc' size-in-bits='64' id='7d0489e2'/>
    <pointer-type-def type-id='9efbfb11' size-in-bits='64' id='b9b212f5'/>
    <pointer-type-def type-id='fda39aa9' size-in-bits='64' id='8102f025'/>
    <pointer-type-def type-id='c50c6191' size-in-bits='64' id='88a972dd'/>
    <function-decl name='nnpar_context_poll_cancel' mangled-name='nnpar_context_poll_cancel' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_context_poll_cancel@@NNPARITY_1.1'>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_context_set_callbacks' mangled-name='nnpar_context_set_callbacks' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_context_set_callbacks@@NNPARITY_1.0'>
      <parameter type-id='7d0489e2'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-type size-in-bits='64' id='9efbfb11'>
      <parameter type-id='eaa32e2f'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='fda39aa9'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='80f4b756'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='c50c6191'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='48b5725f'/>
    </function-type>
  </abi-instr>
  <abi-instr address-size='64' path='lib/core/command.c' language='LANG_C11'>
    <enum-decl name='nnpar_argument_kind' id='dfc963ca'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_ARGUMENT_LITERAL' value='0'/>
      <enumerator name='NNPAR_ARGUMENT_OPTION' value='1'/>
      <enumerator name='NNPAR_ARGUMENT_VALUE' value='2'/>
      <enumerator name='NNPAR_ARGUMENT_PATH' value='3'/>
      <enumerator name='NNPAR_ARGUMENT_NEW_PATH' value='4'/>
      <enumerator name='NNPAR_ARGUMENT_NAMED_PATH' value='5'/>
    </enum-decl>
    <typedef-decl name='nnpar_argument_kind' type-id='dfc963ca' id='b16e400e'/>
    <pointer-type-def type-id='a84c031d' size-in-bits='64' id='26a90f95'/>
    <pointer-type-def type-id='26a90f95' size-in-bits='64' id='9b23c9ad'/>
    <qualified-type-def type-id='80f4b756' const='yes' id='b99c00c9'/>
    <pointer-type-def type-id='b99c00c9' size-in-bits='64' id='13956559'/>
    <qualified-type-def type-id='b16e400e' const='yes' id='137fadde'/>
    <pointer-type-def type-id='137fadde' size-in-bits='64' id='a5fed71c'/>
    <function-decl name='nnpar_format_command' mangled-name='nnpar_format_command' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_format_command@@NNPARITY_1.1'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='13956559'/>
      <parameter type-id='a5fed71c'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='9b23c9ad'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/core/context.c' language='LANG_C11'>
    <class-decl name='nnpar_allocator' size-in-bits='256' is-struct='yes' visibility='default' id='ba713cd2'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='allocate' type-id='0bc7c9b4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='release' type-id='debb4ee8' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_allocator' type-id='ba713cd2' id='6d253ca1'/>
    <qualified-type-def type-id='6d253ca1' const='yes' id='845cd0f1'/>
    <pointer-type-def type-id='845cd0f1' size-in-bits='64' id='391cc8c1'/>
    <pointer-type-def type-id='3b757b4a' size-in-bits='64' id='0bc7c9b4'/>
    <function-decl name='nnpar_version_number' mangled-name='nnpar_version_number' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_version_number@@NNPARITY_1.0'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='nnpar_version' mangled-name='nnpar_version' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_version@@NNPARITY_1.0'>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='nnpar_context_new' mangled-name='nnpar_context_new' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_context_new@@NNPARITY_1.0'>
      <parameter type-id='391cc8c1'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_context_map_weights' mangled-name='nnpar_context_map_weights' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_context_map_weights@@NNPARITY_1.1'>
      <parameter type-id='95e97e5e'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_context_free' mangled-name='nnpar_context_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_context_free@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-type size-in-bits='64' id='3b757b4a'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='eaa32e2f'/>
    </function-type>
  </abi-instr>
  <abi-instr address-size='64' path='lib/core/dtype.c' language='LANG_C11'>
    <function-decl name='nnpar_dtype_name' mangled-name='nnpar_dtype_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_dtype_name@@NNPARITY_1.0'>
      <parameter type-id='74f7b780'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='nnpar_dtype_size' mangled-name='nnpar_dtype_size' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_dtype_size@@NNPARITY_1.0'>
      <parameter type-id='74f7b780'/>
      <return type-id='b59d7dce'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/core/extension.c' language='LANG_C11'>
    <function-decl name='nnpar_context_set_message' mangled-name='nnpar_context_set_message' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_context_set_message@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_context_log' mangled-name='nnpar_context_log' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_context_log@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_memory_new' mangled-name='nnpar_memory_new' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_memory_new@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='63e171df'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_memory_free' mangled-name='nnpar_memory_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_memory_free@@NNPARITY_1.0'>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/core/file_guard.c' language='LANG_C11'>
    <enum-decl name='nnpar_file_role' id='f67e2697'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_FILE_INPUT' value='0'/>
      <enumerator name='NNPAR_FILE_OUTPUT' value='1'/>
    </enum-decl>
    <typedef-decl name='nnpar_file_role' type-id='f67e2697' id='283bf15b'/>
    <function-decl name='nnpar_context_guard_files' mangled-name='nnpar_context_guard_files' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_context_guard_files@@NNPARITY_1.1'>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_context_declare_file' mangled-name='nnpar_context_declare_file' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_context_declare_file@@NNPARITY_1.1'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='283bf15b'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_context_input_path' mangled-name='nnpar_context_input_path' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_context_input_path@@NNPARITY_1.1'>
      <parameter type-id='b59d7dce'/>
      <return type-id='80f4b756'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/core/limits.c' language='LANG_C11'>
    <enum-decl name='nnpar_limit' id='e158ec9b'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_LIMIT_MEMORY' value='0'/>
      <enumerator name='NNPAR_LIMIT_ELEMENTS' value='1'/>
      <enumerator name='NNPAR_LIMIT_RANK' value='2'/>
      <enumerator name='NNPAR_LIMIT_NESTING' value='3'/>
      <enumerator name='NNPAR_LIMIT_NODES' value='4'/>
      <enumerator name='NNPAR_LIMIT_LOOP_TRIPS' value='5'/>
      <enumerator name='NNPAR_LIMIT_DECOMPRESSED' value='6'/>
      <enumerator name='NNPAR_LIMIT_PIXELS' value='7'/>
    </enum-decl>
    <typedef-decl name='nnpar_limit' type-id='e158ec9b' id='8ce4cd7f'/>
    <function-decl name='nnpar_context_set_limit' mangled-name='nnpar_context_set_limit' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_context_set_limit@@NNPARITY_1.0'>
      <parameter type-id='8ce4cd7f'/>
      <parameter type-id='9c313c2d'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_context_check_limit' mangled-name='nnpar_context_check_limit' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_context_check_limit@@NNPARITY_1.0'>
      <parameter type-id='8ce4cd7f'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/core/message.c' language='LANG_C11'>
    <function-decl name='nnpar_status_name' mangled-name='nnpar_status_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_status_name@@NNPARITY_1.0'>
      <parameter type-id='da15afc6'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='nnpar_context_message' mangled-name='nnpar_context_message' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_context_message@@NNPARITY_1.0'>
      <return type-id='80f4b756'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/core/tensor.c' language='LANG_C11'>
    <qualified-type-def type-id='9da381c4' const='yes' id='f07b7694'/>
    <pointer-type-def type-id='f07b7694' size-in-bits='64' id='505bed1a'/>
    <function-decl name='nnpar_tensor_new' mangled-name='nnpar_tensor_new' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_tensor_new@@NNPARITY_1.0'>
      <parameter type-id='74f7b780'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='505bed1a'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_tensor_wrap' mangled-name='nnpar_tensor_wrap' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_tensor_wrap@@NNPARITY_1.0'>
      <parameter type-id='74f7b780'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='505bed1a'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b7f9d8e6'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_tensor_retain' mangled-name='nnpar_tensor_retain' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_tensor_retain@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_tensor_free' mangled-name='nnpar_tensor_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_tensor_free@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_tensor_dtype' mangled-name='nnpar_tensor_dtype' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_tensor_dtype@@NNPARITY_1.0'>
      <return type-id='74f7b780'/>
    </function-decl>
    <function-decl name='nnpar_tensor_rank' mangled-name='nnpar_tensor_rank' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_tensor_rank@@NNPARITY_1.0'>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='nnpar_tensor_dims' mangled-name='nnpar_tensor_dims' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_tensor_dims@@NNPARITY_1.0'>
      <return type-id='505bed1a'/>
    </function-decl>
    <function-decl name='nnpar_tensor_count' mangled-name='nnpar_tensor_count' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_tensor_count@@NNPARITY_1.0'>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='nnpar_tensor_data' mangled-name='nnpar_tensor_data' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_tensor_data@@NNPARITY_1.0'>
      <return type-id='eaa32e2f'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/core/thread_pool.c' language='LANG_C11'>
    <function-decl name='nnpar_context_set_threads' mangled-name='nnpar_context_set_threads' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_context_set_threads@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/dumps/container/dump.c' language='LANG_C11'>
    <class-decl name='nnpar_converted_model' size-in-bits='384' is-struct='yes' visibility='default' id='1f09004f'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='path' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='stage_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='stage_labels' type-id='13956559' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='open_reading' type-id='9a0e2542' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_dump_entry' size-in-bits='1344' is-struct='yes' visibility='default' id='3e49244c'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='dtype' type-id='74f7b780' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='rank' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='dims' type-id='0a5bb98a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='sign_unknown' type-id='95e97e5e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_dump_source' size-in-bits='384' is-struct='yes' visibility='default' id='0b01cd9d'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='describe' type-id='ca4dda42' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='read' type-id='b55de369' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='destroy' type-id='b7f9d8e6' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_converted_model' type-id='1f09004f' id='55aa524c'/>
    <typedef-decl name='nnpar_dump_entry' type-id='3e49244c' id='22be77f9'/>
    <typedef-decl name='nnpar_dump_source' type-id='0b01cd9d' id='c0792bca'/>
    <qualified-type-def type-id='55aa524c' const='yes' id='994a1f5c'/>
    <pointer-type-def type-id='994a1f5c' size-in-bits='64' id='c5af86c2'/>
    <qualified-type-def type-id='22be77f9' const='yes' id='bda73729'/>
    <pointer-type-def type-id='bda73729' size-in-bits='64' id='913b99b9'/>
    <qualified-type-def type-id='c0792bca' const='yes' id='d340eb9a'/>
    <pointer-type-def type-id='d340eb9a' size-in-bits='64' id='3f330610'/>
    <qualified-type-def type-id='b59d7dce' const='yes' id='d0fa5dde'/>
    <pointer-type-def type-id='d0fa5dde' size-in-bits='64' id='ee21e71c'/>
    <pointer-type-def type-id='d8263ec8' size-in-bits='64' id='ca4dda42'/>
    <pointer-type-def type-id='9750b835' size-in-bits='64' id='b55de369'/>
    <pointer-type-def type-id='22be77f9' size-in-bits='64' id='c516bc5a'/>
    <pointer-type-def type-id='4b96fe20' size-in-bits='64' id='9a0e2542'/>
    <function-decl name='nnpar_dump_new' mangled-name='nnpar_dump_new' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_dump_new@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_dump_open_source' mangled-name='nnpar_dump_open_source' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_dump_open_source@@NNPARITY_1.0'>
      <parameter type-id='3f330610'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_dump_open_converted' mangled-name='nnpar_dump_open_converted' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_dump_open_converted@@NNPARITY_1.1'>
      <parameter type-id='c5af86c2'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_dump_free' mangled-name='nnpar_dump_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_dump_free@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_dump_count' mangled-name='nnpar_dump_count' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_dump_count@@NNPARITY_1.0'>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='nnpar_dump_entry_at' mangled-name='nnpar_dump_entry_at' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_dump_entry_at@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='913b99b9'/>
    </function-decl>
    <function-decl name='nnpar_dump_read' mangled-name='nnpar_dump_read' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_dump_read@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-type size-in-bits='64' id='4b96fe20'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='13956559'/>
      <parameter type-id='ee21e71c'/>
      <return type-id='da15afc6'/>
    </function-type>
    <function-type size-in-bits='64' id='d8263ec8'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='c516bc5a'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='9750b835'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='95e97e5e'/>
    </function-type>
  </abi-instr>
  <abi-instr address-size='64' path='lib/dumps/container/dump_edit.c' language='LANG_C11'>
    <function-decl name='nnpar_dump_add_tensor' mangled-name='nnpar_dump_add_tensor' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_dump_add_tensor@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_dump_remove' mangled-name='nnpar_dump_remove' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_dump_remove@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_dump_set_scales' mangled-name='nnpar_dump_set_scales' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_dump_set_scales@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='a6370261'/>
      <parameter type-id='a6370261'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_dump_set_error_bound' mangled-name='nnpar_dump_set_error_bound' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_dump_set_error_bound@@NNPARITY_1.1'>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='a0eb0f08'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_dump_add_warning' mangled-name='nnpar_dump_add_warning' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_dump_add_warning@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/dumps/container/name_map.c' language='LANG_C11'>
    <function-decl name='nnpar_dump_map_name' mangled-name='nnpar_dump_map_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_dump_map_name@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_dump_load_names' mangled-name='nnpar_dump_load_names' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_dump_load_names@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/dumps/feed_loader.c' language='LANG_C11'>
    <function-decl name='nnpar_feed_load_listed_file' mangled-name='nnpar_feed_load_listed_file' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_feed_load_listed_file@@NNPARITY_1.1'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_feed_load' mangled-name='nnpar_feed_load' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_feed_load@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_feed_fill_from_dump' mangled-name='nnpar_feed_fill_from_dump' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_feed_fill_from_dump@@NNPARITY_1.0'>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/dumps/open.c' language='LANG_C11'>
    <class-decl name='nnpar_dump_options' size-in-bits='384' is-struct='yes' visibility='default' id='5295cf16'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='graph' type-id='0b5de75e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='feed' type-id='b6e6f556' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='sidecar_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='sidecars' type-id='13956559' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='samples' type-id='17ba93bb' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_dump_options' type-id='5295cf16' id='9a2b906b'/>
    <typedef-decl name='nnpar_graph' type-id='f18cec07' id='d06ee270'/>
    <qualified-type-def type-id='9a2b906b' const='yes' id='17b4529b'/>
    <pointer-type-def type-id='17b4529b' size-in-bits='64' id='01de2ca3'/>
    <qualified-type-def type-id='ede1eee5' const='yes' id='65696338'/>
    <pointer-type-def type-id='65696338' size-in-bits='64' id='b6e6f556'/>
    <qualified-type-def type-id='d06ee270' const='yes' id='46980dc0'/>
    <pointer-type-def type-id='46980dc0' size-in-bits='64' id='0b5de75e'/>
    <qualified-type-def type-id='f88b0530' const='yes' id='aa291e13'/>
    <pointer-type-def type-id='aa291e13' size-in-bits='64' id='17ba93bb'/>
    <class-decl name='nnpar_feed' is-struct='yes' visibility='default' is-declaration-only='yes' id='ede1eee5'/>
    <class-decl name='nnpar_graph' is-struct='yes' visibility='default' is-declaration-only='yes' id='f18cec07'/>
    <class-decl name='nnpar_sample_list' is-struct='yes' visibility='default' is-declaration-only='yes' id='f88b0530'/>
    <function-decl name='nnpar_dump_open' mangled-name='nnpar_dump_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_dump_open@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='01de2ca3'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_dump_parse' mangled-name='nnpar_dump_parse' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_dump_parse@@NNPARITY_1.0'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/dumps/readers/data_file.c' language='LANG_C11'>
    <pointer-type-def type-id='80f4b756' size-in-bits='64' id='7d3cd834'/>
    <pointer-type-def type-id='7d3cd834' size-in-bits='64' id='44c8373a'/>
    <function-decl name='nnpar_file_open' mangled-name='nnpar_file_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_file_open@@NNPARITY_1.1'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='7292109c'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_directory_list' mangled-name='nnpar_directory_list' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_directory_list@@NNPARITY_1.1'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='78c01427'/>
      <parameter type-id='44c8373a'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/dumps/sample_list.c' language='LANG_C11'>
    <class-decl name='nnpar_listed_file' size-in-bits='192' is-struct='yes' visibility='default' id='eb687003'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='path' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='input_name' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_listed_file' type-id='eb687003' id='0e390298'/>
    <qualified-type-def type-id='0e390298' const='yes' id='d81e2a08'/>
    <pointer-type-def type-id='d81e2a08' size-in-bits='64' id='597c5386'/>
    <function-decl name='nnpar_list_input_samples' mangled-name='nnpar_list_input_samples' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_list_input_samples@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_list_calibration_samples' mangled-name='nnpar_list_calibration_samples' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_list_calibration_samples@@NNPARITY_1.1'>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_list_dump_samples' mangled-name='nnpar_list_dump_samples' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_list_dump_samples@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_sample_list_count' mangled-name='nnpar_sample_list_count' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_sample_list_count@@NNPARITY_1.0'>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='nnpar_sample_list_path' mangled-name='nnpar_sample_list_path' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_sample_list_path@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='nnpar_sample_list_get_file' mangled-name='nnpar_sample_list_get_file' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_sample_list_get_file@@NNPARITY_1.1'>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='597c5386'/>
    </function-decl>
    <function-decl name='nnpar_sample_list_free' mangled-name='nnpar_sample_list_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_sample_list_free@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/dumps/writer.c' language='LANG_C11'>
    <function-decl name='nnpar_dump_writer_new' mangled-name='nnpar_dump_writer_new' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_dump_writer_new@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_dump_writer_add' mangled-name='nnpar_dump_writer_add' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_dump_writer_add@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_dump_writer_commit' mangled-name='nnpar_dump_writer_commit' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_dump_writer_commit@@NNPARITY_1.0'>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_dump_writer_free' mangled-name='nnpar_dump_writer_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_dump_writer_free@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/exec/session.c' language='LANG_C11'>
    <enum-decl name='nnpar_tier' id='0b4b905c'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_TIER_FAST' value='0'/>
      <enumerator name='NNPAR_TIER_EXACT' value='1'/>
    </enum-decl>
    <class-decl name='nnpar_session_options' size-in-bits='448' is-struct='yes' visibility='default' id='2af11f46'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='tier' type-id='52606060' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='results' type-id='13956559' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='result_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='observe' type-id='b9b212f5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='wants' type-id='b9b212f5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_session_options' type-id='2af11f46' id='6b12fba5'/>
    <typedef-decl name='nnpar_tier' type-id='0b4b905c' id='52606060'/>
    <qualified-type-def type-id='6b12fba5' const='yes' id='853409d5'/>
    <pointer-type-def type-id='853409d5' size-in-bits='64' id='afebbc6d'/>
    <function-decl name='nnpar_session_new' mangled-name='nnpar_session_new' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_session_new@@NNPARITY_1.0'>
      <parameter type-id='afebbc6d'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_session_free' mangled-name='nnpar_session_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_session_free@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_session_run' mangled-name='nnpar_session_run' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_session_run@@NNPARITY_1.0'>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_session_result' mangled-name='nnpar_session_result' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_session_result@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='48b5725f'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/graph/builder.c' language='LANG_C11'>
    <function-decl name='nnpar_builder_new' mangled-name='nnpar_builder_new' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_builder_new@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='9da381c4'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_builder_free' mangled-name='nnpar_builder_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_builder_free@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_builder_add_input' mangled-name='nnpar_builder_add_input' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_builder_add_input@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='74f7b780'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='505bed1a'/>
      <parameter type-id='13956559'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_builder_add_constant' mangled-name='nnpar_builder_add_constant' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_builder_add_constant@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_builder_add_output' mangled-name='nnpar_builder_add_output' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_builder_add_output@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_builder_add_node' mangled-name='nnpar_builder_add_node' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_builder_add_node@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='13956559'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='13956559'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_builder_set_domain' mangled-name='nnpar_builder_set_domain' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_builder_set_domain@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='9da381c4'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_builder_set_int' mangled-name='nnpar_builder_set_int' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_builder_set_int@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='9da381c4'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_builder_set_float' mangled-name='nnpar_builder_set_float' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_builder_set_float@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='a6c45d85'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_builder_set_string' mangled-name='nnpar_builder_set_string' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_builder_set_string@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_builder_set_ints' mangled-name='nnpar_builder_set_ints' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_builder_set_ints@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='505bed1a'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_builder_set_floats' mangled-name='nnpar_builder_set_floats' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_builder_set_floats@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='bc47ccdc'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_builder_set_strings' mangled-name='nnpar_builder_set_strings' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_builder_set_strings@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='13956559'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_builder_set_tensor' mangled-name='nnpar_builder_set_tensor' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_builder_set_tensor@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_builder_set_graph' mangled-name='nnpar_builder_set_graph' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_builder_set_graph@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_builder_finish' mangled-name='nnpar_builder_finish' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_builder_finish@@NNPARITY_1.0'>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_builder_finish_subgraph' mangled-name='nnpar_builder_finish_subgraph' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_builder_finish_subgraph@@NNPARITY_1.0'>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/graph/feed.c' language='LANG_C11'>
    <array-type-def dimensions='1' type-id='9da381c4' size-in-bits='1024' id='0a5bb98a'>
      <subrange length='16' type-id='f0981eeb' id='848d0938'/>
    </array-type-def>
    <class-decl name='nnpar_input_spec' size-in-bits='1216' is-struct='yes' visibility='default' id='303de1bf'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='dtype' type-id='74f7b780' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='rank' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='dims' type-id='0a5bb98a' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_input_spec' type-id='303de1bf' id='74e83c36'/>
    <pointer-type-def type-id='74e83c36' size-in-bits='64' id='59da1ce7'/>
    <function-decl name='nnpar_feed_new' mangled-name='nnpar_feed_new' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_feed_new@@NNPARITY_1.0'>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_feed_free' mangled-name='nnpar_feed_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_feed_free@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_feed_describe' mangled-name='nnpar_feed_describe' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_feed_describe@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='59da1ce7'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_feed_find_missing_input' mangled-name='nnpar_feed_find_missing_input' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_feed_find_missing_input@@NNPARITY_1.1'>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='nnpar_feed_set' mangled-name='nnpar_feed_set' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_feed_set@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_feed_set_shape' mangled-name='nnpar_feed_set_shape' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_feed_set_shape@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='505bed1a'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_feed_get' mangled-name='nnpar_feed_get' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_feed_get@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='48b5725f'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/graph/graph.c' language='LANG_C11'>
    <function-decl name='nnpar_graph_free' mangled-name='nnpar_graph_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_graph_free@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/graph/inspect.c' language='LANG_C11'>
    <enum-decl name='nnpar_attribute_type' id='2f1ba1bd'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_ATTRIBUTE_FLOAT' value='1'/>
      <enumerator name='NNPAR_ATTRIBUTE_INT' value='2'/>
      <enumerator name='NNPAR_ATTRIBUTE_STRING' value='3'/>
      <enumerator name='NNPAR_ATTRIBUTE_TENSOR' value='4'/>
      <enumerator name='NNPAR_ATTRIBUTE_GRAPH' value='5'/>
      <enumerator name='NNPAR_ATTRIBUTE_FLOATS' value='6'/>
      <enumerator name='NNPAR_ATTRIBUTE_INTS' value='7'/>
      <enumerator name='NNPAR_ATTRIBUTE_STRINGS' value='8'/>
    </enum-decl>
    <typedef-decl name='nnpar_attribute_type' type-id='2f1ba1bd' id='15a5ee91'/>
    <pointer-type-def type-id='b59d7dce' size-in-bits='64' id='78c01427'/>
    <function-decl name='nnpar_graph_name' mangled-name='nnpar_graph_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_graph_name@@NNPARITY_1.0'>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='nnpar_graph_opset' mangled-name='nnpar_graph_opset' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_graph_opset@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='9da381c4'/>
    </function-decl>
    <function-decl name='nnpar_graph_input_count' mangled-name='nnpar_graph_input_count' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_graph_input_count@@NNPARITY_1.0'>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='nnpar_graph_input' mangled-name='nnpar_graph_input' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_graph_input@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_graph_output_count' mangled-name='nnpar_graph_output_count' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_graph_output_count@@NNPARITY_1.0'>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='nnpar_graph_output' mangled-name='nnpar_graph_output' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_graph_output@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_graph_node_count' mangled-name='nnpar_graph_node_count' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_graph_node_count@@NNPARITY_1.0'>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='nnpar_graph_node' mangled-name='nnpar_graph_node' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_graph_node@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_graph_value_count' mangled-name='nnpar_graph_value_count' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_graph_value_count@@NNPARITY_1.0'>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='nnpar_graph_value' mangled-name='nnpar_graph_value' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_graph_value@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_graph_find_value' mangled-name='nnpar_graph_find_value' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_graph_find_value@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_node_name' mangled-name='nnpar_node_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_node_name@@NNPARITY_1.0'>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='nnpar_node_op_type' mangled-name='nnpar_node_op_type' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_node_op_type@@NNPARITY_1.0'>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='nnpar_node_domain' mangled-name='nnpar_node_domain' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_node_domain@@NNPARITY_1.0'>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='nnpar_node_input_count' mangled-name='nnpar_node_input_count' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_node_input_count@@NNPARITY_1.0'>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='nnpar_node_input' mangled-name='nnpar_node_input' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_node_input@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_node_output_count' mangled-name='nnpar_node_output_count' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_node_output_count@@NNPARITY_1.0'>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='nnpar_node_output' mangled-name='nnpar_node_output' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_node_output@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_node_attribute_count' mangled-name='nnpar_node_attribute_count' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_node_attribute_count@@NNPARITY_1.0'>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='nnpar_node_attribute' mangled-name='nnpar_node_attribute' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_node_attribute@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_node_find_attribute' mangled-name='nnpar_node_find_attribute' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_node_find_attribute@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_attribute_name' mangled-name='nnpar_attribute_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_attribute_name@@NNPARITY_1.0'>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='nnpar_attribute_kind' mangled-name='nnpar_attribute_kind' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_attribute_kind@@NNPARITY_1.0'>
      <return type-id='15a5ee91'/>
    </function-decl>
    <function-decl name='nnpar_attribute_count' mangled-name='nnpar_attribute_count' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_attribute_count@@NNPARITY_1.0'>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='nnpar_attribute_ints' mangled-name='nnpar_attribute_ints' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_attribute_ints@@NNPARITY_1.0'>
      <return type-id='505bed1a'/>
    </function-decl>
    <function-decl name='nnpar_attribute_floats' mangled-name='nnpar_attribute_floats' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_attribute_floats@@NNPARITY_1.0'>
      <return type-id='bc47ccdc'/>
    </function-decl>
    <function-decl name='nnpar_attribute_string' mangled-name='nnpar_attribute_string' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_attribute_string@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='78c01427'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='nnpar_attribute_tensor' mangled-name='nnpar_attribute_tensor' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_attribute_tensor@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_attribute_graph' mangled-name='nnpar_attribute_graph' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_attribute_graph@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_value_name' mangled-name='nnpar_value_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_value_name@@NNPARITY_1.0'>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='nnpar_value_producer' mangled-name='nnpar_value_producer' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_value_producer@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_value_consumer_count' mangled-name='nnpar_value_consumer_count' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_value_consumer_count@@NNPARITY_1.0'>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='nnpar_value_consumer' mangled-name='nnpar_value_consumer' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_value_consumer@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_value_initializer' mangled-name='nnpar_value_initializer' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_value_initializer@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/graph/lineage.c' language='LANG_C11'>
    <enum-decl name='nnpar_note_kind' id='02c15fff'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_NOTE_CHANGE' value='0'/>
      <enumerator name='NNPAR_NOTE_LEFT' value='1'/>
      <enumerator name='NNPAR_NOTE_AXES' value='2'/>
      <enumerator name='NNPAR_NOTE_TRANSPOSE' value='3'/>
      <enumerator name='NNPAR_NOTE_PORT' value='4'/>
    </enum-decl>
    <class-decl name='nnpar_note' size-in-bits='256' is-struct='yes' visibility='default' id='d6c0fdfd'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='kind' type-id='3f09d373' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='text' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_note' type-id='d6c0fdfd' id='708fff08'/>
    <typedef-decl name='nnpar_note_kind' type-id='02c15fff' id='3f09d373'/>
    <qualified-type-def type-id='708fff08' const='yes' id='21fabed8'/>
    <pointer-type-def type-id='21fabed8' size-in-bits='64' id='6fba96f6'/>
    <function-decl name='nnpar_graph_source' mangled-name='nnpar_graph_source' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_graph_source@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_node_source' mangled-name='nnpar_node_source' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_node_source@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_value_source' mangled-name='nnpar_value_source' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_value_source@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_value_source_axis' mangled-name='nnpar_value_source_axis' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_value_source_axis@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='nnpar_graph_note_count' mangled-name='nnpar_graph_note_count' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_graph_note_count@@NNPARITY_1.0'>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='nnpar_graph_note' mangled-name='nnpar_graph_note' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_graph_note@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='6fba96f6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/graph/synthesize.c' language='LANG_C11'>
    <function-decl name='nnpar_feed_synthesize' mangled-name='nnpar_feed_synthesize' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_feed_synthesize@@NNPARITY_1.0'>
      <parameter type-id='9c313c2d'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/jobs/convert/check.c' language='LANG_C11'>
    <enum-decl name='nnpar_severity' id='ab9c610f'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_SEVERITY_NOTE' value='0'/>
      <enumerator name='NNPAR_SEVERITY_WARNING' value='1'/>
      <enumerator name='NNPAR_SEVERITY_ERROR' value='2'/>
    </enum-decl>
    <class-decl name='nnpar_check_options' size-in-bits='192' is-struct='yes' visibility='default' id='2bd45dd6'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='denied' type-id='13956559' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='denied_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_hazard' size-in-bits='640' is-struct='yes' visibility='default' id='c13fd42d'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='rule' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='kind' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='severity' type-id='8efed6e3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='message' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='fix' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='advice' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='evidence' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_check_options' type-id='2bd45dd6' id='b3e36409'/>
    <typedef-decl name='nnpar_hazard' type-id='c13fd42d' id='d986bb4c'/>
    <typedef-decl name='nnpar_severity' type-id='ab9c610f' id='8efed6e3'/>
    <qualified-type-def type-id='b3e36409' const='yes' id='f16f22d9'/>
    <pointer-type-def type-id='f16f22d9' size-in-bits='64' id='04f40489'/>
    <qualified-type-def type-id='d986bb4c' const='yes' id='56b6d6bc'/>
    <pointer-type-def type-id='56b6d6bc' size-in-bits='64' id='17d3ce22'/>
    <function-decl name='nnpar_check' mangled-name='nnpar_check' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_check@@NNPARITY_1.0'>
      <parameter type-id='04f40489'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_assessment_free' mangled-name='nnpar_assessment_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_assessment_free@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_assessment_error_count' mangled-name='nnpar_assessment_error_count' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_assessment_error_count@@NNPARITY_1.0'>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='nnpar_assessment_subgraph_count' mangled-name='nnpar_assessment_subgraph_count' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_assessment_subgraph_count@@NNPARITY_1.0'>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='nnpar_assessment_hazard' mangled-name='nnpar_assessment_hazard' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_assessment_hazard@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='17d3ce22'/>
    </function-decl>
    <function-decl name='nnpar_assessment_start' mangled-name='nnpar_assessment_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_assessment_start@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_assessment_end' mangled-name='nnpar_assessment_end' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_assessment_end@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='48b5725f'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/jobs/convert/convert.c' language='LANG_C11'>
    <class-decl name='nnpar_convert_options' size-in-bits='1024' is-struct='yes' visibility='default' id='ab17f785'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='flags' type-id='f0981eec' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='layout' type-id='2d9d2292' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='tier' type-id='52606060' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='starts' type-id='13956559' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='start_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='ends' type-id='13956559' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='end_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='exposed' type-id='13956559' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='exposed_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='fixes' type-id='7be22aba' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='fix_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='runner' type-id='c73cd834' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='precision' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='min_sqnr_db' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='opset' type-id='9da381c4' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_fix' size-in-bits='384' is-struct='yes' visibility='default' id='faafe238'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='output' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='cause' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='numbers' type-id='a6370261' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='number_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='compared_transform' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_output_difference' size-in-bits='512' is-struct='yes' visibility='default' id='cec9c4a6'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='equivalence' type-id='67ce22bc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='trials' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='tipped' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='max_abs' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='relative' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='tipped_relative' type-id='a0eb0f08' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_convert_options' type-id='ab17f785' id='e9dbd7e2'/>
    <typedef-decl name='nnpar_fix' type-id='faafe238' id='d64acc27'/>
    <typedef-decl name='nnpar_output_difference' type-id='cec9c4a6' id='8f9d5d81'/>
    <qualified-type-def type-id='e9dbd7e2' const='yes' id='507059d2'/>
    <pointer-type-def type-id='507059d2' size-in-bits='64' id='98dda168'/>
    <qualified-type-def type-id='d64acc27' const='yes' id='903f92d7'/>
    <pointer-type-def type-id='903f92d7' size-in-bits='64' id='11146447'/>
    <qualified-type-def type-id='11146447' const='yes' id='a0a146b4'/>
    <pointer-type-def type-id='a0a146b4' size-in-bits='64' id='7be22aba'/>
    <qualified-type-def type-id='8f9d5d81' const='yes' id='a26bb571'/>
    <pointer-type-def type-id='a26bb571' size-in-bits='64' id='0a8e7e41'/>
    <function-decl name='nnpar_convert' mangled-name='nnpar_convert' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_convert@@NNPARITY_1.0'>
      <parameter type-id='98dda168'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_conversion_free' mangled-name='nnpar_conversion_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_conversion_free@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_conversion_equivalence' mangled-name='nnpar_conversion_equivalence' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_conversion_equivalence@@NNPARITY_1.0'>
      <return type-id='67ce22bc'/>
    </function-decl>
    <function-decl name='nnpar_conversion_is_approximate' mangled-name='nnpar_conversion_is_approximate' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_conversion_is_approximate@@NNPARITY_1.0'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='nnpar_conversion_errors_left' mangled-name='nnpar_conversion_errors_left' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_conversion_errors_left@@NNPARITY_1.0'>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='nnpar_conversion_graph' mangled-name='nnpar_conversion_graph' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_conversion_graph@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_conversion_remainder' mangled-name='nnpar_conversion_remainder' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_conversion_remainder@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_conversion_note' mangled-name='nnpar_conversion_note' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_conversion_note@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='6fba96f6'/>
    </function-decl>
    <function-decl name='nnpar_conversion_difference' mangled-name='nnpar_conversion_difference' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_conversion_difference@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='0a8e7e41'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/jobs/convert/fix.c' language='LANG_C11'>
    <function-decl name='nnpar_cause_has_fix' mangled-name='nnpar_cause_has_fix' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_cause_has_fix@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/jobs/convert/fix_plan.c' language='LANG_C11'>
    <class-decl name='nnpar_fix_plan' size-in-bits='320' is-struct='yes' visibility='default' id='8884da72'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='is_possible' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='needs_shapes' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='needs_approximation' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='is_reducible' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='is_repairable' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='sample_index' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_fix_plan' type-id='8884da72' id='4e04189b'/>
    <pointer-type-def type-id='4e04189b' size-in-bits='64' id='8c9da2e0'/>
    <function-decl name='nnpar_plan_fix' mangled-name='nnpar_plan_fix' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_plan_fix@@NNPARITY_1.1'>
      <parameter type-id='8c9da2e0'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/jobs/distributed/merger.c' language='LANG_C11'>
    <class-decl name='nnpar_replay_request' size-in-bits='320' is-struct='yes' visibility='default' id='eef99a88'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='proving_sample' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='tried_sample' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='message' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='message_size' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_replay_request' type-id='eef99a88' id='640ced35'/>
    <qualified-type-def type-id='640ced35' const='yes' id='aba0f405'/>
    <pointer-type-def type-id='aba0f405' size-in-bits='64' id='5d6065fd'/>
    <function-decl name='nnpar_merger_new' mangled-name='nnpar_merger_new' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_merger_new@@NNPARITY_1.0'>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_merger_set_baseline' mangled-name='nnpar_merger_set_baseline' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_merger_set_baseline@@NNPARITY_1.1'>
      <parameter type-id='6fac916b'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_merger_free' mangled-name='nnpar_merger_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_merger_free@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_merger_add' mangled-name='nnpar_merger_add' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_merger_add@@NNPARITY_1.0'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_merger_finish' mangled-name='nnpar_merger_finish' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_merger_finish@@NNPARITY_1.0'>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_merger_request' mangled-name='nnpar_merger_request' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_merger_request@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='5d6065fd'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/jobs/distributed/worker.c' language='LANG_C11'>
    <class-decl name='nnpar_compare_options' size-in-bits='512' is-struct='yes' visibility='default' id='a77f51c9'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='tier' type-id='52606060' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='seconds' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='keep_pictures' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='precision' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='min_sqnr_db' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='allow_missing_outputs' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='tasks' type-id='54c47ea2' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_labels' size-in-bits='256' is-struct='yes' visibility='default' id='757a054a'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='output' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='class_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_sample' size-in-bits='320' is-struct='yes' visibility='default' id='4e837367'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='stage' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_task_options' size-in-bits='576' is-struct='yes' visibility='default' id='2395bd51'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='tasks' type-id='13956559' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='task_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='min_agreement' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='labels' type-id='c006ce66' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='label_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='custom_metrics' type-id='2a890c35' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='custom_metric_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='baseline' type-id='6fac916b' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_compare_options' type-id='a77f51c9' id='cda170a2'/>
    <typedef-decl name='nnpar_labels' type-id='757a054a' id='84bc62db'/>
    <typedef-decl name='nnpar_sample' type-id='4e837367' id='23e25746'/>
    <typedef-decl name='nnpar_task_options' type-id='2395bd51' id='807c8b8c'/>
    <qualified-type-def type-id='cda170a2' const='yes' id='e07c2df2'/>
    <pointer-type-def type-id='e07c2df2' size-in-bits='64' id='3b7c2b08'/>
    <qualified-type-def type-id='84bc62db' const='yes' id='c568e3eb'/>
    <pointer-type-def type-id='c568e3eb' size-in-bits='64' id='851e88d3'/>
    <qualified-type-def type-id='851e88d3' const='yes' id='f71a0fe8'/>
    <pointer-type-def type-id='f71a0fe8' size-in-bits='64' id='c006ce66'/>
    <qualified-type-def type-id='23e25746' const='yes' id='3fe09376'/>
    <pointer-type-def type-id='3fe09376' size-in-bits='64' id='ea87f9d4'/>
    <qualified-type-def type-id='807c8b8c' const='yes' id='3953b43c'/>
    <pointer-type-def type-id='3953b43c' size-in-bits='64' id='54c47ea2'/>
    <function-decl name='nnpar_sample_summarize' mangled-name='nnpar_sample_summarize' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_sample_summarize@@NNPARITY_1.0'>
      <parameter type-id='ea87f9d4'/>
      <parameter type-id='3b7c2b08'/>
      <parameter type-id='63e171df'/>
      <parameter type-id='78c01427'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_sample_replay' mangled-name='nnpar_sample_replay' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_sample_replay@@NNPARITY_1.0'>
      <parameter type-id='ea87f9d4'/>
      <parameter type-id='3b7c2b08'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='63e171df'/>
      <parameter type-id='78c01427'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/jobs/fault_model/fault_model.c' language='LANG_C11'>
    <function-decl name='nnpar_build_fault_model' mangled-name='nnpar_build_fault_model' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_build_fault_model@@NNPARITY_1.1'>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/jobs/live/data_set.c' language='LANG_C11'>
    <class-decl name='nnpar_data_set' size-in-bits='576' is-struct='yes' visibility='default' id='0355d4b6'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='sample_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='names' type-id='17ba93bc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='stages' type-id='1ead5e54' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='stage_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='load_inputs' type-id='5f39226b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='open_dump' type-id='2854e099' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_data_stage' size-in-bits='320' is-struct='yes' visibility='default' id='acf2eab8'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='label' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='runner' type-id='c73cd834' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='device' type-id='41b99304' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_device' size-in-bits='320' is-struct='yes' visibility='default' id='1c65ceb3'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='backend' type-id='0bfd317a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='statistics' type-id='bd208d2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='calibration' type-id='86482968' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='percentile' type-id='a0eb0f08' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_data_set' type-id='0355d4b6' id='af29d727'/>
    <typedef-decl name='nnpar_data_stage' type-id='acf2eab8' id='e0f3d1d9'/>
    <typedef-decl name='nnpar_device' type-id='1c65ceb3' id='710321b6'/>
    <typedef-decl name='nnpar_statistics' type-id='ef3ecfca' id='e12af0ef'/>
    <qualified-type-def type-id='c2d5fda4' const='yes' id='ebc95cf4'/>
    <pointer-type-def type-id='ebc95cf4' size-in-bits='64' id='0bfd317a'/>
    <qualified-type-def type-id='af29d727' const='yes' id='49b9e697'/>
    <pointer-type-def type-id='49b9e697' size-in-bits='64' id='cca63b87'/>
    <qualified-type-def type-id='e0f3d1d9' const='yes' id='60fdf649'/>
    <pointer-type-def type-id='60fdf649' size-in-bits='64' id='12caddd9'/>
    <qualified-type-def type-id='12caddd9' const='yes' id='7f366cf6'/>
    <pointer-type-def type-id='7f366cf6' size-in-bits='64' id='1ead5e54'/>
    <qualified-type-def type-id='710321b6' const='yes' id='80d91346'/>
    <pointer-type-def type-id='80d91346' size-in-bits='64' id='41b99304'/>
    <qualified-type-def type-id='e12af0ef' const='yes' id='ebd9f75f'/>
    <pointer-type-def type-id='ebd9f75f' size-in-bits='64' id='bd208d2f'/>
    <pointer-type-def type-id='24b5b42f' size-in-bits='64' id='5f39226b'/>
    <pointer-type-def type-id='ae483ebd' size-in-bits='64' id='2854e099'/>
    <class-decl name='nnpar_backend' is-struct='yes' visibility='default' is-declaration-only='yes' id='63f9b710'/>
    <class-decl name='nnpar_sample_list' is-struct='yes' visibility='default' is-declaration-only='yes' id='f88b0531'/>
    <class-decl name='nnpar_statistics' is-struct='yes' visibility='default' is-declaration-only='yes' id='ef3ecfca'/>
    <function-decl name='nnpar_compare_data_set' mangled-name='nnpar_compare_data_set' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_compare_data_set@@NNPARITY_1.1'>
      <parameter type-id='cca63b87'/>
      <parameter type-id='3b7c2b08'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-type size-in-bits='64' id='ae483ebd'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='da15afc6'/>
    </function-type>
    <function-type size-in-bits='64' id='24b5b42f'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='da15afc6'/>
    </function-type>
  </abi-instr>
  <abi-instr address-size='64' path='lib/jobs/live/live_backend.c' language='LANG_C11'>
    <class-decl name='nnpar_device' size-in-bits='320' is-struct='yes' visibility='default' id='1c65ceb4'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='calibration' type-id='86482968' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='percentile' type-id='a0eb0f08' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_device' type-id='1c65ceb4' id='710321b7'/>
    <qualified-type-def type-id='710321b7' const='yes' id='80d91347'/>
    <pointer-type-def type-id='80d91347' size-in-bits='64' id='41b99305'/>
    <function-decl name='nnpar_pass_qdq' mangled-name='nnpar_pass_qdq' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_pass_qdq@@NNPARITY_1.0'>
      <parameter type-id='41b99305'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_compare_backend' mangled-name='nnpar_compare_backend' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_compare_backend@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='41b99305'/>
      <parameter type-id='3b7c2b08'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/jobs/live/runner.c' language='LANG_C11'>
    <function-decl name='nnpar_compare_runner' mangled-name='nnpar_compare_runner' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_compare_runner@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='c73cd834'/>
      <parameter type-id='3b7c2b08'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/jobs/probe/probe.c' language='LANG_C11'>
    <enum-decl name='nnpar_probe_outcome' id='000c823d'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_PROBE_MISMATCH' value='0'/>
      <enumerator name='NNPAR_PROBE_REJECTED' value='1'/>
    </enum-decl>
    <class-decl name='nnpar_probe_finding' size-in-bits='640' is-struct='yes' visibility='default' id='3be38673'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='op_type' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='outcome' type-id='a128aa61' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='condition' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='cause' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='is_proven' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='detail' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='rewrites' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='reproducer_directory' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_probe_summary' size-in-bits='640' is-struct='yes' visibility='default' id='fff21136'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='findings' type-id='e9152ea9' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='finding_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='run_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='case_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='untested_case_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='is_conclusive' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='profile_text' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='is_model_rejected' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='544'>
        <var-decl name='is_model_miscomputed' type-id='95e97e5e' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_probe_finding' type-id='3be38673' id='71c54d18'/>
    <typedef-decl name='nnpar_probe_outcome' type-id='000c823d' id='a128aa61'/>
    <typedef-decl name='nnpar_probe_summary' type-id='fff21136' id='e740d1ad'/>
    <qualified-type-def type-id='71c54d18' const='yes' id='72a82c48'/>
    <pointer-type-def type-id='72a82c48' size-in-bits='64' id='e0bdde46'/>
    <qualified-type-def type-id='e0bdde46' const='yes' id='2c342479'/>
    <pointer-type-def type-id='2c342479' size-in-bits='64' id='e9152ea9'/>
    <qualified-type-def type-id='e740d1ad' const='yes' id='a664a35d'/>
    <pointer-type-def type-id='a664a35d' size-in-bits='64' id='676d5455'/>
    <function-decl name='nnpar_probe_result_free' mangled-name='nnpar_probe_result_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_probe_result_free@@NNPARITY_1.1'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_probe_result_get_summary' mangled-name='nnpar_probe_result_get_summary' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_probe_result_get_summary@@NNPARITY_1.1'>
      <return type-id='676d5455'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/jobs/reduce/reduce.c' language='LANG_C11'>
    <class-decl name='nnpar_reduce_options' size-in-bits='384' is-struct='yes' visibility='default' id='2f209e36'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='tier' type-id='52606060' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='seconds' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='may_keep_data' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='precision' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='min_sqnr_db' type-id='a0eb0f08' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_reduce_options' type-id='2f209e36' id='97f67ccb'/>
    <qualified-type-def type-id='97f67ccb' const='yes' id='3c5fd8bb'/>
    <pointer-type-def type-id='3c5fd8bb' size-in-bits='64' id='9be1ec43'/>
    <function-decl name='nnpar_reduce' mangled-name='nnpar_reduce' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_reduce@@NNPARITY_1.0'>
      <parameter type-id='c73cd834'/>
      <parameter type-id='9be1ec43'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/jobs/reduce/result.c' language='LANG_C11'>
    <enum-decl name='nnpar_confirmation' id='9aeba715'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_UNCONFIRMED' value='0'/>
      <enumerator name='NNPAR_CONFIRMED_BY_REPLAY' value='1'/>
      <enumerator name='NNPAR_CONFIRMED_BY_RUNNER' value='2'/>
    </enum-decl>
    <typedef-decl name='nnpar_confirmation' type-id='9aeba715' id='4492fe11'/>
    <function-decl name='nnpar_reproducer_free' mangled-name='nnpar_reproducer_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_reproducer_free@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_reproducer_confirmation' mangled-name='nnpar_reproducer_confirmation' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_reproducer_confirmation@@NNPARITY_1.0'>
      <return type-id='4492fe11'/>
    </function-decl>
    <function-decl name='nnpar_reproducer_keeps_data' mangled-name='nnpar_reproducer_keeps_data' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_reproducer_keeps_data@@NNPARITY_1.0'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='nnpar_reproducer_graph' mangled-name='nnpar_reproducer_graph' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_reproducer_graph@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/jobs/samples/sample_pairing.c' language='LANG_C11'>
    <enum-decl name='nnpar_sample_role' id='c181febb'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_SAMPLE_INPUTS' value='0'/>
      <enumerator name='NNPAR_SAMPLE_DUMPS' value='1'/>
    </enum-decl>
    <typedef-decl name='nnpar_sample_role' type-id='c181febb' id='5464457f'/>
    <function-decl name='nnpar_match_sample_count' mangled-name='nnpar_match_sample_count' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_match_sample_count@@NNPARITY_1.1'>
      <parameter type-id='5464457f'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='78c01427'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/jobs/samples/samples.c' language='LANG_C11'>
    <qualified-type-def type-id='ea87f9d4' const='yes' id='0ed7599f'/>
    <pointer-type-def type-id='0ed7599f' size-in-bits='64' id='120237ef'/>
    <function-decl name='nnpar_compare_samples' mangled-name='nnpar_compare_samples' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_compare_samples@@NNPARITY_1.0'>
      <parameter type-id='120237ef'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='3b7c2b08'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_compare' mangled-name='nnpar_compare' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_compare@@NNPARITY_1.0'>
      <parameter type-id='3b7c2b08'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_comparison_stage' mangled-name='nnpar_comparison_stage' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_comparison_stage@@NNPARITY_1.0'>
      <return type-id='b59d7dce'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/jobs/samples/stack.c' language='LANG_C11'>
    <function-decl name='nnpar_feed_count_samples' mangled-name='nnpar_feed_count_samples' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_feed_count_samples@@NNPARITY_1.1'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='505bed1a'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='78c01427'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_feed_load_sample' mangled-name='nnpar_feed_load_sample' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_feed_load_sample@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='78c01427'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/jobs/samples/stages.c' language='LANG_C11'>
    <function-decl name='nnpar_is_stage_label' mangled-name='nnpar_is_stage_label' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_is_stage_label@@NNPARITY_1.1'>
      <parameter type-id='80f4b756'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/kernels/api.c' language='LANG_C11'>
    <array-type-def dimensions='1' type-id='a0eb0f08' size-in-bits='1024' id='9ed8d905'>
      <subrange length='16' type-id='f0981eeb' id='848d0938'/>
    </array-type-def>
    <enum-decl name='nnpar_auto_pad' id='9fe79a65'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_PAD_EXPLICIT' value='0'/>
      <enumerator name='NNPAR_PAD_SAME_UPPER' value='1'/>
      <enumerator name='NNPAR_PAD_SAME_LOWER' value='2'/>
      <enumerator name='NNPAR_PAD_VALID' value='3'/>
    </enum-decl>
    <enum-decl name='nnpar_layout' id='a072849e'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_CHANNELS_FIRST' value='0'/>
      <enumerator name='NNPAR_CHANNELS_LAST' value='1'/>
    </enum-decl>
    <enum-decl name='nnpar_resize_coordinates' id='27d80520'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_COORDINATES_HALF_PIXEL' value='0'/>
      <enumerator name='NNPAR_COORDINATES_HALF_PIXEL_SYMMETRIC' value='1'/>
      <enumerator name='NNPAR_COORDINATES_PYTORCH_HALF_PIXEL' value='2'/>
      <enumerator name='NNPAR_COORDINATES_ALIGN_CORNERS' value='3'/>
      <enumerator name='NNPAR_COORDINATES_ASYMMETRIC' value='4'/>
      <enumerator name='NNPAR_COORDINATES_TF_HALF_PIXEL_FOR_NN' value='5'/>
      <enumerator name='NNPAR_COORDINATES_TF_CROP_AND_RESIZE' value='6'/>
    </enum-decl>
    <enum-decl name='nnpar_resize_mode' id='61b6d35a'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_RESIZE_NEAREST' value='0'/>
      <enumerator name='NNPAR_RESIZE_LINEAR' value='1'/>
      <enumerator name='NNPAR_RESIZE_CUBIC' value='2'/>
    </enum-decl>
    <enum-decl name='nnpar_resize_rounding' id='aadbac85'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_ROUND_PREFER_FLOOR' value='0'/>
      <enumerator name='NNPAR_ROUND_PREFER_CEIL' value='1'/>
      <enumerator name='NNPAR_ROUND_FLOOR' value='2'/>
      <enumerator name='NNPAR_ROUND_CEIL' value='3'/>
      <enumerator name='NNPAR_ROUND_OPSET_10' value='4'/>
    </enum-decl>
    <array-type-def dimensions='1' type-id='a6c45d85' size-in-bits='512' id='73273128'>
      <subrange length='16' type-id='f0981eeb' id='848d0938'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='9da381c4' size-in-bits='192' id='e9ef7fc0'>
      <subrange length='3' type-id='f0981eeb' id='56f209d2'/>
    </array-type-def>
    <class-decl name='nnpar_conv_params' size-in-bits='1344' is-struct='yes' visibility='default' id='a468a85e'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='window' type-id='e93bf760' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='group' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='output_padding' type-id='e9ef7fc0' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='output_shape' type-id='e9ef7fc0' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_resize_params' size-in-bits='3392' is-struct='yes' visibility='default' id='2a985da8'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='mode' type-id='5b23a2ee' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='coordinates' type-id='36b8b43c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='rounding' type-id='2854aa99' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='antialias' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='exclude_outside' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='has_cubic_coefficient' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='cubic_coefficient' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='extrapolation_value' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='sizes' type-id='0a5bb98a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='scales' type-id='9ed8d905' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2368'>
        <var-decl name='roi_start' type-id='73273128' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2880'>
        <var-decl name='roi_end' type-id='73273128' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_shift_aggregate_params' size-in-bits='320' is-struct='yes' visibility='default' id='95b7f8ba'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='layout' type-id='2d9d2292' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='spatial_axis' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='shift' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='alpha' type-id='a6c45d85' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_window' size-in-bits='832' is-struct='yes' visibility='default' id='2a579b9d'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='layout' type-id='2d9d2292' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='auto_pad' type-id='88e4d6c1' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='strides' type-id='e9ef7fc0' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='dilations' type-id='e9ef7fc0' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='pads_begin' type-id='e9ef7fc0' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='pads_end' type-id='e9ef7fc0' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_auto_pad' type-id='9fe79a65' id='88e4d6c1'/>
    <typedef-decl name='nnpar_conv_params' type-id='a468a85e' id='73c34dbd'/>
    <typedef-decl name='nnpar_layout' type-id='a072849e' id='2d9d2292'/>
    <typedef-decl name='nnpar_resize_coordinates' type-id='27d80520' id='36b8b43c'/>
    <typedef-decl name='nnpar_resize_mode' type-id='61b6d35a' id='5b23a2ee'/>
    <typedef-decl name='nnpar_resize_params' type-id='2a985da8' id='78ffc5e7'/>
    <typedef-decl name='nnpar_resize_rounding' type-id='aadbac85' id='2854aa99'/>
    <typedef-decl name='nnpar_shift_aggregate_params' type-id='95b7f8ba' id='a79102a3'/>
    <typedef-decl name='nnpar_window' type-id='2a579b9d' id='e93bf760'/>
    <qualified-type-def type-id='73c34dbd' const='yes' id='19ec86ad'/>
    <pointer-type-def type-id='19ec86ad' size-in-bits='64' id='5657c685'/>
    <qualified-type-def type-id='78ffc5e7' const='yes' id='3d3dc157'/>
    <pointer-type-def type-id='3d3dc157' size-in-bits='64' id='e53797c7'/>
    <qualified-type-def type-id='a79102a3' const='yes' id='14fc1f33'/>
    <pointer-type-def type-id='14fc1f33' size-in-bits='64' id='21e4f45b'/>
    <function-decl name='nnpar_conv' mangled-name='nnpar_conv' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_conv@@NNPARITY_1.0'>
      <parameter type-id='52606060'/>
      <parameter type-id='5657c685'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_conv_transpose' mangled-name='nnpar_conv_transpose' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_conv_transpose@@NNPARITY_1.0'>
      <parameter type-id='52606060'/>
      <parameter type-id='5657c685'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_shift_aggregate' mangled-name='nnpar_shift_aggregate' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_shift_aggregate@@NNPARITY_1.0'>
      <parameter type-id='52606060'/>
      <parameter type-id='21e4f45b'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_resize' mangled-name='nnpar_resize' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_resize@@NNPARITY_1.0'>
      <parameter type-id='52606060'/>
      <parameter type-id='e53797c7'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_tile' mangled-name='nnpar_tile' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_tile@@NNPARITY_1.0'>
      <parameter type-id='505bed1a'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_squeeze' mangled-name='nnpar_squeeze' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_squeeze@@NNPARITY_1.0'>
      <parameter type-id='505bed1a'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/kernels/blas.c' language='LANG_C11'>
    <function-decl name='nnpar_blas_set_threads' mangled-name='nnpar_blas_set_threads' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_blas_set_threads@@NNPARITY_1.0'>
      <parameter type-id='95e97e5e'/>
      <return type-id='48b5725f'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/onnx/load.c' language='LANG_C11'>
    <function-decl name='nnpar_graph_parse' mangled-name='nnpar_graph_parse' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_graph_parse@@NNPARITY_1.0'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_graph_load' mangled-name='nnpar_graph_load' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_graph_load@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/onnx/path_guard.c' language='LANG_C11'>
    <function-decl name='nnpar_graph_guard_path' mangled-name='nnpar_graph_guard_path' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_graph_guard_path@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/onnx/save.c' language='LANG_C11'>
    <class-decl name='nnpar_save_options' size-in-bits='128' is-struct='yes' visibility='default' id='7113b495'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='external_above' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_save_options' type-id='7113b495' id='1a466a3c'/>
    <qualified-type-def type-id='1a466a3c' const='yes' id='7e1440ec'/>
    <pointer-type-def type-id='7e1440ec' size-in-bits='64' id='3fe1f7b2'/>
    <function-decl name='nnpar_graph_save' mangled-name='nnpar_graph_save' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_graph_save@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='3fe1f7b2'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_graph_serialize' mangled-name='nnpar_graph_serialize' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_graph_serialize@@NNPARITY_1.0'>
      <parameter type-id='78c01427'/>
      <parameter type-id='63e171df'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/ops/custom_operator.c' language='LANG_C11'>
    <class-decl name='nnpar_operator' size-in-bits='384' is-struct='yes' visibility='default' id='28c27ebd'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='domain' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='op_type' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='run' type-id='b9b212f5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='destroy' type-id='b7f9d8e6' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_operator' type-id='28c27ebd' id='fcbdf6cc'/>
    <qualified-type-def type-id='fcbdf6cc' const='yes' id='fdff00bc'/>
    <pointer-type-def type-id='fdff00bc' size-in-bits='64' id='6e6dec22'/>
    <function-decl name='nnpar_context_add_operator' mangled-name='nnpar_context_add_operator' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_context_add_operator@@NNPARITY_1.0'>
      <parameter type-id='6e6dec22'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/quant/quantize.c' language='LANG_C11'>
    <enum-decl name='nnpar_verdict' id='08952171'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_VERDICT_MATCH' value='0'/>
      <enumerator name='NNPAR_VERDICT_NOISE' value='1'/>
      <enumerator name='NNPAR_VERDICT_DIVERGED' value='2'/>
      <enumerator name='NNPAR_VERDICT_INCONCLUSIVE' value='3'/>
    </enum-decl>
    <class-decl name='nnpar_baseline' size-in-bits='448' is-struct='yes' visibility='default' id='c61fc002'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='command' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='stage_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='findings' type-id='8e6bfefc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='finding_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='metrics' type-id='75885ed1' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='metric_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_baseline_finding' size-in-bits='320' is-struct='yes' visibility='default' id='fd3c6e2c'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='stage_index' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='node' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='output' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='cause' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_baseline_metric' size-in-bits='448' is-struct='yes' visibility='default' id='8444220b'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='stage_index' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='output' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='task' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='value' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='standard_error' type-id='a0eb0f08' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_baseline_result' size-in-bits='384' is-struct='yes' visibility='default' id='fdcd6a1e'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='passes' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='known_finding_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='new_finding_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='resolved_finding_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='regression_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_custom_metric' size-in-bits='320' is-struct='yes' visibility='default' id='5ec524cf'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='update' type-id='817f6c77' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='compute' type-id='623a509f' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_labels' size-in-bits='256' is-struct='yes' visibility='default' id='757a054b'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='output' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='dump' type-id='170f552f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='class_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_quantize_options' size-in-bits='576' is-struct='yes' visibility='default' id='a44b1c77'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='calibration' type-id='86482968' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='percentile' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='test_samples' type-id='3477758c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='keep_pictures' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='tasks' type-id='54c47ea3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='precedes_repair' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='sample_names' type-id='17ba93bc' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_quantized_finding' size-in-bits='512' is-struct='yes' visibility='default' id='3ed11d58'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='cause' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='proven' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='detail' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='remedy' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='gain_db' type-id='a0eb0f08' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_quantized_layer' size-in-bits='768' is-struct='yes' visibility='default' id='6cb3661c'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='tensor' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='isolated_db' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='accumulated_db' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='alone_db' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='clipped' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='levels_used' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='levels' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='weights_db' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='weights_zeroed' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='gain_db' type-id='a0eb0f08' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_quantized_output' size-in-bits='768' is-struct='yes' visibility='default' id='180d152e'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='task' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='sqnr_db' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='agreement' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='mean_iou' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='top_5' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='matched_boxes' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='collapse' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='usable' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='metrics' type-id='be4250ef' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='is_marginal' type-id='95e97e5e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_task_metrics' size-in-bits='1536' is-struct='yes' visibility='default' id='7b42308a'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='task' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='sample_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='agreement' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='agreement_low' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='agreement_high' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='agreement_standard_error' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='top_5' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='pixel_agreement' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='decision_count' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='clear_count' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='changed_count' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='threshold' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='best_threshold' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='best_iou' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='matched_box_count' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='missed_box_count' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='added_box_count' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='min_cosine' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='reference_accuracy' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='target_accuracy' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='accuracy_standard_error' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1408'>
        <var-decl name='reference_iou' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1472'>
        <var-decl name='target_iou' type-id='a0eb0f08' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_task_options' size-in-bits='576' is-struct='yes' visibility='default' id='2395bd52'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='tasks' type-id='13956559' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='task_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='min_agreement' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='labels' type-id='c006ce67' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='label_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='custom_metrics' type-id='2a890c35' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='custom_metric_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='baseline' type-id='6fac916b' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_baseline' type-id='c61fc002' id='5ffede53'/>
    <typedef-decl name='nnpar_baseline_finding' type-id='fd3c6e2c' id='0ef3a2a1'/>
    <typedef-decl name='nnpar_baseline_metric' type-id='8444220b' id='5271e2a0'/>
    <typedef-decl name='nnpar_baseline_result' type-id='fdcd6a1e' id='2d3ad25d'/>
    <typedef-decl name='nnpar_custom_metric' type-id='5ec524cf' id='6b98b01c'/>
    <typedef-decl name='nnpar_dump' type-id='0630c647' id='6b1b60ca'/>
    <typedef-decl name='nnpar_labels' type-id='757a054b' id='84bc62dc'/>
    <typedef-decl name='nnpar_quantize_options' type-id='a44b1c77' id='bb5d4366'/>
    <typedef-decl name='nnpar_quantized_finding' type-id='3ed11d58' id='9083c4db'/>
    <typedef-decl name='nnpar_quantized_layer' type-id='6cb3661c' id='d50a0fef'/>
    <typedef-decl name='nnpar_quantized_output' type-id='180d152e' id='397ea583'/>
    <typedef-decl name='nnpar_sample_list' type-id='f88b0532' id='89a78223'/>
    <typedef-decl name='nnpar_task_metrics' type-id='7b42308a' id='98821aaf'/>
    <typedef-decl name='nnpar_task_options' type-id='2395bd52' id='807c8b8d'/>
    <typedef-decl name='nnpar_verdict' type-id='08952171' id='b50ceefd'/>
    <qualified-type-def type-id='5ffede53' const='yes' id='385077e3'/>
    <pointer-type-def type-id='385077e3' size-in-bits='64' id='6fac916b'/>
    <qualified-type-def type-id='0ef3a2a1' const='yes' id='66e42a11'/>
    <pointer-type-def type-id='66e42a11' size-in-bits='64' id='342e7ae1'/>
    <qualified-type-def type-id='342e7ae1' const='yes' id='78ae52be'/>
    <pointer-type-def type-id='78ae52be' size-in-bits='64' id='8e6bfefc'/>
    <qualified-type-def type-id='5271e2a0' const='yes' id='4fac53f0'/>
    <pointer-type-def type-id='4fac53f0' size-in-bits='64' id='4648002e'/>
    <qualified-type-def type-id='4648002e' const='yes' id='6f1ceca1'/>
    <pointer-type-def type-id='6f1ceca1' size-in-bits='64' id='75885ed1'/>
    <qualified-type-def type-id='2d3ad25d' const='yes' id='508a1e6d'/>
    <pointer-type-def type-id='508a1e6d' size-in-bits='64' id='106da9c5'/>
    <qualified-type-def type-id='6b98b01c' const='yes' id='14aefaec'/>
    <pointer-type-def type-id='14aefaec' size-in-bits='64' id='5574c5b2'/>
    <qualified-type-def type-id='5574c5b2' const='yes' id='9184783d'/>
    <pointer-type-def type-id='9184783d' size-in-bits='64' id='2a890c35'/>
    <qualified-type-def type-id='84bc62dc' const='yes' id='c568e3ec'/>
    <pointer-type-def type-id='c568e3ec' size-in-bits='64' id='851e88d4'/>
    <qualified-type-def type-id='851e88d4' const='yes' id='f71a0fe9'/>
    <pointer-type-def type-id='f71a0fe9' size-in-bits='64' id='c006ce67'/>
    <qualified-type-def type-id='bb5d4366' const='yes' id='76cfce16'/>
    <pointer-type-def type-id='76cfce16' size-in-bits='64' id='4521a874'/>
    <qualified-type-def type-id='9083c4db' const='yes' id='ccd3220b'/>
    <pointer-type-def type-id='ccd3220b' size-in-bits='64' id='915eb9f3'/>
    <qualified-type-def type-id='d50a0fef' const='yes' id='414be35f'/>
    <pointer-type-def type-id='414be35f' size-in-bits='64' id='3f77112f'/>
    <qualified-type-def type-id='397ea583' const='yes' id='da0b8833'/>
    <pointer-type-def type-id='da0b8833' size-in-bits='64' id='59273f5b'/>
    <qualified-type-def type-id='89a78223' const='yes' id='aa291e14'/>
    <pointer-type-def type-id='aa291e14' size-in-bits='64' id='17ba93bc'/>
    <qualified-type-def type-id='98821aaf' const='yes' id='9c4a7c9f'/>
    <pointer-type-def type-id='9c4a7c9f' size-in-bits='64' id='be4250ef'/>
    <qualified-type-def type-id='807c8b8d' const='yes' id='3953b43d'/>
    <pointer-type-def type-id='3953b43d' size-in-bits='64' id='54c47ea3'/>
    <pointer-type-def type-id='a0eb0f08' size-in-bits='64' id='7408d286'/>
    <pointer-type-def type-id='8b2c3bd3' size-in-bits='64' id='623a509f'/>
    <pointer-type-def type-id='6b1b60ca' size-in-bits='64' id='170f552f'/>
    <class-decl name='nnpar_dump' is-struct='yes' visibility='default' is-declaration-only='yes' id='0630c647'/>
    <class-decl name='nnpar_sample_list' is-struct='yes' visibility='default' is-declaration-only='yes' id='f88b0532'/>
    <function-decl name='nnpar_quantize' mangled-name='nnpar_quantize' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_quantize@@NNPARITY_1.0'>
      <parameter type-id='3477758c'/>
      <parameter type-id='4521a874'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_quantization_free' mangled-name='nnpar_quantization_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_quantization_free@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_quantization_verdict' mangled-name='nnpar_quantization_verdict' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_quantization_verdict@@NNPARITY_1.0'>
      <return type-id='b50ceefd'/>
    </function-decl>
    <function-decl name='nnpar_quantization_baseline' mangled-name='nnpar_quantization_baseline' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_quantization_baseline@@NNPARITY_1.1'>
      <return type-id='106da9c5'/>
    </function-decl>
    <function-decl name='nnpar_quantization_output' mangled-name='nnpar_quantization_output' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_quantization_output@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='59273f5b'/>
    </function-decl>
    <function-decl name='nnpar_quantization_layer' mangled-name='nnpar_quantization_layer' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_quantization_layer@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='3f77112f'/>
    </function-decl>
    <function-decl name='nnpar_quantization_finding' mangled-name='nnpar_quantization_finding' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_quantization_finding@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='915eb9f3'/>
    </function-decl>
    <function-decl name='nnpar_quantization_warning' mangled-name='nnpar_quantization_warning' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_quantization_warning@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-type size-in-bits='64' id='8b2c3bd3'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='7408d286'/>
      <parameter type-id='7408d286'/>
      <return type-id='95e97e5e'/>
    </function-type>
  </abi-instr>
  <abi-instr address-size='64' path='lib/quant/repair.c' language='LANG_C11'>
    <enum-decl name='nnpar_equivalence' id='9cc09b98'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_EQUIVALENT' value='0'/>
      <enumerator name='NNPAR_EQUIVALENCE_UNCHECKED' value='1'/>
      <enumerator name='NNPAR_NOT_EQUIVALENT' value='2'/>
    </enum-decl>
    <class-decl name='nnpar_repair_options' size-in-bits='576' is-struct='yes' visibility='default' id='b88443c9'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='calibration' type-id='86482968' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='percentile' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='goal_agreement' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='goal_db' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='test_samples' type-id='3477758c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='max_16bit' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='tasks' type-id='54c47ea3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='deployable_models' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_equivalence' type-id='9cc09b98' id='67ce22bc'/>
    <typedef-decl name='nnpar_repair_options' type-id='b88443c9' id='b3d03ddc'/>
    <qualified-type-def type-id='b3d03ddc' const='yes' id='7447e52c'/>
    <pointer-type-def type-id='7447e52c' size-in-bits='64' id='132d8872'/>
    <function-decl name='nnpar_repair' mangled-name='nnpar_repair' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_repair@@NNPARITY_1.0'>
      <parameter type-id='3477758c'/>
      <parameter type-id='132d8872'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_repair_free' mangled-name='nnpar_repair_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_repair_free@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_repair_graph' mangled-name='nnpar_repair_graph' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_repair_graph@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_repair_adjusted_graph' mangled-name='nnpar_repair_adjusted_graph' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_repair_adjusted_graph@@NNPARITY_1.1'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_repair_remainder' mangled-name='nnpar_repair_remainder' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_repair_remainder@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_repair_equivalence' mangled-name='nnpar_repair_equivalence' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_repair_equivalence@@NNPARITY_1.0'>
      <return type-id='67ce22bc'/>
    </function-decl>
    <function-decl name='nnpar_repair_qdq' mangled-name='nnpar_repair_qdq' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_repair_qdq@@NNPARITY_1.0'>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/quant/repair_goal.c' language='LANG_C11'>
    <enum-decl name='nnpar_repair_model' id='09b5afa3'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_REPAIR_MODEL_QDQ' value='1'/>
      <enumerator name='NNPAR_REPAIR_MODEL_EQUIVALENT' value='2'/>
      <enumerator name='NNPAR_REPAIR_MODEL_ADJUSTED' value='4'/>
    </enum-decl>
    <typedef-decl name='nnpar_repair_model' type-id='09b5afa3' id='3fe9138f'/>
    <function-decl name='nnpar_repair_get_evaluated_model' mangled-name='nnpar_repair_get_evaluated_model' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_repair_get_evaluated_model@@NNPARITY_1.1'>
      <return type-id='3fe9138f'/>
    </function-decl>
    <function-decl name='nnpar_repair_meets_goal' mangled-name='nnpar_repair_meets_goal' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_repair_meets_goal@@NNPARITY_1.0'>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/quant/script.c' language='LANG_C11'>
    <enum-decl name='nnpar_script_kind' id='bffdb88e'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='NNPAR_SCRIPT_HAILO' value='0'/>
      <enumerator name='NNPAR_SCRIPT_TIDL' value='1'/>
    </enum-decl>
    <class-decl name='nnpar_layer_name' size-in-bits='192' is-struct='yes' visibility='default' id='0c2090f0'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='original' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='layer' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_layer_name' type-id='0c2090f0' id='dbd5a9f9'/>
    <typedef-decl name='nnpar_script_kind' type-id='bffdb88e' id='cdbb393a'/>
    <qualified-type-def type-id='dbd5a9f9' const='yes' id='3eb074c9'/>
    <pointer-type-def type-id='3eb074c9' size-in-bits='64' id='92c80159'/>
    <qualified-type-def type-id='92c80159' const='yes' id='032e7476'/>
    <pointer-type-def type-id='032e7476' size-in-bits='64' id='5e212cd4'/>
    <function-decl name='nnpar_repair_script' mangled-name='nnpar_repair_script' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_repair_script@@NNPARITY_1.0'>
      <parameter type-id='cdbb393a'/>
      <parameter type-id='5e212cd4'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='9b23c9ad'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/report/check.c' language='LANG_C11'>
    <type-decl name='unsigned int' size-in-bits='32' id='f0981eec'/>
    <function-decl name='nnpar_report_assessment' mangled-name='nnpar_report_assessment' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_report_assessment@@NNPARITY_1.0'>
      <parameter type-id='f0981eec'/>
      <parameter type-id='9b23c9ad'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/report/comparison.c' language='LANG_C11'>
    <function-decl name='nnpar_report_comparison' mangled-name='nnpar_report_comparison' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_report_comparison@@NNPARITY_1.0'>
      <parameter type-id='f0981eec'/>
      <parameter type-id='9b23c9ad'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/report/conversion.c' language='LANG_C11'>
    <function-decl name='nnpar_report_conversion' mangled-name='nnpar_report_conversion' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_report_conversion@@NNPARITY_1.0'>
      <parameter type-id='f0981eec'/>
      <parameter type-id='9b23c9ad'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/report/graph.c' language='LANG_C11'>
    <function-decl name='nnpar_report_graph' mangled-name='nnpar_report_graph' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_report_graph@@NNPARITY_1.0'>
      <parameter type-id='f0981eec'/>
      <parameter type-id='9b23c9ad'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/report/layout.c' language='LANG_C11'>
    <function-decl name='nnpar_report_layout' mangled-name='nnpar_report_layout' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_report_layout@@NNPARITY_1.0'>
      <parameter type-id='f0981eec'/>
      <parameter type-id='9b23c9ad'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/report/probe.c' language='LANG_C11'>
    <function-decl name='nnpar_report_probe' mangled-name='nnpar_report_probe' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_report_probe@@NNPARITY_1.1'>
      <parameter type-id='f0981eec'/>
      <parameter type-id='9b23c9ad'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/report/probe_directory.c' language='LANG_C11'>
    <class-decl name='nnpar_probe_options' size-in-bits='384' is-struct='yes' visibility='default' id='2df9ed04'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='output_directory' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='precision' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='operators' type-id='13956559' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='operator_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='max_run_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nnpar_runner' size-in-bits='384' is-struct='yes' visibility='default' id='fca8899b'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='run' type-id='d81cb851' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='destroy' type-id='b7f9d8e6' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='engine' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_probe_options' type-id='2df9ed04' id='2d618e47'/>
    <typedef-decl name='nnpar_runner' type-id='fca8899b' id='7faf66c6'/>
    <qualified-type-def type-id='2d618e47' const='yes' id='a9076b57'/>
    <pointer-type-def type-id='a9076b57' size-in-bits='64' id='93ae35c7'/>
    <qualified-type-def type-id='7faf66c6' const='yes' id='4ef4b756'/>
    <pointer-type-def type-id='4ef4b756' size-in-bits='64' id='c73cd834'/>
    <pointer-type-def type-id='00d09065' size-in-bits='64' id='d81cb851'/>
    <function-decl name='nnpar_probe' mangled-name='nnpar_probe' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_probe@@NNPARITY_1.1'>
      <parameter type-id='c73cd834'/>
      <parameter type-id='93ae35c7'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-type size-in-bits='64' id='00d09065'>
      <parameter type-id='eaa32e2f'/>
      <return type-id='da15afc6'/>
    </function-type>
  </abi-instr>
  <abi-instr address-size='64' path='lib/report/quantization.c' language='LANG_C11'>
    <function-decl name='nnpar_report_quantization' mangled-name='nnpar_report_quantization' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_report_quantization@@NNPARITY_1.0'>
      <parameter type-id='f0981eec'/>
      <parameter type-id='9b23c9ad'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/report/repair.c' language='LANG_C11'>
    <function-decl name='nnpar_report_repair' mangled-name='nnpar_report_repair' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_report_repair@@NNPARITY_1.0'>
      <parameter type-id='f0981eec'/>
      <parameter type-id='9b23c9ad'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/report/report.c' language='LANG_C11'>
    <function-decl name='nnpar_report_save' mangled-name='nnpar_report_save' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_report_save@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/report/reproducer.c' language='LANG_C11'>
    <function-decl name='nnpar_report_reproducer' mangled-name='nnpar_report_reproducer' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_report_reproducer@@NNPARITY_1.0'>
      <parameter type-id='f0981eec'/>
      <parameter type-id='9b23c9ad'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/report/reproducer_directory.c' language='LANG_C11'>
    <function-decl name='nnpar_reproducer_save' mangled-name='nnpar_reproducer_save' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_reproducer_save@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/report/tensors.c' language='LANG_C11'>
    <qualified-type-def type-id='a0eb0f08' const='yes' id='c80c3491'/>
    <pointer-type-def type-id='c80c3491' size-in-bits='64' id='a6370261'/>
    <function-decl name='nnpar_report_dump' mangled-name='nnpar_report_dump' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_report_dump@@NNPARITY_1.0'>
      <parameter type-id='f0981eec'/>
      <parameter type-id='9b23c9ad'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_report_run' mangled-name='nnpar_report_run' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_report_run@@NNPARITY_1.0'>
      <parameter type-id='a6370261'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='f0981eec'/>
      <parameter type-id='9b23c9ad'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/targets/profile.c' language='LANG_C11'>
    <function-decl name='nnpar_builtin_profile' mangled-name='nnpar_builtin_profile' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_builtin_profile@@NNPARITY_1.0'>
      <parameter type-id='b59d7dce'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='nnpar_profile_load' mangled-name='nnpar_profile_load' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_profile_load@@NNPARITY_1.0'>
      <parameter type-id='80f4b756'/>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_profile_free' mangled-name='nnpar_profile_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_profile_free@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_profile_text' mangled-name='nnpar_profile_text' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_profile_text@@NNPARITY_1.0'>
      <parameter type-id='9b23c9ad'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/transform/edit/tensor_mapping.c' language='LANG_C11'>
    <function-decl name='nnpar_feed_carry' mangled-name='nnpar_feed_carry' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_feed_carry@@NNPARITY_1.0'>
      <return type-id='da15afc6'/>
    </function-decl>
    <function-decl name='nnpar_graph_find_holder' mangled-name='nnpar_graph_find_holder' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_graph_find_holder@@NNPARITY_1.0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nnpar_value_arrange_for_dump' mangled-name='nnpar_value_arrange_for_dump' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_value_arrange_for_dump@@NNPARITY_1.0'>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/transform/layout/layout.c' language='LANG_C11'>
    <function-decl name='nnpar_pass_layout' mangled-name='nnpar_pass_layout' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_pass_layout@@NNPARITY_1.0'>
      <parameter type-id='2d9d2292'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/transform/passes/cut.c' language='LANG_C11'>
    <class-decl name='nnpar_cut_options' size-in-bits='320' is-struct='yes' visibility='default' id='1ecced0a'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='starts' type-id='13956559' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='start_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='ends' type-id='13956559' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='end_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='nnpar_cut_options' type-id='1ecced0a' id='a59d0b89'/>
    <qualified-type-def type-id='a59d0b89' const='yes' id='2f63d6d9'/>
    <pointer-type-def type-id='2f63d6d9' size-in-bits='64' id='8d2b6089'/>
    <function-decl name='nnpar_pass_cut' mangled-name='nnpar_pass_cut' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_pass_cut@@NNPARITY_1.0'>
      <parameter type-id='8d2b6089'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/transform/passes/expose.c' language='LANG_C11'>
    <function-decl name='nnpar_pass_expose' mangled-name='nnpar_pass_expose' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_pass_expose@@NNPARITY_1.0'>
      <parameter type-id='13956559'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/transform/passes/fold.c' language='LANG_C11'>
    <function-decl name='nnpar_pass_fold' mangled-name='nnpar_pass_fold' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_pass_fold@@NNPARITY_1.0'>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lib/transform/passes/set_shapes.c' language='LANG_C11'>
    <function-decl name='nnpar_pass_set_shapes' mangled-name='nnpar_pass_set_shapes' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nnpar_pass_set_shapes@@NNPARITY_1.0'>
      <return type-id='da15afc6'/>
    </function-decl>
  </abi-instr>
</abi-corpus>
