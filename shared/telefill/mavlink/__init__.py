"""MAVLink's names, units and clock, for the live bridge and for log readers alike."""

from telefill.mavlink.channels import CHANNELS
from telefill.mavlink.messages import is_autopilot
from telefill.mavlink.translator import MESSAGE_TYPES, Translator

__all__ = ["CHANNELS", "MESSAGE_TYPES", "Translator", "is_autopilot"]
