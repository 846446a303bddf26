"""Fits and traces in netCDF files."""
