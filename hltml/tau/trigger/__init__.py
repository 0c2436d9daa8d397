"""``hltml tau trigger``: efficiencies and rates of trigger chains."""

from hltml.tau.trigger.command import trigger

__all__ = ["trigger"]
