"""Shortens the sweeps that repeat one slow check on many inputs."""

from hypothesis import settings


def one_in(step, cases):
    """One in every `step` cases, or all of them under `--hypothesis-profile thorough`."""
    return cases if settings.get_current_profile_name() == "thorough" else cases[::step]
