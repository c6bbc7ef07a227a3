# The newest Hailo profile.
format = 1
extends = hailo8
