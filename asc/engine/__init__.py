"""Runs the steps of many seeds: eagerly on a CPU, compiled and captured on a GPU."""
