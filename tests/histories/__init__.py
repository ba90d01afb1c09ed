"""Random histories of three devices, with faults, checked against the promises.

`world` has the devices and what must be true of them. Each other module has a `Feature`, whose rules a history may use.
"""
