# The parser is the same as for Hailo-8. No public source lists separate limits.
format = 1
extends = hailo8
name = hailo8l
about = Hailo-8L, Dataflow Compiler 3.33
