"""Puts measurements in order of time, whatever their order of arrival."""
