"""Flight logs on disk: finding them, reading them into tables, and writing tables back."""

from telefill_ground.logs.formats import find_logs, read_log
from telefill_ground.logs.log import Log
from telefill_ground.logs.writer import check_log_output, write_log

__all__ = ["Log", "check_log_output", "find_logs", "read_log", "write_log"]
