"""Worlds for online exploration, each with its exact model and its function classes."""
