"""Throwaway servers for the tests, the demo and the benchmark. Nothing here is part of the package."""
