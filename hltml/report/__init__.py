"""Reports: one self-contained page, each plot as a file, and the numbers as JSON."""

from hltml.report.page import Report

__all__ = ["Report"]
