# What every 11_02 release accepts.
format = 1
extends = tidl-11.2
